"""What every op stands on: the native library, settings, errors, autograd and static graphs."""
