"""Robust statistics of each band of a data set, from which a model's normalisation follows."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gluonseg.data.readers.decoder import MAX_BANDS
from gluonseg.data.readers.raster import Raster
from gluonseg.errors import UserError

OUTLIER_FRACTION = 0.001


@dataclass(frozen=True)
class BandStatistics:
    """One entry for each band, in the files' own units. Values outside ``low`` to ``high`` are outliers."""

    names: tuple[str, ...]
    mean: tuple[float, ...]
    std: tuple[float, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    dtype: str
    """The stored sample type."""

    def describe_bands(self) -> list[dict[str, Any]]:
        """Return the ``name``, ``mean`` and ``std`` of each band."""
        return [
            {"name": name or f"band {number}", "mean": mean, "std": std}
            for number, (name, mean, std) in enumerate(zip(self.names, self.mean, self.std, strict=True), 1)
        ]

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> BandStatistics:
        """Build from untrusted JSON. Raises TypeError or ValueError if it is invalid."""
        statistics = cls(**convert_lists_to_tuples(values))
        names, columns = statistics.names, (statistics.mean, statistics.std, statistics.low, statistics.high)
        if not 0 < len(names) <= MAX_BANDS or not all(isinstance(name, str) for name in names):
            raise ValueError(f"names must be 1 to {MAX_BANDS} strings")
        if not (isinstance(statistics.dtype, str) and np.dtype(statistics.dtype).kind in "buif"):
            raise ValueError(f"dtype={statistics.dtype!r} must be a numeric type")
        for _, mean, std, low, high in zip(names, *columns, strict=True):
            if not (-math.inf < low <= mean <= high < math.inf and 0 <= std < math.inf):
                raise ValueError(f"invalid band statistics: {mean=}, {std=}, {low=}, {high=}")
        return statistics


def convert_lists_to_tuples(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in dict(values).items()}


def compute_band_statistics(rasters: Iterable[Raster]) -> BandStatistics:
    """Compute statistics from a bounded sample of each raster's valid pixels, and close the rasters."""
    samples, dtypes, names = [], set(), set()
    for raster in rasters:
        with raster:
            samples.append(raster.sample_pixels())
            dtypes.add(raster.dtype)
            names.add(raster.band_names)
        if raster.band_count != samples[0].shape[1]:
            raise UserError(
                f"{raster.name} has {raster.band_count} bands, but other images have {samples[0].shape[1]}."
            )
    rows = [_summarize_band(band) for band in np.concatenate(samples).T]
    mean, std, low, high = zip(*rows, strict=True)
    # A name that differs between files, such as a date, does not identify a band.
    shared_names = tuple(column[0] if len(set(column)) == 1 else "" for column in zip(*names, strict=True))
    return BandStatistics(shared_names, mean, std, low, high, np.result_type(*dtypes).name)


def compute_robust_range(values: np.ndarray, fraction: float = OUTLIER_FRACTION) -> tuple[float, float]:
    """Return the range of the non-NaN ``values``, less ``fraction`` of them (at least one) at each end."""
    values = _drop_fill_value(values[~np.isnan(values)])
    if not values.size:
        return 0.0, 0.0
    count = math.ceil(fraction * values.size) if values.size > 8 else 0
    low, high = np.partition(values, [count, -1 - count])[[count, -1 - count]]
    return float(low), float(high)


def _drop_fill_value(values: np.ndarray) -> np.ndarray:
    """Remove an undeclared nodata value such as -9999: a negative minimum far below all other values."""
    if not values.size or (minimum := float(values.min())) > -999:
        return values
    others = values[values > minimum]
    low, high = np.percentile(others, [0, 99]).tolist() if others.size else (0, 0)
    return others if 0 < high - low < (low - minimum) / 2 else values


def _summarize_band(values: np.ndarray) -> tuple[float, float, float, float]:
    """Return the mean, std, low and high. The limits leave a margin of one robust range on each side."""
    values = _drop_fill_value(values[~np.isnan(values)]).astype(np.float64)
    if not values.size:
        return 0.0, 0.0, 0.0, 0.0
    low, high = compute_robust_range(values)
    if low == high:  # The signal is rarer than the outlier fraction.
        low, high = float(values.min()), float(values.max())
    low, high = low - (high - low), high + (high - low)
    values = values.clip(low, high)
    return float(values.mean().clip(low, high)), float(values.std()), low, high
