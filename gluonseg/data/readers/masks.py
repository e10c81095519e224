"""Reading the stored values of a mask, before they are mapped to classes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from gluonseg.data.readers.decoder import Decoder, Window
from gluonseg.data.readers.images import open_raster
from gluonseg.data.readers.mask_values import COLOR_FLAG, pack_colors
from gluonseg.errors import UserError

IGNORE = -1
VOID_VALUES = {255, 65535, IGNORE}
"""The values that conventionally mean "ignore" among class ids."""
MIN_MATTE_LEVELS = 12
MIN_PAINT_ALPHA = 16
MIN_PHOTO_PIXELS = 64


class Mask(NamedTuple):
    values: np.ndarray
    """HxW integers as in ``mask_values``, with ``IGNORE`` at nodata."""
    palette_values: np.ndarray | None = None
    """For a palette file, the value of each index's colour."""
    is_lossy: bool = False
    has_orientation: bool = False
    """Whether the file has its own EXIF orientation."""
    nodata: int | None = None
    """The declared nodata value, if it occurred and ``IGNORE`` replaced it."""
    is_alpha: bool = False
    """Whether ``values`` is the 8-bit alpha channel of a plain white or black image, or of a photo."""

    def encode_runs(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the value and length of each run of equal pixels, which are far fewer than the pixels."""
        flat = self.values.ravel()
        starts = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1])
        return flat[starts], np.diff(starts, append=flat.size)


class MaskSource(Protocol):
    """A mask file, or the annotations from which a mask is rasterised."""

    @property
    def path(self) -> Path: ...

    def read(self) -> Mask: ...


@dataclass(frozen=True, slots=True)
class MaskFile:
    path: Path
    frame: int | None = None

    def read(self, window: Window | None = None) -> Mask:
        return read_mask(self.path, self.frame, window)


def read_mask(source: Any, frame: int | None = None, window: Window | None = None) -> Mask:
    """Read a path, a Pillow image, an array or a tensor by its stored values."""
    with open_raster(source) as raster:
        decoder = raster.decoder
        samples, is_nodata = decoder.read(window, frame)
    if samples.shape[2] > 4 or (samples.shape[2] == 2 and not decoder.has_alpha):
        raise UserError(
            f"{decoder.name} has {samples.shape[2]} bands. Save it as one band of class ids, or RGB."
        )
    nodata = None
    if is_nodata is not None and decoder.nodata is not None and abs(decoder.nodata) < COLOR_FLAG:
        nodata = int(decoder.nodata)
    if samples.dtype.kind == "f" and (is_nan := np.isnan(samples)).any():
        is_nodata = is_nan if is_nodata is None else is_nodata | is_nan
    if is_nodata is not None:
        is_nodata = is_nodata.all(axis=2)
        samples[is_nodata] = 0
    values, is_alpha = _merge_channels(_convert_to_integers(samples, decoder))
    if is_nodata is not None:
        values = values.astype(np.promote_types(values.dtype, np.int8))
        values[is_nodata] = IGNORE
    palette_values = None
    if decoder.palette is not None:
        palette_values = np.append(pack_colors(decoder.palette), np.int32(IGNORE))  # Index -1 stays IGNORE.
    return Mask(values, palette_values, decoder.is_lossy, decoder.orientation != 1, nodata, is_alpha)


def _convert_to_integers(samples: np.ndarray, decoder: Decoder) -> np.ndarray:
    if samples.dtype == bool:
        return samples.astype(np.uint8) * np.uint8(1 if decoder.palette is not None else 255)
    if samples.dtype.kind != "f" and samples.dtype.itemsize <= 2:
        return samples
    if samples.dtype.kind == "f" and _is_matte(samples):
        return (samples >= 0.5).view(np.uint8)
    if samples.dtype.kind == "u":  # An unsigned -1.
        samples = samples.view(f"i{samples.dtype.itemsize}")
    is_invalid = np.abs(samples) >= np.float64(COLOR_FLAG)
    if samples.dtype.kind == "f":
        is_invalid |= samples != np.rint(samples)
    if is_invalid.any():
        raise UserError(
            f"{decoder.name} contains the value {samples[is_invalid][0]}. "
            f"Save it with integer class ids below {COLOR_FLAG}."
        )
    return samples.astype(np.int32, copy=False)


def _is_matte(samples: np.ndarray) -> bool:
    """Return whether floats are a soft 0-1 mask. A few levels, or only low ones, may be scaled class ids."""
    if samples.min() < 0 or not 0.5 < samples.max() <= 1:
        return False
    return len(np.unique(samples[(samples > 0) & (samples < 1)])) >= MIN_MATTE_LEVELS


def _merge_channels(samples: np.ndarray) -> tuple[np.ndarray, bool]:
    """Return one value for each pixel, and whether those values are the alpha channel."""
    channel_count = samples.shape[2]
    values = _merge_colors(samples[..., :3]) if channel_count > 2 else np.ascontiguousarray(samples[..., 0])
    if channel_count in (1, 3):
        return values, False
    alpha = samples[..., -1]
    min_alpha, max_alpha = int(alpha.min()), int(alpha.max())
    if min_alpha == max_alpha and (max_alpha >= 255 or values.min() != values.max()):
        return values, False
    # A layer over a transparent background. Plain white, black or a photo carries no class.
    paint = values[alpha > 0]
    if not paint.any() or paint.min() == paint.max() in (255, 65535) or _is_photo(values, alpha):
        return (alpha >> 8 if max_alpha > 255 else alpha).astype(np.uint8), True
    return values * (alpha >= max(max_alpha / 2, MIN_PAINT_ALPHA)), False


def _is_photo(values: np.ndarray, alpha: np.ndarray) -> bool:
    """Return whether most adjacent opaque pixels differ, as in a cut-out and not in painted labels."""
    is_opaque = alpha > alpha.max() // 2
    differs = (values[:, 1:] != values[:, :-1])[is_opaque[:, 1:] & is_opaque[:, :-1]]
    return differs.size >= MIN_PHOTO_PIXELS and differs.mean() > 0.5


def _merge_colors(colors: np.ndarray) -> np.ndarray:
    red, green, blue = np.moveaxis(colors, 2, 0)
    if np.array_equal(red, green) and np.array_equal(red, blue):
        return np.ascontiguousarray(red)
    if colors.dtype == np.uint8 or colors.max() < 256:
        return pack_colors(colors)
    used_channels = [channel for channel in (red, green, blue) if channel.any()]
    if len(used_channels) == 1 and used_channels[0].max() < 2**15:  # Ids above 255, not a 16-bit colour.
        return np.ascontiguousarray(used_channels[0])
    return pack_colors(colors >> 8)
