"""Callbacks of the training loop: validation, checkpoints, logging, the report and early stopping."""
