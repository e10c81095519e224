"""TIFF decoding through tifffile."""
