"""Decoders from a file, Pillow image or array to pixels and their metadata."""
