"""Deciding from pixel values what a declared alpha channel means, and compositing it."""

from typing import NamedTuple

import cv2
import numpy as np

SAMPLE_PIXEL_COUNT = 2**16


class Transparency(NamedTuple):
    opaque: int
    """The alpha value of an opaque pixel, which is also the value of white."""
    background: int | None
    """The grey level to composite on, or None to drop the alpha channel."""


def has_alpha_values(pixels: np.ndarray, is_georeferenced: bool) -> bool:
    """Return whether the last channel of N x channels ``pixels`` behaves as alpha and not as a data band."""
    color, alpha = pixels[:, :-1], pixels[:, -1]
    opaque, visible_count = _get_opaque_value(alpha), int(np.count_nonzero(alpha))
    if not visible_count:
        return pixels.dtype == np.uint8 and _is_uniform(color)
    if 2 * np.count_nonzero(alpha == opaque) >= visible_count:
        return pixels.dtype.kind == "u" or bool(color.max() <= opaque)
    may_be_drawing = pixels.dtype == np.uint8 and not is_georeferenced and visible_count < len(alpha)
    return may_be_drawing and _is_uniform(color[alpha > 0])


def infer_transparency(pixels: np.ndarray) -> Transparency:
    """Choose the background for N x channels ``pixels``: white, unless their visible content is white."""
    color, alpha = pixels[:, :-1], pixels[:, -1]
    opaque = _get_opaque_value(alpha)
    if alpha.min() == opaque:
        return Transparency(opaque, None)
    if not alpha.any():  # Some writers leave an unused alpha channel at zero.
        return Transparency(opaque, opaque if _is_uniform(color) else None)
    step = np.count_nonzero(alpha) // SAMPLE_PIXEL_COUNT + 1
    visible = pixels[np.flatnonzero(alpha)[::step]]
    level = np.average(visible[:, :-1].min(axis=1), weights=visible[:, -1] / opaque)
    return Transparency(opaque, 0 if level > 0.9 * opaque else opaque)


def composite_alpha(color: np.ndarray, alpha: np.ndarray, transparency: Transparency) -> np.ndarray:
    """Blend HxWxC ``color`` with the background, by HxW ``alpha``."""
    opaque, background = transparency
    if background is None:
        return color
    if color.dtype == np.uint8 and color.shape[2] <= 3:  # Much faster than floats. XOR 255 inverts.
        weights = cv2.merge([alpha] * color.shape[2])
        return cv2.multiply(color ^ background, weights, scale=1 / opaque).reshape(color.shape) ^ background
    blended = (color.astype(np.float32) - background) * (alpha[..., None] / np.float32(opaque)) + background
    return blended if color.dtype.kind == "f" else np.rint(blended)


def _get_opaque_value(alpha: np.ndarray) -> int:
    if alpha.dtype.kind == "f":
        return 1 if alpha.max() <= 1 else 255
    return 65535 if alpha.dtype == np.uint16 else 255


def _is_uniform(colors: np.ndarray) -> bool:
    return bool((colors == colors[0]).all())
