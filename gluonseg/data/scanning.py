"""The single pass that decodes every image and mask of a data set and keeps a summary of each."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from typing import Any, NamedTuple

import cv2
import numpy as np
import xxhash
from PIL import Image

from gluonseg.data.in_memory import load_sample
from gluonseg.data.labels.mask_statistics import MaskHistogram
from gluonseg.data.layout import Sample
from gluonseg.data.readers.images import open_raster, read_image_size
from gluonseg.data.readers.pillow import open_image
from gluonseg.data.readers.raster import Raster
from gluonseg.data.similarity.fingerprints import THUMBNAIL_SIDE, compute_fingerprint
from gluonseg.errors import UserError
from gluonseg.runtime.cpu import get_usable_core_count, get_usable_memory
from gluonseg.runtime.progress import track_progress

_JPEG_DRAFT_SIDE = 128
_STRIP_VALUE_COUNT = 2**24
_FLAT_RANGE_8BIT = 8
_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
_PIXELS_PER_THREAD = 96 * 96
"""Below this size per thread, the Python code around the decoders makes threads wait for the GIL."""
_PEAK_BYTES_PER_PIXEL = 64


class PixelFormat(NamedTuple):
    """The attributes of a :class:`Raster` that the images of a data set should share."""

    band_count: int
    channel_count: int
    is_8bit_rgb: bool
    dtype: np.dtype


class ImageSummary(NamedTuple):
    size: tuple[int, int]
    orientation: int
    format: PixelFormat
    peak: float
    """The maximum of the luma."""
    fingerprint: bytes


class Scan(NamedTuple):
    """What the checks need to know about one sample."""

    sample: Sample
    image: ImageSummary
    histogram: MaskHistogram


class _Thumbnail(NamedTuple):
    luma: np.ndarray
    digest: int
    """A hash of the decoded luma, or 0 if the image is flat."""
    peak: float


def map_samples[Item, Result](
    read: Callable[[Item], Result], items: Sequence[Item], description: str, thread_count: int | None = None
) -> tuple[list[Result], list[str]]:
    """Apply ``read`` to ``items`` in threads. Return the results in order, and each UserError's message."""

    def read_batch(batch: Sequence[Item]) -> tuple[list[Result], list[str]]:
        results, errors = [], []
        for item in batch:
            try:
                results.append(read(item))
            except UserError as error:
                errors.append(str(error))
        return results, errors

    thread_count = thread_count or get_usable_core_count()
    batches = list(batched(items, min(len(items) // (8 * thread_count) + 1, 32)))  # noqa: B911
    pool = ThreadPoolExecutor(thread_count)
    try:
        outputs = list(track_progress(pool.map(read_batch, batches), description, len(batches)))
    finally:
        pool.shutdown(cancel_futures=True)
    return (
        [result for results, _ in outputs for result in results],
        [error for _, errors in outputs for error in errors],
    )


def scan_samples(samples: Sequence[Sample], bands: Sequence[int]) -> tuple[list[Scan], list[str]]:
    """Return the scans of the readable ``samples``, and the error messages of the others."""

    def scan_sample(sample: Sample) -> Scan:
        try:
            image, mask = load_sample(sample)
            summary = _summarize_image(image, bands, sample.frame)
            return Scan(sample, summary, MaskHistogram.from_mask(sample.mask, mask.read()))
        except UserError as error:
            if str(sample.image) in str(error) or str(sample.mask.path) in str(error):
                raise
            raise UserError(f"{sample.image}: {error}") from error

    return map_samples(scan_sample, samples, "Checking", _select_thread_count(samples))


def scan_images(samples: Sequence[Sample], bands: Sequence[int]) -> list[ImageSummary]:
    """Like :func:`scan_samples`, but read no mask, and raise the first error."""
    summaries, errors = map_samples(
        lambda sample: _summarize_image(load_sample(sample)[0], bands, sample.frame),
        samples,
        "Hashing images",
        _select_thread_count(samples),
    )
    if errors:
        raise UserError(errors[0])
    return summaries


def read_thumbnail(sample: Sample, bands: Sequence[int], side: int) -> np.ndarray:
    """Return the luma of the image of ``sample``, resized to a float32 square."""
    with open_raster(load_sample(sample)[0], bands) as raster:
        return _decode_thumbnail(raster, sample.frame, side).luma


def _select_thread_count(samples: Sequence[Sample]) -> int:
    try:
        pixel_count = max(
            (math.prod(read_image_size(load_sample(each)[0])) for each in samples[:: len(samples) // 4 + 1]),
            default=1,
        )
    except UserError:
        return get_usable_core_count()  # The scan reports the file.
    memory_limit = get_usable_memory() // (_PEAK_BYTES_PER_PIXEL * pixel_count)
    return max(min(get_usable_core_count(), pixel_count // _PIXELS_PER_THREAD, memory_limit), 1)


def _summarize_image(source: Any, bands: Sequence[int], frame: int | None) -> ImageSummary:
    with open_raster(source, bands) as raster:
        luma, digest, peak = _decode_thumbnail(raster, frame, THUMBNAIL_SIDE)
        pixel_format = PixelFormat(raster.band_count, raster.channel_count, raster.is_8bit_rgb, raster.dtype)
        fingerprint = compute_fingerprint(luma, digest, raster.size)
        return ImageSummary(raster.size, raster.orientation, pixel_format, peak, fingerprint)


def _decode_thumbnail(raster: Raster, frame: int | None, side: int) -> _Thumbnail:
    """Decode all of a frame, which proves that training can read it, and keep only a thumbnail."""
    box = None
    if raster.path and os.fspath(raster.path).lower().endswith((".jpg", ".jpeg")) and not raster.bands:
        with open_image(raster.path) as image:
            # Scaled decoding reads the same entropy-coded data several times faster.
            if draft := image.draft("L", (_JPEG_DRAFT_SIDE, _JPEG_DRAFT_SIDE)):
                box, strips = draft[1], iter([np.asarray(image.convert("L"))])
    if box is None:
        box, strips = (0, 0, *raster.size[::-1]), _iterate_luma_strips(raster, frame)
    digest, low, high, columns = xxhash.xxh3_64(), math.inf, -math.inf, []
    for strip in strips:
        digest.update(strip)
        low, high = min(low, float(strip.min())), max(high, float(strip.max()))
        columns.append(_resize(strip, (side, len(strip)), (0, 0, box[2], len(strip))))
    luma = _resize(np.concatenate(columns), (side, side), (0, 0, side, box[3]))
    is_flat = high - low <= (_FLAT_RANGE_8BIT if raster.is_8bit_rgb else 0)
    return _Thumbnail(luma, 0 if is_flat else digest.intdigest(), high)


def _iterate_luma_strips(raster: Raster, frame: int | None) -> Iterator[np.ndarray]:
    """Yield the luma, or the mean of the bands, in strips of rows that bound the memory for a scene."""
    height, width = raster.size
    row_count = max(_STRIP_VALUE_COUNT // (width * raster.band_count), 1)
    for top in range(0, height, row_count):
        pixels = raster.read(np.s_[top : top + row_count, :], frame=frame)
        if pixels.dtype == np.uint8:
            yield cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
            continue
        if (is_nodata := np.isnan(pixels)).any():
            valid_counts = np.maximum((~is_nodata).sum(axis=(0, 1)), 1)
            pixels = np.where(
                is_nodata, (np.nansum(pixels, axis=(0, 1)) / valid_counts).astype(np.float32), pixels
            )
        band_count = raster.band_count
        weights = _LUMA_WEIGHTS if band_count == 3 else np.full(band_count, 1 / band_count, np.float32)
        yield np.einsum("hwb,b->hw", pixels, weights, order="C")


def _resize(luma: np.ndarray, size: tuple[int, int], box: tuple[float, float, float, float]) -> np.ndarray:
    image = Image.fromarray(luma.astype(np.float32, copy=False))
    return np.asarray(image.resize(size, Image.Resampling.BILINEAR, box))
