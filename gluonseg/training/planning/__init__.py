"""Resolves the options that depend on the data, the hardware and the time limit."""
