"""Mask sources for images that have several mask files, or none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from gluonseg.data.discovery.content import get_foreground
from gluonseg.data.readers.images import read_image_size
from gluonseg.data.readers.masks import IGNORE, Mask, MaskFile
from gluonseg.errors import UserError

BACKGROUND = "background"


@dataclass(frozen=True, slots=True)
class BackgroundMask:
    """The labels of an image that shows no object. ``path`` is the image."""

    path: Path
    value: int = 0
    is_background = True

    def with_values(self, values: Mapping[str, int]) -> BackgroundMask:
        return replace(self, value=values[BACKGROUND])

    def read(self) -> Mask:
        return Mask(np.full(read_image_size(self.path), self.value, np.int16))


@dataclass(frozen=True, slots=True)
class ObjectMasks:
    """The union of one mask file for each object. The files' own values are kept."""

    files: tuple[MaskFile, ...]

    @property
    def path(self) -> Path:
        return self.files[0].path

    def read(self) -> Mask:
        union = self.files[0].read()
        for file in self.files[1:]:
            mask = _check_size(file.read(), file, union.values.shape, self.path)
            if not np.array_equal(mask.palette_values, union.palette_values):  # type: ignore[arg-type]
                mask, union = _resolve_palette(mask), _resolve_palette(union)
            values = np.where(union.values == 0, mask.values, np.maximum(union.values, mask.values))
            union = union._replace(values=values, is_lossy=union.is_lossy or mask.is_lossy)
        return union


@dataclass(frozen=True, slots=True)
class ClassMasks:
    """Labels from binary mask files that each belong to a class. A smaller region covers a larger one."""

    files: Sequence[tuple[str, MaskFile]]
    values: Mapping[str, int] = field(hash=False, repr=False)
    """The pixel value of each class name."""

    @property
    def path(self) -> Path:
        return self.files[0][1].path

    def with_values(self, values: Mapping[str, int]) -> ClassMasks:
        return replace(self, values=values)

    def read(self) -> Mask:
        first = self.files[0][1].read()
        labels = np.full(first.values.shape, self.values[BACKGROUND], np.int16)
        labels[first.values == IGNORE] = IGNORE
        regions: dict[str, np.ndarray] = {}
        for index, (name, file) in enumerate(self.files):
            mask = _check_size(file.read(), file, labels.shape, self.path) if index else first
            regions[name] = get_foreground(mask) | regions.get(name, False)
        for name in sorted(regions, key=lambda name: -np.count_nonzero(regions[name])):
            labels[regions[name]] = self.values[name]
        return Mask(labels, has_orientation=first.has_orientation)


def _check_size(mask: Mask, file: MaskFile, size: tuple[int, ...], first_path: Path) -> Mask:
    if mask.values.shape != size:
        height, width = mask.values.shape
        raise UserError(f"{file.path} is {width}x{height}, but {first_path} is {size[1]}x{size[0]}.")
    return mask


def _resolve_palette(mask: Mask) -> Mask:
    if mask.palette_values is None:
        return mask
    return mask._replace(values=mask.palette_values[mask.values], palette_values=None)
