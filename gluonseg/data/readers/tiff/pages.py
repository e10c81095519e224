"""The TIFF decoder: maps a file's pages to frames and bands, and reads its metadata."""

import contextlib
import html
import itertools
import logging
import math
import operator
from pathlib import Path
from typing import Any

import numpy as np

from gluonseg.data.readers.arrays import ArrayDecoder
from gluonseg.data.readers.decoder import Decoder, Window, check_band_count, check_size
from gluonseg.data.readers.pillow import PillowDecoder
from gluonseg.data.readers.tiff.segments import SegmentReader
from gluonseg.errors import UserError

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
MAX_SCENE_SIDE = 500_000
MAX_PLANES = 1_000_000
_JPEG_COMPRESSIONS = ("OJPEG", "JPEG", "JPEG_LOSSY", "ALT_JPEG")

# tifffile logs what this module reports as errors.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def open_tiff(path: Path) -> Decoder:
    import tifffile

    with contextlib.ExitStack() as stack:
        tiff = stack.enter_context(tifffile.TiffFile(path, _multifile=False))
        if tiff.is_ome and any(page is None for series in tiff.series for page in series):
            # One file of a multi-file OME set: its description also covers the other files' pages.
            tiff.close()
            tiff = stack.enter_context(tifffile.TiffFile(path, is_ome=False))
        series = _find_main_series(tiff, path)
        if _needs_color_conversion(series[0].keyframe):
            return PillowDecoder(path, frame_count=sum(map(len, series)))
        if _has_rows_as_pages(series[0]):
            *leading, width, band_count = series[0].shape
            check_size(math.prod(leading), width, path, band_count)
            return ArrayDecoder(series[0].asarray().reshape(-1, leading[-1], width, band_count), path)
        decoder = TiffDecoder(path, tiff, series)
        stack.pop_all()
        return decoder


class TiffDecoder(Decoder):
    # GDAL and tifffile both declare the fourth of four bands as alpha by default.
    supports_windows, is_alpha_reliable = True, False

    def __init__(self, path: Path, tiff: Any, series: list[Any]) -> None:
        super().__init__(path)
        page = series[0].keyframe
        self._tiff, self.stored_size = tiff, (page.imagelength, page.imagewidth)
        if max(self.stored_size) > MAX_SCENE_SIDE:
            raise UserError(
                f"{path} is over the limit of {MAX_SCENE_SIDE} pixels a side. Split it into tiles."
            )
        self.dtype = np.zeros(0, page.dtype).real.dtype
        if (nodata := page.tags.valueof("GDAL_NODATA")) is not None:
            with contextlib.suppress(ValueError):
                self.nodata = float(nodata)
        self._readers = [SegmentReader(each, self.nodata) for each in series]
        if sum(reader.plane_count for reader in self._readers) > MAX_PLANES:
            raise UserError(f"{path} is over the limit of {MAX_PLANES} pages. Split it into several files.")
        self._frames = [
            (reader, planes)
            for reader, each in zip(self._readers, series, strict=True)
            for planes in _group_planes(each, reader.plane_count)
        ]
        self.frame_count = len(self._frames)
        self.sample_count = page.samplesperpixel * len(self._frames[0][1])
        check_band_count(self.sample_count, path)
        self._validity_reader = _open_internal_mask(tiff, self.stored_size) if self.frame_count == 1 else None
        self.has_embedded_georeference = any(
            name in page.tags for name in ("ModelTiepointTag", "ModelTransformationTag")
        )
        # GIS software ignores the orientation tag.
        if not self.has_embedded_georeference and page.tags.valueof("Orientation") in range(1, 9):
            self.orientation = int(page.tags.valueof("Orientation"))
        self.band_names = _read_band_names(tiff, page, self.sample_count)
        self.is_lossy = _get_name(page.compression) in _JPEG_COMPRESSIONS
        self._set_color_interpretation(page)

    def _set_color_interpretation(self, page: Any) -> None:
        photometric = _get_name(page.photometric)
        self.has_alpha = self.sample_count == page.samplesperpixel and any(page.extrasamples[-1:])
        if self.dtype in (np.uint8, bool):
            white = 2 ** np.max(page.bitspersample).item() - 1 if page.samplesperpixel == 1 else 255
            self.black_and_white = (white, 0) if photometric == "MINISWHITE" else (0, white)
            if photometric == "PALETTE" and self.sample_count == 1 and page.colormap is not None:
                colors = page.colormap.T[:256]
                self.palette = np.zeros((256, 3), np.uint8)
                self.palette[: len(colors)] = colors >> 8 if colors.max() > 255 else colors

    def decode(self, window: Window, frame: int) -> np.ndarray:
        reader, planes = self._frames[frame]
        parts = [reader.read(plane, window) for plane in planes]
        samples = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)
        if self.frame_count > 1 and samples.shape[:2] == self.stored_size:
            reader.clear_cache()  # No later window needs a frame that was read whole.
        return np.abs(samples) if samples.dtype.kind == "c" else samples

    def decode_validity(self, window: Window, frame: int) -> np.ndarray | None:
        return self._validity_reader.read(0, window)[..., 0] != 0 if self._validity_reader else None

    def clear_cache(self) -> None:
        for reader in filter(None, [*self._readers, self._validity_reader]):
            reader.clear_cache()

    def close(self) -> None:
        super().close()
        self._tiff.close()


def _get_name(tag_value: Any) -> str:
    """tifffile gives a plain integer for an unknown or default value of an enumeration."""
    return getattr(tag_value, "name", "")


def _get_area(series: Any) -> int:
    return series.keyframe.imagelength * series.keyframe.imagewidth


def _find_main_series(tiff: Any, path: Path) -> list[Any]:
    """Return the series of full-resolution pages, without masks, overviews and thumbnails."""
    candidates = [series for series in tiff.series if not series.keyframe.is_mask]
    if not candidates or not _get_area(main := max(candidates, key=_get_area)):
        raise ValueError("it contains no image")
    if main.keyframe.dtype is None:
        raise ValueError("its sample type is not supported")
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    if tiff.filehandle.read(tiff.tiff.offsetsize).strip(b"\0"):
        raise ValueError("its list of pages is truncated")
    matching = []
    for series in candidates:
        if (series.shape, series.dtype) == (main.shape, main.dtype):
            matching.append(series)
        elif not series.keyframe.is_reduced and 2 * _get_area(series) > _get_area(main):
            raise UserError(
                f"{path} contains images of different shapes or types: {main.shape} {main.dtype} and "
                f"{series.shape} {series.dtype}. Save each as a separate file."
            )
    return matching


def _needs_color_conversion(page: Any) -> bool:
    photometric, compression = _get_name(page.photometric), _get_name(page.compression)
    if photometric == "PALETTE":
        return page.samplesperpixel == 2  # With alpha.
    if photometric == "YCBCR":
        return compression == "OJPEG" or "JP" not in compression
    return photometric in ("SEPARATED", "CIELAB") and page.bitspersample == 8 and page.samplesperpixel <= 4


def _has_rows_as_pages(series: Any) -> bool:
    """Return whether tifffile wrote a height x width x bands array with one page for each row."""
    if series.kind != "shaped" or series.ndim < 3 or series.shape[-2:] != series.keyframe.shape:
        return False
    height, width, band_count = series.shape[-3:]
    is_unlabeled = series.axes.endswith("QYX")
    return series.axes[-3:-1] == "YX" or (is_unlabeled and band_count <= min(height / 2, width / 2, 32))


def _group_planes(series: Any, plane_count: int) -> list[list[int]]:
    """Return the planes of each frame. A channel axis gives bands, and all other axes give frames."""
    planes = np.arange(plane_count)
    for axis, product in enumerate(itertools.accumulate(series.shape, operator.mul)):
        if series.axes[axis] in "CE" and plane_count % product == 0:
            channel_count = series.shape[axis]
            channels_last = planes.reshape(-1, channel_count, plane_count // product).swapaxes(1, 2)
            return channels_last.reshape(-1, channel_count).tolist()
    return planes[:, None].tolist()


def _open_internal_mask(tiff: Any, size: tuple[int, int]) -> SegmentReader | None:
    masks = (series for series in tiff.series if series.keyframe.is_mask and series.shape == size)
    return next((SegmentReader(series, None) for series in masks), None)


def _read_band_names(tiff: Any, page: Any, band_count: int) -> tuple[str, ...]:
    """Return GDAL's band descriptions or OME's channel names. Invalid metadata gives none."""
    text = page.tags.valueof("GDAL_METADATA") or (tiff.is_ome and page.description)
    if not text:
        return ()
    from defusedxml import ElementTree

    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError, ValueError:
        return ()
    # GDAL escapes the text twice.
    names = {
        item.get("sample"): html.unescape(item.text or "")
        for item in root.iterfind("Item[@role='description']")
    }
    channels = root.findall("{*}Image[1]/{*}Pixels/{*}Channel")
    if len(channels) == band_count:
        names = {str(index): channel.get("Name") for index, channel in enumerate(channels)}
    return tuple(names.get(str(index)) or "" for index in range(band_count))
