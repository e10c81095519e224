"""LabelMe JSON: one file for each image, rasterised as LabelMe does."""

import base64
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from gluonseg.data.formats.common.base import AnnotationFormat, ImageAnnotation, Shape
from gluonseg.data.formats.common.classes import parse_class_name
from gluonseg.data.formats.common.documents import Document
from gluonseg.data.formats.common.rasterization import decode_png, parse_points
from gluonseg.data.readers.paths import is_image

CLASS_ORDER_KEY = "gluonseg_classes"
"""A field of the files that ``predict`` writes. LabelMe keeps unknown fields when it saves."""
_LINE_WIDTH, _POINT_RADIUS = 10, 5


class LabelMe(AnnotationFormat):
    name = "LabelMe JSON"
    suffixes = (".json",)
    is_per_image = True

    def accepts(self, document: Document) -> bool:
        return "shapes" in document.json or "imagePath" in document.json

    def parse(self, document: Document) -> list[ImageAnnotation]:
        path, content = document.path, document.json
        if not isinstance(content["shapes"], list):
            raise ValueError("the field 'shapes' is not a list")
        shapes = [
            Shape(
                parse_class_name(shape["label"]),
                (shape.get("shape_type") or "polygon", shape["points"], shape.get("mask")),
            )
            for shape in content["shapes"]
        ]
        self.declare_classes(map(parse_class_name, content.get(CLASS_ORDER_KEY, ())))
        image_name = content.get("imagePath") or path.stem
        matches = self._find_image(path, image_name)
        if content.get("imageData") and len(matches) != 1:
            matches = [path]  # The readers open the embedded image.
        size = content.get("imageHeight"), content.get("imageWidth")
        return [ImageAnnotation(path, image_name, matches, shapes, size)]

    def _find_image(self, path: Path, image_name: str) -> list[Path]:
        counterparts = self.images.find_counterpart(path)
        # Renaming an image together with its annotation leaves imagePath stale, so a sibling comes first.
        if len(counterparts) == 1 and counterparts[0].parent == path.parent:
            return counterparts
        if matches := self.images.find_counterpart(path, image_name) or counterparts:
            return matches
        outside = Path(os.path.normpath(path.parent / image_name.replace("\\", "/")))
        return [outside] if is_image(outside) and outside.is_file() else []

    @staticmethod
    def draw(canvas: np.ndarray, shapes: Sequence[tuple[int, Any]]) -> None:
        image = Image.fromarray(canvas.astype(np.int32))
        draw = ImageDraw.Draw(image)
        for value, (shape_type, coordinates, encoded_mask) in shapes:
            points = [(x, y) for x, y in parse_points(coordinates, canvas.shape).tolist()]
            if shape_type in ("polygon", "oriented_rectangle"):
                draw.polygon(points, fill=value)
            elif shape_type == "rectangle":
                draw.rectangle([*np.min(points, axis=0), *np.max(points, axis=0)], fill=value)
            elif shape_type in ("circle", "point"):
                (x, y), radius = points[0], math.dist(*points) if shape_type == "circle" else _POINT_RADIUS
                draw.ellipse([x - radius, y - radius, x + radius, y + radius], fill=value)
            elif shape_type in ("line", "linestrip"):
                draw.line(points, fill=value, width=_LINE_WIDTH, joint="curve")
            elif shape_type == "mask":
                patch = np.array(decode_png(base64.b64decode(encoded_mask)).convert("L")) > 0
                image.paste(value, (round(points[0][0]), round(points[0][1])), Image.fromarray(patch))
            else:
                raise ValueError(f"the shape_type {shape_type!r} is unknown")
        canvas[:] = image
