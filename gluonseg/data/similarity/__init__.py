"""Perceptual hashing, and the search for copies and neighbouring frames."""
