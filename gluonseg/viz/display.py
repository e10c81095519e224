"""Rendering an image of any bands and depth as 8-bit RGB."""

from typing import Any

import numpy as np
from PIL import Image

from gluonseg.data.readers.images import read_image
from gluonseg.data.transforms.band_statistics import compute_robust_range

ImageLike = np.ndarray | Image.Image

CLIPPED_FRACTION = 0.02
SAMPLE_PIXEL_COUNT = 2**16


def render_rgb(image: Any, display_range: np.ndarray | None = None) -> np.ndarray:
    """Return HxWx3 uint8 pixels: 8-bit RGB as it is, else the first three bands stretched, with nodata black.

    ``display_range``, from ``compute_display_range``, gives several windows or frames the same stretch.
    """
    is_hwc = isinstance(image, np.ndarray) and image.ndim == 3
    if is_hwc and image.dtype == np.uint8 and image.shape[2] == 3:
        return image
    if not (is_hwc and image.dtype == np.float32):
        image = read_image(image)
        if image.dtype == np.uint8:
            return image
    if display_range is None:
        step = int(np.sqrt(image.shape[0] * image.shape[1] / SAMPLE_PIXEL_COUNT)) + 1
        display_range = compute_display_range(image[::step, ::step])
    rgb = np.empty((*image.shape[:2], 3), np.uint8)
    for channel, (band, (low, high)) in enumerate(
        zip(_select_bands(image), display_range.tolist(), strict=True)
    ):
        # fmax also replaces NaN.
        levels = np.fmin(np.fmax(image[..., band], low), high)
        rgb[..., channel] = np.rint((levels - low) * (255 / (high - low or 1)))
    return rgb


def compute_display_range(pixels: np.ndarray) -> np.ndarray:
    """Return the values of black and full intensity for R, G and B, given ``(..., bands)`` pixels."""
    pixels = pixels.reshape(-1, pixels.shape[-1])
    valid = pixels[~np.isnan(pixels)]
    if pixels.shape[1] == 3 and valid.min(initial=0) == 0:  # RGB that is stored as floats.
        maximum = valid.max(initial=0)
        if 16 < maximum <= 255:
            return np.tile([0.0, 255.0], (3, 1))
    return np.array([_compute_band_range(pixels[:, band]) for band in _select_bands(pixels)])


def _select_bands(pixels: np.ndarray) -> tuple[int, int, int]:
    """Two bands are shown as magenta and green."""
    return {1: (0, 0, 0), 2: (0, 1, 0)}.get(pixels.shape[-1], (0, 1, 2))


def _compute_band_range(values: np.ndarray) -> tuple[float, float]:
    """Stretch the central 96% of the values, unless that would saturate sparse, bright objects."""
    low, high = compute_robust_range(values, CLIPPED_FRACTION)
    peak = compute_robust_range(values)[1]
    return low, max(high, (low + peak) / 2)
