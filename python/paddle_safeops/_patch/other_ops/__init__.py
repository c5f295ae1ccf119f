"""Mends whole kinds of fault in the ops that stay stock's. tests/sweep looks for them."""
