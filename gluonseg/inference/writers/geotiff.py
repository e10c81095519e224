"""The writer of class ids as a compressed TIFF: a tiled GeoTIFF, or a stack with a page for each frame."""

import io
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from gluonseg.data import LabelMap
from gluonseg.data.readers.georeference import Georeference
from gluonseg.inference.prediction import Prediction, SourceInfo
from gluonseg.inference.writers.base import Scope, Writer

TILE_SIDE = 256
MAX_STRIPED_PIXELS = 2**26
GEOTIFF_TAGS = (33550, 33922, 34264, 34735, 34736, 34737)
GDAL_NODATA_TAG = 42113


class GeoTiffWriter(Writer):
    suffix = ".tif"
    scope = Scope.SOURCE
    _file: Any = None

    @classmethod
    def check_source(cls, source: SourceInfo, label_map: LabelMap) -> None:
        source.georeference  # noqa: B018  (raises if it is unreadable)

    def write(self, prediction: Prediction) -> None:
        import tifffile

        labels, source = prediction.labels, prediction.source
        if self._file is None:
            self._file = tifffile.TiffWriter(self.path, bigtiff=labels.nbytes * source.frame_count >= 2**31)
        colors = np.zeros((3, prediction.nodata + 1), np.uint16)
        colors[:, : len(prediction.classes)] = np.transpose(self.label_map.palette) * 257
        # ImageJ cannot read tiles, so only maps and very large images have them.
        is_tiled = source.georeference or math.prod(labels.shape) > MAX_STRIPED_PIXELS
        self._file.write(
            _iterate_tiles(prediction) if is_tiled else labels,
            shape=labels.shape,
            dtype=labels.dtype,
            tile=(TILE_SIDE, TILE_SIDE) if is_tiled else None,
            photometric="palette",
            colormap=colors,
            compression="zlib",
            compressionargs={"level": 1},
            maxworkers=1,
            metadata=None,
            software="gluonseg",
            extratags=[
                (GDAL_NODATA_TAG, "s", 0, str(prediction.nodata)),
                *_encode_georeference(source.georeference),
            ],
        )

    def close(self) -> None:
        if self._file is not None:
            self._file.close()


def _iterate_tiles(prediction: Prediction) -> Iterator[np.ndarray]:
    for _, strip in prediction.iterate_strips(TILE_SIDE):
        for left in range(0, strip.shape[1], TILE_SIDE):
            yield strip[:, left : left + TILE_SIDE]


def _encode_georeference(georeference: Georeference | None) -> list[tuple[Any, ...]]:
    """Return the TIFF tags that GDAL writes for ``georeference``."""
    if georeference is None:
        return []
    import rasterio
    import tifffile

    buffer = io.BytesIO()
    profile = {"width": 1, "height": 1, "count": 1, "dtype": "uint8"}
    with rasterio.open(
        buffer, "w", "GTiff", crs=georeference.crs, transform=georeference.transform, **profile
    ):
        pass
    buffer.seek(0)
    with tifffile.TiffFile(buffer) as file:
        return [tag.astuple() for tag in file.pages.first.tags if tag.code in GEOTIFF_TAGS]
