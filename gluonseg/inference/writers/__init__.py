"""The output formats of a prediction, one writer for each."""
