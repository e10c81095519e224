"""Model cards, converters and serialization."""
