"""Heads. Each is built from a backbone's ``Feature`` list and called as ``head(image, *features)``.

It returns logits at any resolution, and lists in ``uses`` the indices of the features that it reads.
"""
