"""Weight files as NumPy arrays: checkpoints, downloads and other libraries' formats."""
