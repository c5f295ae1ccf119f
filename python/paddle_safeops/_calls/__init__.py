"""What the public functions share: the way to the registered ops, and handing results over."""
