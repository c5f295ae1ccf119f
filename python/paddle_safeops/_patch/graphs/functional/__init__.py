"""Functionalisation: gives a graph the aliasing of eager mode, with ops that change nothing.

A write makes a new version of its tensor. A view that has missed a write is replayed, and a write
to a view reaches its base through the view's inverse. docs/architecture.md has the outline.
"""
