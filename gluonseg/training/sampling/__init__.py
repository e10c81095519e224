"""Batch samplers and the feature cache."""
