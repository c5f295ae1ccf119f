"""Finds the calls of a run on which stock Paddle goes wrong.

The modules directly in this folder do not import Paddle, since the command runs without it.
"""
