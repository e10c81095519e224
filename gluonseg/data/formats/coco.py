"""COCO instance JSON: polygons and run lengths, rasterised as pycocotools does."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gluonseg.data.formats.common.base import AnnotationFormat, Box, ImageAnnotation, Shape
from gluonseg.data.formats.common.classes import parse_class_name
from gluonseg.data.formats.common.documents import Document
from gluonseg.data.formats.common.rasterization import Size, decode_runs, parse_points, paste_patch
from gluonseg.data.naming import group_by
from gluonseg.data.readers.images import read_image_size


def normalize_id(written_id: Any) -> str:
    """Return the same key for 5, 5.0 and "5"."""
    return str(written_id).removesuffix(".0")


class Coco(AnnotationFormat):
    name = "COCO JSON"
    suffixes = (".json",)
    lists_all_images = True

    def accepts(self, document: Document) -> bool:
        keys = document.json.keys()
        return "annotations" in keys and not keys.isdisjoint({"images", "categories"})

    def parse(self, document: Document) -> Iterator[ImageAnnotation]:
        content = document.json
        class_names = self.parse_categories(content, content["annotations"])
        for entry, objects in self.group_by_image(content):
            matches = self.images.find(entry["file_name"], document.path)
            size = entry.get("height"), entry.get("width")
            shapes = [
                Shape(
                    class_names[normalize_id(item["category_id"])],
                    item.get("segmentation") or _parse_box(item, size, matches),
                )
                for item in objects
            ]
            yield ImageAnnotation(document.path, entry["file_name"], matches, shapes, size)

    def parse_categories(self, content: dict[str, Any], objects: Sequence[Any]) -> dict[str, str]:
        """Declare the classes in ``content``, and return the name for each category id."""
        used_ids = {normalize_id(item["category_id"]) for item in objects}
        parent_names = {category.get("supercategory") for category in content["categories"]}
        class_names = {}
        for category in content["categories"]:
            category_id, name = normalize_id(category["id"]), parse_class_name(category["name"])
            if category_id in class_names:
                raise ValueError(f"two categories have the id {category_id}")
            class_names[category_id] = name
            # Roboflow lists the project itself as category 0.
            is_project = (
                category_id == "0" and category.get("supercategory") == "none" and name in parent_names
            )
            if category_id in used_ids or not is_project:
                self.class_ranks.setdefault(
                    name, int(category_id) if category_id.lstrip("-").isdecimal() else math.inf
                )
        if unknown_ids := used_ids - class_names.keys():
            raise ValueError(f"annotations use the category id {min(unknown_ids)}, which it does not list")
        return class_names

    @staticmethod
    def group_by_image(content: dict[str, Any]) -> list[tuple[Any, list[Any]]]:
        """Return each entry of ``images`` with its entries of ``annotations``."""
        annotations = group_by(content["annotations"], lambda item: normalize_id(item["image_id"]))
        entries = {normalize_id(entry["id"]): entry for entry in content["images"]}
        if len(entries) < len(content["images"]):
            raise ValueError("two images have the same id")
        if unknown_ids := annotations.keys() - entries.keys():
            raise ValueError(f"annotations use the image id {min(unknown_ids)}, which it does not list")
        return [(entry, annotations.get(image_id, [])) for image_id, entry in entries.items()]

    @staticmethod
    def draw(canvas: np.ndarray, shapes: Sequence[tuple[int, Any]]) -> None:
        for value, segmentation in shapes:
            draw_segmentation(canvas, segmentation, value)


def draw_segmentation(canvas: np.ndarray, segmentation: Any, value: int) -> None:
    runs, height = _get_runs(segmentation, canvas.shape), len(canvas)
    if sum(runs) != canvas.size or min(runs) < 0:
        raise ValueError("run lengths do not add up to the image's size")
    # Runs alternate between outside and inside. Only the columns that the object spans are expanded.
    left, top = divmod(runs[0], height)
    span = [top, *runs[1 : len(runs) // 2 * 2]]
    width = -(-sum(span) // height)
    span.append(width * height - sum(span))
    paste_patch(canvas, decode_runs(span, (height, width)).reshape(width, height).T, left, 0, value)


def _parse_box(item: dict[str, Any], size: tuple[Any, Any], matches: Sequence[Path]) -> Box:
    if not item.get("bbox"):
        raise ValueError(f"the annotation with id {item.get('id')} has neither a segmentation nor a bbox")
    left, top, box_width, box_height = map(float, item["bbox"])
    height, width = map(float, size if all(size) else read_image_size(matches[0]) if matches else (1, 1))
    return Box(left / width, top / height, (left + box_width) / width, (top + box_height) / height)


def _get_runs(segmentation: Any, size: Size) -> list[int]:
    """Return the column-major run lengths of polygons, or of either kind of run-length encoding."""
    from pycocotools import mask

    if isinstance(segmentation, list):
        outlines = segmentation if isinstance(segmentation[0], list) else [segmentation]
        polygons = [parse_points(outline, size).ravel().tolist() for outline in outlines]
        # Fewer than three points enclose nothing, and pycocotools would read two as a box.
        if not (polygons := [polygon for polygon in polygons if len(polygon) >= 6]):
            return [size[0] * size[1]]
        return _decompress_runs(mask.merge(mask.frPyObjects(polygons, *size))["counts"].decode())
    if tuple(map(int, segmentation["size"])) != size:
        raise ValueError(f"run lengths have the size {segmentation['size']}, expected {list(size)}")
    counts = segmentation["counts"]
    return _decompress_runs(counts) if isinstance(counts, str) else [int(count) for count in counts]


def _decompress_runs(text: str) -> list[int]:
    """Decode COCO's compressed run lengths. pycocotools does not validate the string."""
    runs: list[int] = []
    number = shift = 0
    for character in text:
        code = ord(character) - 48
        if not 0 <= code < 64 or shift > 35:
            raise ValueError("compressed run lengths are corrupt")
        number, shift = number | (code & 31) << shift, shift + 5
        if not code & 32:  # This is the last group of five bits, and its top bit is the sign.
            number -= bool(code & 16) << shift
            runs.append(number + (runs[-2] if len(runs) > 2 else 0))
            number = shift = 0
    return runs
