"""Matching a raster's bands and units to those of a model, or refusing it."""

import math
from dataclasses import replace

import numpy as np

from gluonseg.data.readers.raster import Raster
from gluonseg.data.transforms.band_statistics import BandStatistics, compute_robust_range
from gluonseg.errors import UserError
from gluonseg.options import format_option

OVERSHOOT = 0.2
"""The fraction of full scale by which filtering may push float pixels out of their range."""


def convert_to_8bit_rgb(raster: Raster) -> Raster:
    """Return a view that scales ``raster`` by its bit depth, which no single pixel can change."""
    if raster.is_8bit_rgb:
        return raster
    if raster.band_count not in (1, 3):
        raise _create_band_count_error(raster, "3 (RGB) or 1 (grey)")
    pixels = raster.sample_pixels()
    low, high = compute_robust_range(pixels.min(axis=1))[0], compute_robust_range(pixels.max(axis=1))[1]
    is_float = raster.dtype.kind == "f"
    is_signed = low < -OVERSHOOT * (1 if high < 2 else 255) if is_float else low < 0
    has_fractions = is_float and (pixels % 1 > 0).any()
    if raster.path is None and (is_signed or (has_fractions and 2 <= high < 16)):
        raise UserError(
            f"{raster.name} has values from {low:.3g} to {high:.3g}, so it appears to be normalised. "
            "The model normalises its input itself: pass pixels from 0 to 255, or floats from 0 to 1."
        )
    black = -_round_up_to_power_of_two(-low) if is_signed else 0
    if is_signed or (has_fractions and 2 <= high < 16):
        full_scale = _round_up_to_power_of_two(high - black)
    elif is_float and high < 255 * (1 + OVERSHOOT):
        full_scale = 1 if high < 2 else 255
    elif 255 < high < 2**16 and (pixels[pixels > 0] % 257 > 0).mean() < 0.01:
        full_scale = 65535  # Widened from 8 bits, however dark.
    else:
        depths = (2**bit_count - 1 for bit_count in (8, 10, 12, 14, 16) if high < 2**bit_count)
        full_scale = next(depths, None) or _round_up_to_power_of_two(high)
    return replace(raster, value_range=(black, black + full_scale))


def match_band_statistics(raster: Raster, statistics: BandStatistics) -> Raster:
    """Return a view of ``raster`` with the bands that ``statistics`` describes, in their order."""
    band_count = len(statistics.names)
    if not raster.bands and raster.band_count != band_count:
        # The file may declare a band as alpha, or store its bands as pages.
        stored_count = raster.frame_count if raster.channel_count == 1 else raster.channel_count
        if stored_count == band_count:
            raster = raster.select_bands(range(1, band_count + 1))
    if raster.dtype in (np.uint8, bool) and not _has_8bit_range(statistics):
        raise UserError(
            f"{raster.name} is an 8-bit image, but the model was trained on {band_count} bands of "
            f"{statistics.dtype}. Use the original files at full depth."
        )
    names = raster.band_names
    is_named = all(statistics.names) and len(set(statistics.names)) == band_count
    if is_named and names != statistics.names and set(statistics.names) <= set(names):
        numbers = raster.bands or range(1, len(names) + 1)
        raster = raster.select_bands([numbers[names.index(name)] for name in statistics.names])
    if raster.band_count != band_count:
        raise _create_band_count_error(raster, band_count)
    _check_units(raster, statistics)
    return raster


def _has_8bit_range(statistics: BandStatistics) -> bool:
    if statistics.dtype == "uint8":
        return True
    return np.dtype(statistics.dtype).itemsize > 2 and 16 < max(statistics.high) <= 2 * 255


def _check_units(raster: Raster, statistics: BandStatistics) -> None:
    """Refuse a raster that normalisation would reduce to a constant."""
    pixels = raster.sample_pixels()
    low, high = np.transpose([compute_robust_range(band) for band in pixels.T])
    is_outside = (low > statistics.high) | (high < statistics.low)
    is_rescaled = (np.maximum(-low, high) <= 4) & (np.array(statistics.std) > 20) & (raster.dtype.kind == "f")
    if (low < high).any() and (is_outside | is_rescaled).all():
        raise UserError(
            f"{raster.name} has values from {low.min():.4g} to {high.max():.4g}, but the model was trained "
            f"on a mean of {np.mean(statistics.mean):.4g} with std {np.mean(statistics.std):.4g}. "
            "Convert it to the units of the training images."
        )


def _create_band_count_error(raster: Raster, expected: object) -> UserError:
    return UserError(
        f"{raster.name} has {'3 RGB' if raster.is_8bit_rgb else raster.band_count} bands, but the model "
        f"expects {expected}. Pass the same kind of image, or select from it with {format_option('bands')}."
    )


def _round_up_to_power_of_two(value: float) -> float:
    return 2.0 ** math.ceil(math.log2(value)) if value > 0 else 1.0
