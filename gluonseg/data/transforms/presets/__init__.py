"""Preprocessing functions under GluonCV's module names."""
