"""Augmentation and preprocessing."""
