"""Reading a window of a TIFF page from only the strips, tiles or rows that it overlaps."""

import functools
import itertools
import math
from typing import Any

import numpy as np

from gluonseg.data.readers.decoder import Window, get_window_size
from gluonseg.errors import UserError

MAX_SEGMENT_BYTES = 2**30
CACHE_BYTES = 2**28  # each row of windows needs strips or tiles that the previous row decoded
_JPEG_COMPRESSION = 7


class SegmentReader:
    """Reads the pages of a tifffile series. A *plane* is one depth slice of one page."""

    def __init__(self, series: Any, nodata: float | None) -> None:
        self._series, self._keyframe, self._file = series, series.keyframe, series.parent.filehandle
        keyframe = self._keyframe
        self._separate_count, self._depth, self._height, self._width, self._contiguous_count = keyframe.shaped
        self.plane_count = series.size // keyframe.size * self._depth
        self._fill_value = keyframe.nodata if nodata is not None else 0
        self._segment_shape = (
            (keyframe.tiledepth, keyframe.tilelength, keyframe.tilewidth)
            if keyframe.is_tiled
            else (1, min(keyframe.rowsperstrip, self._height), self._width)
        )
        segment_bytes = math.prod(self._segment_shape) * self._contiguous_count * keyframe.dtype.itemsize
        if segment_bytes > MAX_SEGMENT_BYTES and not keyframe.is_final:
            raise UserError(
                f"{self._file.path} has a strip or tile of {segment_bytes >> 20} MiB, over the limit of "
                f"{MAX_SEGMENT_BYTES >> 20} MiB. Convert it with `gdal_translate -co TILED=YES`."
            )
        cache_size = max(CACHE_BYTES // segment_bytes, self._separate_count)
        self._get_segment = functools.lru_cache(cache_size)(self._decode_segment)

    def clear_cache(self) -> None:
        self._get_segment.cache_clear()

    def read(self, plane: int, window: Window) -> np.ndarray:
        """Return the HxWxS samples of ``window``."""
        page, depth = divmod(plane, self._depth)
        shape = (*get_window_size(window), self._separate_count, self._contiguous_count)
        samples = np.empty(shape, self._keyframe.dtype)
        copy = self._copy_rows if self._keyframe.is_final else self._copy_segments
        for sample in range(self._separate_count):
            copy(page, sample, depth, window, samples[:, :, sample])
        return samples.reshape(*shape[:2], -1)

    def _copy_rows(self, page: int, sample: int, depth: int, window: Window, output: np.ndarray) -> None:
        """Read uncompressed rows directly, so that even a single huge strip is read by window."""
        series, (rows, columns) = self._series, window
        if series.is_truncated:  # ImageJ describes only the first page of a stack over 4 GB.
            offset = series.dataoffset + page * self._keyframe.nbytes
        else:
            offset = series[page].dataoffsets[0]
        dtype = output.dtype.newbyteorder(series.parent.byteorder)
        pixel_bytes = self._contiguous_count * dtype.itemsize
        first_row = (sample * self._depth + depth) * self._height + rows.start
        offset += (first_row * self._width + columns.start) * pixel_bytes
        row_count = max(2**22 // output[0].nbytes, 1) if output.shape[1] == self._width else 1
        for row in range(0, len(output), row_count):
            block = output[row : row + row_count]
            content = self._read_bytes(offset + row * self._width * pixel_bytes, block.nbytes)
            block[:] = np.frombuffer(content, dtype).reshape(block.shape)

    def _copy_segments(self, page: int, sample: int, depth: int, window: Window, output: np.ndarray) -> None:
        segment_depth, segment_height, segment_width = self._segment_shape
        grid_shape = [
            math.ceil(length / step)
            for length, step in zip(
                (self._depth, self._height, self._width), self._segment_shape, strict=True
            )
        ]
        row_parts, column_parts = (
            _split_range(window[0], segment_height),
            _split_range(window[1], segment_width),
        )
        layer = sample * grid_shape[0] + depth // segment_depth
        for (row, *rows), (column, *columns) in itertools.product(row_parts, column_parts):
            segment = self._get_segment(page, (layer * grid_shape[1] + row) * grid_shape[2] + column)
            output[rows[1], columns[1]] = (
                self._fill_value if segment is None else segment[depth % segment_depth, rows[0], columns[0]]
            )

    def _decode_segment(self, page_index: int, index: int) -> np.ndarray | None:
        """Return a DxHxWxS segment, or None where a sparse file omits it."""
        page, keyframe = self._series[page_index], self._keyframe
        offset, byte_count = page.dataoffsets[index], page.databytecounts[index]
        if not offset or not byte_count:
            return None
        content = self._read_bytes(offset, byte_count)
        if self._separate_count > 1 and keyframe.compression == _JPEG_COMPRESSION:
            import imagecodecs

            # tifffile would decode each single-band segment as RGB.
            return imagecodecs.jpeg_decode(content, tables=page.jpegtables)[None, ..., None]
        return keyframe.decode(content, index, jpegtables=page.jpegtables, jpegheader=keyframe.jpegheader)[0]

    def _read_bytes(self, offset: int, byte_count: int) -> bytes:
        if offset + byte_count > self._file.size:
            raise ValueError("the file is truncated")
        self._file.seek(offset)
        return self._file.read(byte_count)


def _split_range(part: slice, step: int) -> list[tuple[int, slice, slice]]:
    """For each segment that ``part`` overlaps: its index, the overlap in it, and the overlap in ``part``."""
    overlaps = []
    for index in range(part.start // step, math.ceil(part.stop / step)):
        origin = index * step
        start, stop = max(part.start, origin), min(part.stop, origin + step)
        overlaps.append(
            (index, slice(start - origin, stop - origin), slice(start - part.start, stop - part.start))
        )
    return overlaps
