"""Visualisation functions under GluonCV's module name."""

from gluonseg.viz import DeNormalize, get_color_pallete

__all__ = ["DeNormalize", "get_color_pallete"]
