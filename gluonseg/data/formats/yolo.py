"""YOLO segmentation labels: a text file of normalised polygons for each image."""

import math
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gluonseg.data.formats.common.base import AnnotationFormat, Box, ImageAnnotation, Shape
from gluonseg.data.formats.common.classes import format_class_id
from gluonseg.data.formats.common.documents import Document, convert_parse_errors
from gluonseg.data.formats.common.rasterization import compute_area, fill_rings
from gluonseg.data.formats.yolo_config import NAME_LIST, YoloConfig
from gluonseg.data.naming import group_by

_LABEL_LINE = re.compile(r"^\s*\d+(\.0*)?([ \t,;]+-?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?){4}", re.I)


class Yolo(AnnotationFormat):
    name = "YOLO polygons"
    suffixes = (".txt",)
    is_per_image = True

    def accepts(self, document: Document) -> bool:
        path = document.path
        if path.parent not in self._label_directories or NAME_LIST.fullmatch(path.name):
            return False
        return _starts_with_label(document) or bool(self.images.find_counterpart(path))

    def parse(self, document: Document) -> list[ImageAnnotation]:
        path, names = document.path, self._config.get_names(document.path)
        self.declare_classes(names.values() if names else ())
        self.has_class_names &= names is not None
        shapes = []
        for number, line in enumerate(document.read_text().splitlines(), 1):
            if line.strip() and not line.lstrip().startswith("#"):
                with convert_parse_errors(f"Line {number} of {path}"):
                    shapes.append(_parse_line(line, names))
        return [ImageAnnotation(path, path.stem, self.images.find_counterpart(path), shapes)]

    def implies_background(self, image: Path) -> bool:
        return self.get_split(image) is not None

    def get_split(self, image: Path) -> str | None:
        return self._config.get_split(image)

    @staticmethod
    def draw(canvas: np.ndarray, shapes: Sequence[tuple[int, Any]]) -> None:
        polygons = [
            (value, np.reshape(coordinates, (-1, 2)) * canvas.shape[::-1]) for value, coordinates in shapes
        ]
        # Ultralytics draws small objects over large ones.
        for value, points in sorted(polygons, key=lambda polygon: -abs(compute_area(polygon[1]))):
            fill_rings(canvas, [points], value)

    @cached_property
    def _config(self) -> YoloConfig:
        config = YoloConfig(self.files, self.images)
        self.auxiliary_files.update(config.paths)
        return config

    @cached_property
    def _label_directories(self) -> set[Path]:
        """The directories of labels. An empty or corrupt file is recognisable only by its neighbours."""
        texts = [path for path in self.files if path.suffix.lower() == ".txt" and path.is_file()]
        by_directory = group_by(texts, lambda path: path.parent)
        directories = {
            directory
            for directory, paths in by_directory.items()
            if any(
                _starts_with_label(Document(path)) and self.images.find_counterpart(path) for path in paths
            )
        }
        # A split may have only images without objects, and so only empty files.
        return directories | {
            directory
            for directory, paths in by_directory.items()
            if directories and not any(path.stat().st_size for path in paths)
        }


def _starts_with_label(document: Document) -> bool:
    return bool(_LABEL_LINE.match(re.sub(r"(?m)^[ \t]*#.*", "", document.head)))


def _parse_line(line: str, names: dict[int, str] | None) -> Shape:
    class_id, *numbers = map(float, line.split())
    if len(numbers) < 4 or len(numbers) % 2:
        raise ValueError(f"it has {len(numbers)} coordinates, expected x and y for three or more points")
    if not -0.5 <= min(numbers) <= max(numbers) <= 1.5 or math.isnan(sum(numbers)):
        raise ValueError("coordinates must be fractions of the image's size, from 0 to 1")
    if class_id < 0 or not class_id.is_integer():
        raise ValueError(f"the class id {class_id:g} is not a whole number from 0")
    if names and class_id not in names:
        raise ValueError(f"the class id {class_id:g} is not in the list of names, which ends at {max(names)}")
    name = names[int(class_id)] if names else format_class_id(int(class_id))
    if len(numbers) > 4:
        return Shape(name, np.array(numbers))
    x, y, width, height = numbers
    return Shape(name, Box(x - width / 2, y - height / 2, x + width / 2, y + height / 2))
