"""The label map and its inference from masks and class tables."""
