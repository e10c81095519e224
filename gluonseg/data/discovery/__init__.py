"""Directory layouts, pairing and split lists."""
