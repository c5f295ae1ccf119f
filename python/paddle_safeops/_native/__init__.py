"""The native library: loading it, its settings, and the Python that it calls back."""
