"""Visualisation of images and labels. Importing this loads neither matplotlib nor MXNet."""

from gluonseg.viz import plots
from gluonseg.viz.display import render_rgb
from gluonseg.viz.gluoncv import DeNormalize, get_color_pallete
from gluonseg.viz.overlays import overlay, palette_image

__all__ = ["DeNormalize", "get_color_pallete", "overlay", "palette_image", "plots", "render_rgb"]
