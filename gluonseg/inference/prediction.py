"""The prediction for one image or frame, as the writers receive it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from gluonseg.backends.base import Backend
from gluonseg.backends.devices import CPU
from gluonseg.backends.mxnet.backend import MXNetBackend
from gluonseg.data import LabelMap
from gluonseg.data.readers.georeference import Georeference
from gluonseg.data.readers.masks import IGNORE
from gluonseg.data.readers.raster import Raster
from gluonseg.errors import UserError
from gluonseg.inference.scale_selection import Scale
from gluonseg.inference.scenes import get_nodata_value, release_pages
from gluonseg.inference.tiling import LogitTile, TileGrid, blend_tiles
from gluonseg.nn.upsampling import resize_logits, softmax
from gluonseg.options import format_option
from gluonseg.viz.display import render_rgb
from gluonseg.viz.overlays import overlay, palette_image, resize_labels

MAX_PROBABILITY_COUNT = 2**29


@dataclass(frozen=True)
class SourceInfo:
    """The metadata of an input. ``path`` is None for an array."""

    path: Path | None
    size: tuple[int, int]
    frame_count: int = 1
    frame_rate: Fraction | None = None
    georeference_or_error: Georeference | str | None = None
    """An unreadable georeference is an error only for the writers that need it."""

    @classmethod
    def from_raster(cls, raster: Raster) -> SourceInfo:
        georeference: Georeference | str | None
        try:
            georeference = raster.georeference
        except UserError as error:
            georeference = str(error)
        return cls(raster.path, raster.size, raster.frame_count, raster.frame_rate, georeference)

    @property
    def georeference(self) -> Georeference | None:
        if isinstance(self.georeference_or_error, str):
            raise UserError(self.georeference_or_error)
        return self.georeference_or_error

    @property
    def ground_resolution(self) -> float | None:
        return getattr(self.georeference_or_error, "ground_resolution", None)

    @property
    def frames(self) -> list[int | None]:
        """The index of each frame, or None for a still image."""
        return list(range(self.frame_count)) if self.frame_count > 1 or self.frame_rate else [None]


class StoredLogits(NamedTuple):
    """The network's outputs at the head's resolution, before blending."""

    tiles: list[LogitTile]
    grid: TileGrid | None
    backend: Backend

    def to_host(self) -> tuple[list[LogitTile], TileGrid | None]:
        return [tile._replace(logits=self.backend.to_numpy(tile.logits)) for tile in self.tiles], self.grid

    def __reduce__(self) -> tuple[Any, ...]:
        return _create_host_logits, self.to_host()


def _create_host_logits(tiles: list[LogitTile], grid: TileGrid | None) -> StoredLogits:
    return StoredLogits(tiles, grid, MXNetBackend([CPU]))


@dataclass(eq=False, repr=False)
class Prediction:
    labels: np.ndarray
    """The HxW class ids, with :attr:`nodata` where the input has no data."""
    label_map: LabelMap
    source: SourceInfo
    frame: int | None = None
    """The index in a stack or video."""
    image: np.ndarray | None = None
    """The input's pixels. For a scene that is read by window, a reduced copy of up to three bands."""
    scale: Scale | None = None
    """The size at which the network received the image, and the reason."""
    logits: StoredLogits | None = None

    @property
    def classes(self) -> tuple[str, ...]:
        return self.label_map.classes

    @property
    def nodata(self) -> int:
        """The value of nodata in ``labels``, which is 255, or 65535 from 256 classes up."""
        return get_nodata_value(self.labels)

    @cached_property
    def probabilities(self) -> np.ndarray:
        """The HxWxC float32 probability of each class, with NaN at nodata."""
        check_probability_count(self.source.size, len(self.classes))
        if self.logits is None:
            raise UserError(
                "The logits of this large image were not kept. "
                f"Predict with {format_option('probabilities', True)}."
            )
        probabilities = np.empty((len(self.classes), *self.labels.shape), np.float32)
        for (rows, columns), logits, resampling in blend_tiles(*_create_host_logits(*self.logits.to_host())):
            probabilities[:, rows, columns] = softmax(resize_logits(logits, resampling))
        probabilities[:, self.labels == self.nodata] = np.nan
        return np.moveaxis(probabilities, 0, -1)

    def mask(self, own_values: bool = False) -> Image.Image:
        """Return class ids with a palette, or the values or colours of the training masks."""
        class_ids = self._convert_to_class_ids(self.labels)
        return (
            self.label_map.encode(class_ids)
            if own_values
            else palette_image(class_ids, self.label_map.palette)
        )

    def overlay(self, legend: bool = True) -> Image.Image:
        """Return :attr:`image` tinted by class."""
        assert self.image is not None
        labels = self.labels
        if labels.shape != self.image.shape[:2]:
            labels = resize_labels(labels, (self.image.shape[1], self.image.shape[0]))
        return overlay(
            render_rgb(self.image),
            self._convert_to_class_ids(labels),
            self.label_map.palette,
            self.classes if legend else None,
        )

    def iterate_strips(self, row_count: int) -> Iterator[tuple[int, np.ndarray]]:
        """Yield the first row's index and the labels of each strip, with only one strip resident."""
        for top in range(0, len(self.labels), row_count):
            yield top, self.labels[top : top + row_count]
            release_pages(self.labels)

    def _convert_to_class_ids(self, labels: np.ndarray) -> np.ndarray:
        if labels.max() < self.nodata:
            return labels
        class_ids = labels.astype(np.int16)
        class_ids[labels == self.nodata] = IGNORE
        return class_ids


def check_probability_count(size: tuple[int, int], class_count: int) -> None:
    if math.prod(size) * class_count > MAX_PROBABILITY_COUNT:
        raise UserError(
            f"Probabilities for {class_count} classes at {size[1]}x{size[0]} exceed the limit of "
            f"{MAX_PROBABILITY_COUNT * 4 // 2**30} GiB. Use the labels, or predict on parts of the image."
        )
