"""Named data sets and their downloads."""
