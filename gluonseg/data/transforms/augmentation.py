"""Random geometric and photometric transforms of an image and its labels, for any number of bands."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from gluonseg.data.readers.masks import IGNORE
from gluonseg.data.transforms.preprocessing import Preprocessing

MEAN_COLOR = tuple(round(255 * mean) for mean in Preprocessing.mean)
_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114])
_QUARTER_TURN = np.array([[0, -1], [1, 0]])
_OUTSIDE = -2
_MAX_OPENCV_CHANNELS = 4

Pair = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Augmentation:
    """Flip, scale, rotate, crop, jitter and blur. The long side becomes ``base_size`` times a random scale.

    ``rotate`` is the largest angle in degrees. ``flip`` is horizontal, ``vflip`` is vertical, and ``rot90``
    adds random quarter turns. ``color_jitter`` is the largest relative change of brightness, contrast and
    saturation. Padding is ignored in the labels; it is the mean colour in a uint8 image, else NaN.
    """

    base_size: int | None
    crop_size: int
    scale: tuple[float, float] = (0.5, 2.0)
    rotate: float = 10.0
    flip: bool = True
    blur: bool = True
    vflip: bool = False
    rot90: bool = False
    color_jitter: float = 0.0

    def __call__(self, image: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> Pair:
        size = np.array(labels.shape[::-1])
        scale = rng.uniform(*self.scale) * (self.base_size or size.max()) / size.max()
        angle = math.radians(rng.uniform(-self.rotate, self.rotate))
        x_sign = -1 if self.flip and rng.random() < 0.5 else 1
        # An integer offset makes a crop at scale 1 an exact copy. A small image lies anywhere in the crop.
        excess = np.rint(size * scale).astype(int) - self.crop_size
        offset = rng.integers(np.minimum(excess, 0), np.maximum(excess, 0), endpoint=True)
        y_sign = -1 if self.vflip and rng.random() < 0.5 else 1
        cos, sin = math.cos(angle), math.sin(angle)
        axes = np.array([[cos, -sin], [sin, cos]]) * (x_sign, y_sign) / scale
        if self.rot90:
            axes = axes @ np.linalg.matrix_power(_QUARTER_TURN, int(rng.integers(4)))
        image, labels = _resample_pair(
            image, labels, axes, (offset + self.crop_size / 2) / scale, self.crop_size
        )
        if self.color_jitter:
            image = _jitter_colors(image, *rng.uniform(-self.color_jitter, self.color_jitter, 3))
        image, labels = _fill_padding(image, labels)
        if self.blur and rng.random() < 0.5:
            sigma = rng.uniform(0.1, 1.0)
            image = _filter_bands(image, lambda bands: cv2.GaussianBlur(bands, (5, 5), sigma))
        return image, labels


def warp_pair(image: np.ndarray, labels: np.ndarray, axes: np.ndarray, center: np.ndarray, side: int) -> Pair:
    """Return the square about ``center`` (x, y) whose pixel steps in the source are the columns of ``axes``.

    Coordinates refer to pixel edges: the centre of the first pixel is at 0.5.
    """
    return _fill_padding(*_resample_pair(image, labels, axes, center, side))


def _resample_pair(
    image: np.ndarray, labels: np.ndarray, axes: np.ndarray, center: np.ndarray, side: int
) -> Pair:
    step = math.hypot(*axes[:, 0])
    radius = abs(axes).sum(axis=1) * side / 2 + 2 * max(step, 1)
    size = np.array(labels.shape[::-1])
    low = np.clip(np.floor(center - radius), 0, size - 1).astype(int)
    high = np.clip(np.ceil(center + radius), low + 1, size).astype(int)
    window = np.s_[low[1] : high[1], low[0] : high[0]]

    def warp(source: np.ndarray, interpolation: int, border: int) -> np.ndarray:
        ratio = np.array(source.shape[1::-1]) / (high - low)
        origin = (center - low + axes @ np.full(2, 0.5 - side / 2)) * ratio - 0.5
        matrix = np.column_stack([axes * ratio[:, None], origin])
        flags = interpolation | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(
            source, matrix, (side, side), flags=flags, borderMode=border, borderValue=_OUTSIDE
        )

    def resample(bands: np.ndarray) -> np.ndarray:
        if step > 1.01:  # Area averaging prevents aliasing.
            reduced_size = np.maximum(np.rint((high - low) / step), 1).astype(int)
            bands = cv2.resize(bands, reduced_size.tolist(), interpolation=cv2.INTER_AREA)
        return warp(bands, cv2.INTER_LINEAR, cv2.BORDER_REPLICATE)

    is_8bit_rgb = image.dtype == np.uint8 and image.shape[2:] == (3,)
    source = np.atleast_3d(image[window]).astype(np.uint8 if is_8bit_rgb else np.float32, copy=False)
    image = _filter_bands(source, resample)
    return image, warp(labels[window].astype(np.int16, copy=False), cv2.INTER_NEAREST, cv2.BORDER_CONSTANT)


def _filter_bands(image: np.ndarray, linear_filter: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Apply an OpenCV filter to any number of bands, weighting by validity so that NaN does not spread."""
    if image.dtype.kind == "f" and (is_nan := np.isnan(image)).any():
        weights = _filter_bands((~is_nan).astype(np.float32), linear_filter)
        weights[weights < 0.5] = np.nan
        return _filter_bands(np.where(is_nan, 0, image), linear_filter) / weights
    groups = [
        np.atleast_3d(linear_filter(image[..., start : start + _MAX_OPENCV_CHANNELS]))
        for start in range(0, image.shape[2], _MAX_OPENCV_CHANNELS)
    ]
    return groups[0] if len(groups) == 1 else np.concatenate(groups, axis=2)


def _fill_padding(image: np.ndarray, labels: np.ndarray) -> Pair:
    if (is_outside := labels == _OUTSIDE).any():
        if image.dtype == np.uint8:
            fill = cv2.merge([np.full(labels.shape, level, np.uint8) for level in MEAN_COLOR])
            image = cv2.copyTo(fill, is_outside.view(np.uint8), image)
        else:
            np.copyto(image, np.nan, where=is_outside[..., None])
        labels[is_outside] = IGNORE
    return image, labels


def _jitter_colors(image: np.ndarray, brightness: float, contrast: float, saturation: float) -> np.ndarray:
    """Apply relative changes, where 0 is no change."""
    if image.dtype == np.uint8:
        matrix = (1 + contrast) * ((1 + saturation) * np.eye(3) - saturation * _LUMA_WEIGHTS)
        offset = np.full(3, -contrast * (_LUMA_WEIGHTS @ cv2.mean(image)[:3]))
        return cv2.transform(image, (1 + brightness) * np.column_stack([matrix, offset]))
    # Bands have arbitrary units and offsets, so changes are relative to each band's mean and std.
    sample = np.ma.masked_invalid(image[::8, ::8].reshape(-1, image.shape[2]))
    offset = (2 * brightness * sample.std(axis=0) - contrast * sample.mean(axis=0)).filled(0)
    return image * np.float32(1 + contrast) + offset.astype(np.float32)
