"""An open image, scene, stack or video, whose stored samples are interpreted as bands."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from gluonseg.data.readers.decoder import Decoder, Window
from gluonseg.data.readers.georeference import Georeference, has_georeference_sidecar, read_georeference
from gluonseg.data.readers.options import check_bands
from gluonseg.data.readers.sources import release_decoder
from gluonseg.data.readers.transparency import (
    Transparency,
    composite_alpha,
    has_alpha_values,
    infer_transparency,
)
from gluonseg.errors import UserError
from gluonseg.options import format_option

SAMPLE_VALUE_COUNT = 2**18
SAMPLE_FRAME_COUNT = 8
SAMPLE_GRID_SIDE, SAMPLE_WINDOW_SIDE = 12, 128


@dataclass(frozen=True, eq=False)
class Raster:
    """An image source that is read by window and by frame. Use it as a context manager.

    Pixels are uint8 HxWx3 for an 8-bit RGB or grey image. Any other image, and any window that contains
    nodata, is float32 HxWxB in the file's own units, with NaN at nodata.
    """

    decoder: Decoder
    bands: tuple[int, ...] = ()
    """The selected bands, numbered from 1. Empty for all."""
    value_range: tuple[float, float] | None = None
    """If set, the values that ``read`` maps to 0 and 255 in an 8-bit RGB image."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the source, for this raster and for all that were derived from it."""
        release_decoder(self.decoder)

    @property
    def name(self) -> str:
        return self.decoder.name

    @property
    def path(self) -> Path | None:
        return self.decoder.path

    @property
    def size(self) -> tuple[int, int]:
        """The upright (height, width)."""
        return self.decoder.size

    @property
    def orientation(self) -> int:
        return self.decoder.orientation

    @property
    def dtype(self) -> np.dtype:
        """The stored sample type."""
        return self.decoder.dtype

    @property
    def supports_windows(self) -> bool:
        return self.decoder.supports_windows

    @property
    def frame_count(self) -> int:
        return 1 if self._has_frames_as_bands else self.decoder.frame_count

    @property
    def frame_rate(self) -> Fraction | None:
        """Frames per second of a video, else None."""
        return self.decoder.frame_rate

    @property
    def is_8bit_rgb(self) -> bool:
        return self.value_range is not None or (self._is_8bit and len(self._channels) in (1, 3))

    @property
    def band_count(self) -> int:
        return 3 if self.is_8bit_rgb else len(self._channels)

    @property
    def band_names(self) -> tuple[str, ...]:
        """One name for each band, which is empty if the file gives none."""
        names = dict(enumerate(self.decoder.band_names))
        selected = tuple(names.get(channel, "") for channel in self._channels)
        return selected * (self.band_count // len(selected))

    @property
    def channel_count(self) -> int:
        """The number of bands in the file, including alpha, regardless of the selection."""
        return self.decoder.sample_count if self.decoder.palette is None else self.decoder.palette.shape[1]

    @cached_property
    def is_georeferenced(self) -> bool:
        """Unlike ``georeference``, this does not need rasterio."""
        if self.path is None or self.orientation != 1 or self.frame_rate:
            return False
        return self.decoder.has_embedded_georeference or has_georeference_sidecar(self.path)

    @cached_property
    def georeference(self) -> Georeference | None:
        return read_georeference(self.path) if self.path and self.is_georeferenced else None

    @property
    def ground_resolution(self) -> float | None:
        """Metres per pixel, or None if that is unknown or the georeference cannot be read."""
        try:
            return self.georeference.ground_resolution if self.georeference else None
        except UserError:
            return None

    def select_bands(self, bands: Sequence[int]) -> Raster:
        """Return a view of the file's ``bands``, numbered from 1. An empty selection changes nothing."""
        if not bands:
            return self
        check_bands(bands)
        view = replace(self, bands=tuple(bands))
        if view._has_frames_as_bands:
            available = self.decoder.frame_count
        else:  # An 8-bit grey image counts as RGB.
            available = 3 if self._is_8bit and self.channel_count == 1 else self.channel_count
        if max(bands) > available:
            raise UserError(
                f"{format_option('bands', bands)} is out of range: {self.name} has {available} bands."
            )
        return view

    def read(
        self, window: Window | None = None, bands: Sequence[int] = (), frame: int | None = None
    ) -> np.ndarray:
        """Return a new array of the pixels in ``window``, which is (rows, columns) as slices."""
        return self.select_bands(bands or ())._read(window, frame)

    def iterate_frames(self) -> Iterator[np.ndarray]:
        return (self.read(frame=frame) for frame in range(self.frame_count))

    def sample_pixels(self) -> np.ndarray:
        """Return N x bands float32 pixels from all over the raster, at a cost that is bounded for a TIFF."""
        frames = np.linspace(0, self.frame_count - 1, min(self.frame_count, SAMPLE_FRAME_COUNT), dtype=int)
        windows = self._get_sample_windows()
        limit = SAMPLE_VALUE_COUNT / (self.band_count * len(frames) * len(windows))
        area = math.prod(self.size) if len(windows) == 1 else SAMPLE_WINDOW_SIDE**2
        step = math.ceil(math.sqrt(area / limit))
        blocks = (self._read(window, frame, step) for frame in frames for window in windows)
        return np.concatenate([block.reshape(-1, self.band_count) for block in blocks], dtype=np.float32)

    def _get_sample_windows(self) -> Sequence[Window | None]:
        if not self.supports_windows or math.prod(self.size) <= (SAMPLE_GRID_SIDE * SAMPLE_WINDOW_SIDE) ** 2:
            return [None]
        tops, lefts = (
            np.unique(
                np.linspace(0, max(length - SAMPLE_WINDOW_SIDE, 0), SAMPLE_GRID_SIDE, dtype=int)
            ).tolist()
            for length in self.size
        )
        side = SAMPLE_WINDOW_SIDE
        return [np.s_[top : top + side, left : left + side] for top in tops for left in lefts]

    @property
    def _is_8bit(self) -> bool:
        return self.dtype in (np.uint8, bool)

    @property
    def _has_frames_as_bands(self) -> bool:
        """Some writers store bands as pages, with nothing to distinguish them from a stack."""
        return self.channel_count == 1 and self.decoder.frame_count > 1 and max(self.bands, default=1) > 1

    @property
    def _declares_alpha(self) -> bool:
        if self.channel_count in self.bands:
            return False
        return self.decoder.has_alpha or (self.decoder.palette is not None and self.channel_count == 4)

    @cached_property
    def _channels(self) -> list[int]:
        """The indices of the file's channels that ``read`` returns."""
        if self.bands:
            is_single = self.channel_count == 1 and not self._has_frames_as_bands
            return [0 if is_single else band - 1 for band in self.bands]
        has_alpha = self._declares_alpha and (
            self.decoder.is_alpha_reliable or self._transparency is not None
        )
        return list(range(self.channel_count - has_alpha))

    @cached_property
    def _transparency(self) -> Transparency | None:
        if not self._declares_alpha:
            return None
        blocks = []
        for window in self._get_sample_windows():
            samples, is_nodata = self._read_channels(window, 0)
            if is_nodata is not None:
                samples[is_nodata.all(axis=2)] = 0
            blocks.append(samples.reshape(-1, self.channel_count))
        pixels = np.concatenate(blocks)
        if self.decoder.is_alpha_reliable or has_alpha_values(pixels, self.is_georeferenced):
            return infer_transparency(pixels)
        return None

    def _read_channels(
        self, window: Window | None, frame: int | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        samples, is_nodata = self.decoder.read(window, frame)
        black, white = self.decoder.black_and_white
        if self.decoder.palette is not None:
            samples = self.decoder.palette.take(samples[..., 0], axis=0)
        elif self._is_8bit and (black, white) != (0, 255):
            levels = np.rint((np.arange(256) - black) * 255 / (white - black)).clip(0, 255).astype(np.uint8)
            color_count = self.channel_count - (self.decoder.has_alpha and self.dtype != bool)
            samples = samples.astype(np.uint8, copy=False)
            samples[..., :color_count] = levels[samples[..., :color_count]]
        return samples, is_nodata

    def _read_bands(
        self, window: Window | None, frame: int | None, step: int
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the selected bands in their stored type, and the nodata mask of the same shape."""
        if self._has_frames_as_bands:
            planes, masks = zip(
                *(self._read_channels(window, index) for index in self._channels), strict=True
            )
            masks = tuple(np.zeros(planes[0].shape, bool) if mask is None else mask for mask in masks)
            return np.dstack(planes)[::step, ::step], np.dstack(masks)[::step, ::step]
        samples, is_nodata = self._read_channels(window, frame)
        transparency = self._transparency
        if transparency and self.is_georeferenced:
            is_nodata = (samples[..., -1:] == 0) | (False if is_nodata is None else is_nodata)
        if is_nodata is not None:
            is_nodata = _take_channels(
                np.broadcast_to(is_nodata, samples.shape)[::step, ::step], self._channels
            )
        samples = samples[::step, ::step]
        pixels = _take_channels(samples, self._channels)
        if transparency and not self.is_georeferenced:
            pixels = composite_alpha(pixels, samples[..., -1], transparency)
        return pixels, is_nodata

    def _read(self, window: Window | None, frame: int | None, step: int = 1) -> np.ndarray:
        pixels, is_nodata = self._read_bands(window, frame, step)
        if is_nodata is not None and self._is_8bit:
            # In 8 bits the nodata value, usually 0 or 255, is also a valid level of a single band.
            is_nodata = is_nodata.all(axis=2)
        has_nodata = is_nodata is not None and is_nodata.any()
        if has_nodata or not (self._is_8bit and self.is_8bit_rgb):
            with np.errstate(over="ignore", invalid="ignore"):
                pixels = pixels.astype(np.float32, copy=False)
            if has_nodata:
                pixels[is_nodata] = np.nan
            if self.dtype.kind == "f":
                pixels[np.isinf(pixels)] = np.nan
        if self.value_range is not None:
            pixels = _scale_to_8bit(pixels, *self.value_range)
        return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.shape[2] < self.band_count else pixels


def find_nodata(image: np.ndarray) -> np.ndarray | None:
    """Return the HxW mask of pixels whose bands are all NaN, or None if there are none."""
    if image.dtype.kind != "f" or not (is_nodata := np.isnan(image[..., 0])).any():
        return None
    for band in range(1, image.shape[-1]):  # `all` is slow along a short axis
        is_nodata &= np.isnan(image[..., band])
    return is_nodata if is_nodata.any() else None


def clip_outliers(images: np.ndarray, low: np.ndarray | float, high: np.ndarray | float) -> np.ndarray:
    """Clip ``(..., H, W, bands)`` pixels, and give each isolated outlier the mean of its neighbours.

    Clipping alone is not enough: a single saturated pixel moves a network's labels far from itself.
    """
    # Broadcasting along whole rows is several times faster than along a few bands.
    low, high = (np.broadcast_to(np.float32(limit), images.shape[-2:]).copy() for limit in (low, high))
    is_outlier = (images < low) | (images > high)
    if not is_outlier.any():
        return images.astype(np.float32, copy=False)
    clipped = images.clip(low, high)
    padding, (height, width) = [*[(0, 0)] * (images.ndim - 3), (1, 1), (1, 1), (0, 0)], images.shape[-3:-1]
    shifts = [
        np.s_[..., y : y + height, x : x + width, :] for y in range(3) for x in range(3) if (y, x) != (1, 1)
    ]
    padded_outliers, padded = np.pad(is_outlier, padding), np.pad(clipped, padding, constant_values=np.nan)
    for shift in shifts:
        is_outlier &= ~padded_outliers[shift]
    indices = np.nonzero(is_outlier)
    neighbors = np.stack([padded[shift][indices] for shift in shifts])
    clipped[indices] = np.nansum(neighbors, axis=0) / np.maximum((~np.isnan(neighbors)).sum(axis=0), 1)
    return clipped


def _take_channels(samples: np.ndarray, channels: list[int]) -> np.ndarray:
    if channels == list(range(samples.shape[2])):
        return samples
    # Several times faster than `take` along the last axis.
    return np.stack([samples[..., channel] for channel in channels], axis=2)


def _scale_to_8bit(pixels: np.ndarray, low: float, high: float) -> np.ndarray:
    margin = (high - low) / 2  # Smaller excesses are overshoot or highlights.
    pixels = clip_outliers(pixels, low - margin, high + margin).clip(low, high)
    pixels -= low
    pixels *= 255 / (high - low)
    np.rint(pixels, out=pixels)
    return pixels if np.isnan(pixels).any() else pixels.astype(np.uint8)
