"""The PyTorch backend. No other package imports torch."""
