"""Builds graphs that give the patched eager answer, out of stock ops only.

Each entry point has the signature of the function of Paddle's that it stands in for. It raises
StockOnly, before it has added an op, where stock's own graph is right.
"""
