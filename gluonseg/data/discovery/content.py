"""Evidence from the pixels of a few files, for what their names leave open."""

import contextlib
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from gluonseg.data.readers.images import open_raster, read_image_size
from gluonseg.data.readers.mask_values import COLOR_FLAG
from gluonseg.data.readers.masks import Mask, read_mask
from gluonseg.errors import UserError

MAX_WINDOW_SIDE = 2048
MIN_BACKGROUND_SHARE = 0.15
MAX_PLAIN_VALUE_COUNT = 12
"""An array with no more distinct values than this is a mask, however thin its regions are."""


def sample_evenly[Item](items: Sequence[Item], count: int) -> list[Item]:
    """Return at most ``count`` evenly spaced items."""
    return list(items[:: -(-len(items) // count) or 1])


def get_file_size(path: Path) -> int:
    with contextlib.suppress(OSError):
        return path.stat().st_size
    return 0


def read_mask_window(path: Path, frame: int | None = None) -> Mask | None:
    """Return the central window of a file read as a mask, or None if it cannot be a mask."""
    try:
        with open_raster(path) as raster:
            margins = [max(side - MAX_WINDOW_SIDE, 0) // 2 for side in raster.size]
            rows, columns = (slice(m, side - m) for m, side in zip(margins, raster.size, strict=True))
            if frame is None and raster.frame_count > 1:
                frame = raster.frame_count // 2
        return read_mask(path, frame, (rows, columns))
    except UserError:
        return None


def are_mask_like(paths: Sequence[Path], allow_blank: bool = False) -> bool:
    """Return whether a few of ``paths`` are label images."""
    has_content = allow_blank
    for mask in _iterate_probes(paths):
        if mask is None or not _is_mask_like(mask):
            return False
        has_content |= bool(mask.values.min() != mask.values.max())
    return has_content


def measure_complexity(paths: Sequence[Path]) -> float:
    """Return the number of distinct values in a few of ``paths``, doubled for colours.

    It is infinite for textured files. It ranks flat drawings and their masks, which both look like masks.
    """
    complexity = 1
    for mask in _iterate_probes(paths):
        if mask is None or len(values := mask.encode_runs()[0]) > mask.values.size / 2:
            return math.inf
        complexity = max(complexity, len(np.unique(values)) * (2 if values.max() >= COLOR_FLAG else 1))
    return complexity


def _iterate_probes(paths: Sequence[Path]) -> Iterator[Mask | None]:
    """Read a few of the largest files, which are the least often blank."""
    return map(read_mask_window, sorted(sample_evenly(paths, 16), key=get_file_size, reverse=True)[:3])


def have_equal_sizes(pairs: Iterable[tuple[Path, Path]]) -> bool:
    """Return whether any pair of files has one size, allowing for EXIF rotation."""
    for image, mask in pairs:
        with contextlib.suppress(UserError):
            if sorted(read_image_size(image)) == sorted(read_image_size(mask)):
                return True
    return False


def get_foreground(mask: Mask) -> np.ndarray:
    """Return the foreground of a binary mask. Soft or compressed edges are cut at half intensity."""
    intensity = _get_intensity(mask)
    return intensity > (127 if mask.is_lossy or intensity.max() == 255 else 0)


def is_binary(mask: Mask) -> bool:
    """Return whether ``mask`` has one foreground value, apart from soft or compressed edges."""
    return len(np.unique(mask.encode_runs()[0].clip(0))) <= 2 or _is_bimodal(_get_intensity(mask))


def _is_mask_like(mask: Mask) -> bool:
    values, lengths = mask.encode_runs()
    distinct_values, inverse = np.unique(values, return_inverse=True)
    if len(distinct_values) <= MAX_PLAIN_VALUE_COUNT:
        return True
    # A photo on a black background is mostly constant too, so the most frequent value is left out.
    areas = np.bincount(inverse, lengths)
    other_lengths = lengths[inverse != areas.argmax()]
    is_piecewise_constant = other_lengths.mean() >= 3 and len(distinct_values) < other_lengths.sum() / 8
    has_background = areas.max() >= MIN_BACKGROUND_SHARE * mask.values.size
    return bool(is_piecewise_constant and has_background and not mask.is_lossy) or _is_bimodal(
        _get_intensity(mask)
    )


def _is_bimodal(intensity: np.ndarray) -> bool:
    """Return whether 8-bit values are black or white, except for a smaller number at the edges."""
    dark_count, bright_count = np.count_nonzero(intensity < 12), np.count_nonzero(intensity > 243)
    edge_count = intensity.size - dark_count - bright_count
    return bool(intensity.max() <= 255 and edge_count < min(dark_count, bright_count))


def _get_intensity(mask: Mask) -> np.ndarray:
    """Return each pixel's value, or its largest channel for a colour."""
    values = mask.values
    if mask.palette_values is not None and mask.palette_values[0]:  # An optimiser has reordered the palette.
        values = mask.palette_values[values]
    if values.dtype.itemsize < 4:
        return values
    channel_maximum = np.maximum.reduce([values >> shift & 255 for shift in (0, 8, 16)])
    return np.where(values >= COLOR_FLAG, channel_maximum, values)
