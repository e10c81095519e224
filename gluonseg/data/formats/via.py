"""VGG Image Annotator (VIA) 1 and 2: JSON and CSV exports, and project files."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import numpy as np

from gluonseg.data.formats.common.attributes import assign_class_names
from gluonseg.data.formats.common.base import AnnotationFormat, ImageAnnotation, Shape
from gluonseg.data.formats.common.documents import Document
from gluonseg.data.formats.common.rasterization import fill_rings, parse_points
from gluonseg.data.naming import group_by

_COLUMNS = {"shape": "regionshapeattributes", "attributes": "regionattributes", "filename": "filename"}


class Via(AnnotationFormat):
    name = "VIA"
    suffixes = (".json", ".csv")
    lists_all_images = True

    def accepts(self, document: Document) -> bool:
        if document.path.suffix.lower() == ".csv":
            return document.find_header(_COLUMNS["shape"]) is not None
        return any(
            isinstance(entry, dict) and "regions" in entry and "filename" in entry
            for entry in _get_entries(document)
        )

    def parse(self, document: Document) -> Iterator[ImageAnnotation]:
        if document.path.suffix.lower() == ".csv":
            rows = group_by(document.read_table(_COLUMNS, _parse_row), lambda row: row["filename"])
            entries = [{"filename": name, "regions": regions} for name, regions in rows.items()]
        else:
            entries = _get_entries(document)
        for entry in entries:
            regions = entry["regions"].values() if isinstance(entry["regions"], dict) else entry["regions"]
            shapes = [
                Shape("", (dict(region.get("region_attributes") or {}), region["shape_attributes"]))
                for region in regions
                if region and region["shape_attributes"]
            ]
            yield ImageAnnotation(
                document.path, entry["filename"], self.images.find(entry["filename"], document.path), shapes
            )

    def finalize(self, annotations: list[ImageAnnotation]) -> list[ImageAnnotation]:
        return assign_class_names(annotations, are_user_defined=True)

    @staticmethod
    def draw(canvas: np.ndarray, shapes: Sequence[tuple[int, Any]]) -> None:
        for value, shape in shapes:
            name = shape["name"]
            if name in ("polygon", "polyline"):  # VIA 2 saves a polygon that was not closed as a polyline.
                points = parse_points(
                    list(zip(shape["all_points_x"], shape["all_points_y"], strict=True)), canvas.shape
                )
                if len(points):
                    cv2.fillPoly(canvas, [points.round().astype(np.int32)], value)
            elif name == "rect":
                origin, extent = parse_points(
                    [shape[key] for key in ("x", "y", "width", "height")], canvas.shape
                )
                fill_rings(canvas, [origin + extent * np.array([[0, 0], [1, 0], [1, 1], [0, 1]])], value)
            elif name in ("circle", "ellipse", "point"):
                radii = (
                    [shape["rx"], shape["ry"]]
                    if name == "ellipse"
                    else [shape["r"] if name == "circle" else 0] * 2
                )
                center, axes = (
                    parse_points([shape["cx"], shape["cy"], *radii], canvas.shape)
                    .round()
                    .astype(int)
                    .tolist()
                )
                cv2.ellipse(
                    canvas, center, axes, math.degrees(shape.get("theta", 0)), 0, 360, value, cv2.FILLED
                )
            else:
                raise ValueError(f"the shape name {name!r} is unknown")


def _get_entries(document: Document) -> list[Any]:
    entries = document.json.get("_via_img_metadata", document.json)
    return list(entries.values())


def _parse_row(cells: dict[str, str]) -> dict[str, Any]:
    return {
        "filename": cells["filename"],
        "shape_attributes": json.loads(cells["shape"] or "{}"),
        "region_attributes": json.loads(cells.get("attributes") or "{}"),
    }
