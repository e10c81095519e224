"""The entry points that open an image source or read it whole."""

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gluonseg.data.readers.raster import Raster
from gluonseg.data.readers.sources import acquire_decoder


class Header(NamedTuple):
    size: tuple[int, int]
    """The upright (height, width)."""
    orientation: int
    """The EXIF orientation that makes the stored pixels upright."""
    frame_count: int = 1


def open_raster(source: Any, bands: Sequence[int] = ()) -> Raster:
    """Open a path, a Pillow image, or an HW, HWC or CHW array or tensor. ``bands`` are numbered from 1."""
    if isinstance(source, Raster):
        return source.select_bands(bands)
    with contextlib.ExitStack() as stack:
        raster = stack.enter_context(Raster(acquire_decoder(source))).select_bands(bands)
        stack.pop_all()
        return raster


def read_image(source: Any, bands: Sequence[int] = (), frame: int | None = None) -> np.ndarray:
    """Read a path, a Pillow image, an array or a tensor as a new upright array.

    An 8-bit RGB or grey image gives HxWx3 uint8. Any other gives HxWxB float32 in the file's own units, with
    NaN at nodata. ``bands`` are numbered from 1, and ``frame`` indexes a stack or video from 0.
    """
    if isinstance(source, Raster):
        return source.read(bands=bands, frame=frame)
    with open_raster(source, bands) as raster:
        return raster.read(frame=frame)


def read_header(source: Any) -> Header:
    with open_raster(source) as raster:
        return Header(raster.size, raster.orientation, raster.frame_count)


def read_image_size(source: Any) -> tuple[int, int]:
    """Return the upright (height, width), from the file's header."""
    return read_header(source).size
