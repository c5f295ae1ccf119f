"""The cases, by subject.

A suite is a generator of that name, so that only one case's tensors exist at a time.
"""
