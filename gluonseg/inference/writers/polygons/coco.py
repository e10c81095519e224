"""One COCO instance file for a run, with an annotation for each region."""

import os
import tempfile
from pathlib import Path
from typing import Any

from gluonseg.inference.prediction import Prediction
from gluonseg.inference.writers.base import Scope
from gluonseg.inference.writers.polygons.base import LabelingToolWriter, encode_json, write_json
from gluonseg.inference.writers.polygons.outlines import merge_rings
from gluonseg.inference.writers.regions import list_object_classes, trace_objects


class CocoWriter(LabelingToolWriter):
    suffix = "annotations.json"
    scope = Scope.RUN

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._images: list[tuple[Path, int, int]] = []
        self._annotation_count = 0
        # Annotations wait on disk, so that memory does not grow with the number of images.
        self._annotations = tempfile.TemporaryFile("w+", dir=self.path.parent)  # noqa: SIM115
        # Category ids start from 1 in COCO. They equal the class ids if class 0 is the background.
        self._id_offset = int(0 in list_object_classes(self.label_map.classes))

    def write(self, prediction: Prediction) -> None:
        for class_id, pixel_count, rings in trace_objects(prediction):
            self._annotation_count += 1
            corner = rings[0].min(axis=0)
            annotation = {
                "id": self._annotation_count,
                "image_id": len(self._images) + 1,
                "category_id": class_id + self._id_offset,
                "area": pixel_count,
                "bbox": corner.tolist() + (rings[0].max(axis=0) - corner).tolist(),
                "iscrowd": 0,
                "segmentation": [merge_rings(rings).ravel().tolist()],
            }
            print(encode_json(annotation), file=self._annotations)
        self._images.append((self.get_image_path(prediction), *prediction.source.size))

    def close(self) -> None:
        root = os.path.commonpath([path.parent for path, _, _ in self._images] or [Path()])
        fields = {
            "info": {},
            "licenses": [],
            "images": [
                {
                    "id": index,
                    "file_name": path.relative_to(root).as_posix(),
                    "height": height,
                    "width": width,
                }
                for index, (path, height, width) in enumerate(self._images, 1)
            ],
            "categories": [
                {"id": class_id + self._id_offset, "name": name, "supercategory": ""}
                for class_id, name in list_object_classes(self.label_map.classes).items()
            ],
        }
        with self._annotations:
            self._annotations.seek(0)
            write_json(self.path, fields, "annotations", map(str.rstrip, self._annotations))
