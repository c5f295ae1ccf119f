"""What runs in the worker process, where stock may crash, hang or overwrite memory."""
