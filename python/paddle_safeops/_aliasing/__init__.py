"""Follows writes to tensors that share storage while a graph is built."""
