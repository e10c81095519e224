"""Supervisely JSON: one file for each image, and the class order in the project's ``meta.json``."""

import base64
import zlib
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from gluonseg.data.formats.common.base import AnnotationFormat, ImageAnnotation, Shape
from gluonseg.data.formats.common.classes import parse_class_name
from gluonseg.data.formats.common.documents import Document
from gluonseg.data.formats.common.rasterization import decode_png, parse_points, paste_patch

_MAX_BITMAP_BYTES = 1 << 28


class Supervisely(AnnotationFormat):
    name = "Supervisely JSON"
    suffixes = (".json",)
    is_per_image = True

    def accepts(self, document: Document) -> bool:
        content = document.json
        if document.path.name == "meta.json":
            return "classes" in content and (
                "tags" in content or "projectType" in content or "title" in str(content["classes"])
            )
        objects = content.get("objects")
        return (
            "size" in content
            and isinstance(objects, list)
            and (not objects or any(isinstance(item, dict) and "classTitle" in item for item in objects))
        )

    def parse(self, document: Document) -> list[ImageAnnotation]:
        path, content = document.path, document.json
        if path.name == "meta.json":
            self.declare_classes(parse_class_name(item["title"]) for item in content["classes"])
            return []
        shapes = [
            Shape(
                parse_class_name(item["classTitle"]),
                (_get_geometry_type(item), item.get("bitmap") or item.get("points")),
            )
            for item in content["objects"]
        ]
        size = content["size"]["height"], content["size"]["width"]
        return [ImageAnnotation(path, path.stem, self.images.find_counterpart(path), shapes, size)]

    @staticmethod
    def draw(canvas: np.ndarray, shapes: Sequence[tuple[int, Any]]) -> None:
        for value, (geometry_type, geometry) in shapes:
            if geometry_type in ("bitmap", "alpha_mask"):
                left, top = map(int, geometry["origin"])
                paste_patch(
                    canvas, _decode_bitmap(geometry["data"], geometry_type == "alpha_mask"), left, top, value
                )
                continue
            if geometry_type not in ("polygon", "rectangle", "line", "point"):
                raise ValueError(f"the geometryType {geometry_type!r} is not supported")
            exterior, *holes = (
                parse_points(ring, canvas.shape).round().astype(np.int32)
                for ring in [geometry["exterior"], *(geometry.get("interior") or ())]
            )
            (left, top), (right, bottom) = exterior.min(axis=0).tolist(), exterior.max(axis=0).tolist()
            if geometry_type == "polygon":
                patch = np.zeros((bottom + 1 - top, right + 1 - left), np.uint8)
                cv2.fillPoly(patch, [exterior], 1, offset=(-left, -top))
                for hole in filter(len, holes):
                    cv2.fillPoly(patch, [hole], 0, offset=(-left, -top))
                paste_patch(canvas, patch.view(bool), left, top, value)
            elif geometry_type == "line":
                cv2.polylines(canvas, [exterior], False, value)
            else:
                cv2.rectangle(canvas, (left, top), (right, bottom), value, cv2.FILLED)


def _get_geometry_type(item: dict[str, Any]) -> str:
    """Return the object's ``geometryType``. Early exports omit it."""
    if "geometryType" in item:
        return item["geometryType"]
    if item.get("bitmap"):
        return "bitmap"
    return {1: "point", 2: "rectangle"}.get(len(item["points"]["exterior"]), "polygon")


def _decode_bitmap(text: str, is_soft: bool) -> np.ndarray:
    data = base64.b64decode(text)
    if not data.startswith(b"\x89PNG"):
        data = zlib.decompressobj().decompress(data, _MAX_BITMAP_BYTES)
    image = decode_png(data)
    levels = (
        np.asarray(image.convert("RGBA"))[..., 3]
        if image.has_transparency_data
        else np.asarray(image.convert("L"))
    )
    return levels > (127 if is_soft else 0)
