"""Reading an image by window, and label maps whose memory does not follow the image's size."""

import itertools
import math
import mmap
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from gluonseg.data.readers.decoder import Window, get_window_size
from gluonseg.data.readers.raster import Raster, find_nodata
from gluonseg.data.transforms.preprocessing import Preprocessing
from gluonseg.runtime.cpu import get_usable_core_count

MAX_LOADED_BYTES = 2**27
"""A larger image is read by window if its format allows that, and a larger label map is file-backed."""
MAX_READ_SIDE = 1536
MAX_PREVIEW_PIXELS = 2**24
MAX_PREFETCHED_PIXELS = 2**25


class Scene:
    """One frame of a raster, which is sliced like an HWC array and read on demand.

    Each read also marks the window's nodata in ``labels``, and fills its part of ``preview``.
    """

    def __init__(self, raster: Raster, frame: int | None, labels: np.ndarray, has_preview: bool) -> None:
        self._raster, self._frame, self._labels = raster, frame, labels
        self.shape = (*raster.size, raster.band_count)
        self._step = math.ceil(math.sqrt(math.prod(raster.size) / MAX_PREVIEW_PIXELS))
        self.preview: np.ndarray | None = None
        """Every n-th pixel of at most three bands."""
        if has_preview:
            size = [-(-length // self._step) for length in raster.size]
            self.preview = np.zeros((*size, min(raster.band_count, 3)), "u1" if raster.is_8bit_rgb else "f4")

    def __getitem__(self, window: Window) -> np.ndarray:
        pixels = self._raster.read(window, frame=self._frame)
        if (is_nodata := find_nodata(pixels)) is not None:
            self._labels[window][is_nodata] = get_nodata_value(self._labels)
            release_pages(self._labels)
        if self.preview is not None:
            top, left = (-part.start % self._step for part in window)
            rows, columns = (
                slice(-(-part.start // self._step), -(-part.stop // self._step)) for part in window
            )
            sampled = pixels[top :: self._step, left :: self._step, :3]
            self.preview[rows, columns] = np.nan_to_num(sampled) if self._raster.is_8bit_rgb else sampled
        return pixels


type Pixels = np.ndarray | Scene


class Frame:
    """The ``pixels`` of one image or frame, and zeroed ``labels`` with its nodata marked."""

    def __init__(
        self,
        raster: Raster,
        index: int | None,
        class_count: int,
        has_preview: bool = True,
        scratch_directory: Path | None = None,
    ) -> None:
        self.index = index
        self.pixels: Pixels
        if is_scene(raster):
            self.labels = allocate_labels(raster.size, class_count, scratch_directory)
            self.pixels = Scene(raster, index, self.labels, has_preview)
            self.image = self.pixels.preview
        else:
            self.pixels = self.image = raster.read(frame=index)
            self.labels = allocate_labels(raster.size, class_count)
            if (is_nodata := find_nodata(self.pixels)) is not None:
                self.labels[is_nodata] = get_nodata_value(self.labels)


def is_scene(raster: Raster) -> bool:
    """Return whether ``raster`` is to be read by window."""
    byte_count = math.prod(raster.size) * raster.band_count * (1 if raster.is_8bit_rgb else 4)
    return raster.supports_windows and raster.path is not None and byte_count > MAX_LOADED_BYTES


def get_worker_count(sizes: Iterable[tuple[int, int]]) -> int:
    """Return how many threads read, and how many write, while the network runs on images of ``sizes``."""
    affordable_count = MAX_PREFETCHED_PIXELS // max(map(math.prod, sizes), default=1)
    return min(max(get_usable_core_count() // 2, 1), affordable_count)


def read_resized_window(
    pixels: Pixels, size: tuple[int, int], window: Window, preprocessing: Preprocessing | None = None
) -> np.ndarray:
    """Return ``window`` of ``pixels`` resized to ``size``. ``preprocessing`` replaces outliers and nodata.

    It reads only the source pixels that the filter needs, in blocks of bounded size.
    """

    def read(source_window: Window) -> np.ndarray:
        return (
            preprocessing.replace_outliers(pixels[source_window]) if preprocessing else pixels[source_window]
        )

    if size == pixels.shape[:2]:
        return read(window)
    ratios = np.divide(pixels.shape[:2], size)
    steps = np.maximum(MAX_READ_SIDE // ratios, 1).astype(int).tolist()
    resized = np.empty((pixels.shape[2], *get_window_size(window)), np.float32)
    for starts in itertools.product(
        *(range(0, n, step) for n, step in zip(resized.shape[1:], steps, strict=True))
    ):
        block = resized[:, starts[0] : starts[0] + steps[0], starts[1] : starts[1] + steps[1]]
        low = np.add(starts, [part.start for part in window]) * ratios
        high = np.minimum(low + block.shape[1:] * ratios, pixels.shape[:2])
        margin = np.maximum(ratios, 1) + 1
        first = np.maximum(low - margin, 0).astype(int)
        last = np.minimum(np.ceil(high + margin), pixels.shape[:2]).astype(int)
        source = read((slice(first[0], last[0]), slice(first[1], last[1])))
        box = (*(low - first)[::-1], *(high - first)[::-1])
        for band, plane in enumerate(block):
            image = Image.fromarray(source[..., band].astype(np.float32))
            plane[:] = np.asarray(image.resize(plane.shape[::-1], Image.Resampling.BILINEAR, box))
    return np.moveaxis(resized, 0, -1)


def allocate_labels(size: tuple[int, int], class_count: int, directory: Path | None = None) -> np.ndarray:
    """Return a zeroed label map with room for the nodata value. A large one is mapped from ``directory``."""
    dtype = np.dtype(np.uint8 if class_count < 256 else np.uint16)
    byte_count = math.prod(size) * dtype.itemsize
    if directory is None or byte_count <= MAX_LOADED_BYTES:
        return np.zeros(size, dtype)
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=directory) as file:
        os.posix_fallocate(file.fileno(), 0, byte_count)  # Else a full disk would raise SIGBUS later.
        return np.ndarray(size, dtype, mmap.mmap(file.fileno(), byte_count))


def get_nodata_value(labels: np.ndarray) -> int:
    return np.iinfo(labels.dtype).max


def release_pages(labels: np.ndarray) -> None:
    """Drop a file-backed label map from resident memory. Its content is kept."""
    if isinstance(labels.base, mmap.mmap):
        labels.base.madvise(mmap.MADV_DONTNEED)
