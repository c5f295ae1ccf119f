"""Compiles the native library. setup.py imports this package alone, so it imports no sibling."""
