"""COCO panoptic: a PNG of segment ids for each image, and each segment's category in JSON."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gluonseg.data.formats.coco import Coco, normalize_id
from gluonseg.data.formats.common.base import ImageAnnotation, Shape
from gluonseg.data.formats.common.documents import Document
from gluonseg.data.formats.common.matching import ImageIndex
from gluonseg.data.formats.common.rasterization import decode_png, paint_segments


class CocoPanoptic(Coco):
    name = "COCO panoptic"
    background_name = None

    def accepts(self, document: Document) -> bool:
        annotations = document.json.get("annotations")
        return isinstance(annotations, list) and any(
            isinstance(item, dict) and "segments_info" in item for item in annotations[:1]
        )

    def parse(self, document: Document) -> Iterator[ImageAnnotation]:
        content = document.json
        segments = [segment for item in content["annotations"] for segment in item["segments_info"]]
        class_names = self.parse_categories(content, segments)
        id_maps = {
            item["file_name"]: self._find_id_map(document.path, item["file_name"])
            for item in content["annotations"]
        }
        self.auxiliary_files.update(id_maps.values())
        self.images.exclude(id_maps.values())
        for entry, items in self.group_by_image(content):
            for item in items:
                id_map = id_maps[item["file_name"]]
                shapes = [
                    Shape(class_names[normalize_id(segment["category_id"])], (id_map, int(segment["id"])))
                    for segment in item["segments_info"]
                ]
                matches = self.images.find(entry["file_name"], document.path)
                yield ImageAnnotation(
                    document.path,
                    entry["file_name"],
                    matches,
                    shapes,
                    (entry.get("height"), entry.get("width")),
                )

    def _find_id_map(self, annotation: Path, name: str) -> Path:
        """Return the PNG in the directory named after ``annotation``, or else the nearest of that name."""
        path = annotation.with_suffix("") / name
        matches = [] if path.is_file() and ".." not in path.parts else self._png_files.find(path, annotation)
        return matches[0] if len(matches) == 1 else annotation.with_suffix("") / name.replace("..", "")

    @cached_property
    def _png_files(self) -> ImageIndex:
        return ImageIndex(
            (path for path in self.files if path.suffix.lower() == ".png"), self.images.get_split
        )

    @staticmethod
    def draw(canvas: np.ndarray, shapes: Sequence[tuple[int, Any]]) -> None:
        path = shapes[0][1][0]
        pixels = np.asarray(decode_png(path.read_bytes(), path).convert("RGB"), np.int32)
        segment_ids = pixels[..., 0] | pixels[..., 1] << 8 | pixels[..., 2] << 16
        paint_segments(canvas, segment_ids, {segment_id: value for value, (_, segment_id) in shapes}, path)
