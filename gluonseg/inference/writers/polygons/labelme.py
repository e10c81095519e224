"""LabelMe JSON. Its polygons have no holes, so whatever fills a hole is a later polygon on top."""

import os
from collections.abc import Iterator

import numpy as np

from gluonseg.data.formats.common.rasterization import compute_area
from gluonseg.data.formats.labelme import CLASS_ORDER_KEY
from gluonseg.inference.prediction import Prediction
from gluonseg.inference.writers.polygons.base import LabelingToolWriter, encode_json, write_json
from gluonseg.inference.writers.polygons.outlines import inset_ring
from gluonseg.inference.writers.regions import encode_class_runs, find_background_id, list_object_classes

_FORMAT_VERSION = "5.0.0"


class LabelMeWriter(LabelingToolWriter):
    suffix = ".json"

    def write(self, prediction: Prediction) -> None:
        height, width = prediction.labels.shape
        fields = {
            "version": _FORMAT_VERSION,
            "flags": {},
            "imagePath": os.path.relpath(self.get_image_path(prediction), self.destination.parent),
            "imageData": None,
            "imageHeight": height,
            "imageWidth": width,
            CLASS_ORDER_KEY: list(list_object_classes(prediction.classes).values()),
        }
        exteriors = sorted(_trace_exteriors(prediction), key=lambda pair: -compute_area(pair[1]))
        shapes = (
            {
                "label": label,
                "points": inset_ring(ring).tolist(),
                "group_id": None,
                "shape_type": "polygon",
                "flags": {},
            }
            for label, ring in exteriors
        )
        write_json(self.path, fields, "shapes", map(encode_json, shapes))


def _trace_exteriors(prediction: Prediction) -> Iterator[tuple[str, np.ndarray]]:
    for runs in encode_class_runs(prediction):
        label = "__ignore__" if runs.class_id == prediction.nodata else prediction.classes[runs.class_id]
        is_background = runs.class_id == find_background_id(prediction.classes)
        for region in runs.trace_regions():
            exterior = region.rings[0]
            # Background that touches the border is in no hole, so it needs no polygon.
            if not is_background or ((exterior > 0) & (exterior < prediction.labels.shape[::-1])).all():
                yield "_background_" if is_background else label, exterior
