"""YOLO segmentation labels and their ``data.yaml``. YOLO has no background class."""

from gluonseg.inference.prediction import Prediction
from gluonseg.inference.writers.base import Scope
from gluonseg.inference.writers.polygons.base import LabelingToolWriter
from gluonseg.inference.writers.polygons.outlines import merge_rings
from gluonseg.inference.writers.regions import list_object_classes, trace_objects


class YoloWriter(LabelingToolWriter):
    suffix = ".txt"

    def write(self, prediction: Prediction) -> None:
        yolo_ids = {class_id: index for index, class_id in enumerate(list_object_classes(prediction.classes))}
        with self.path.open("w", encoding="ascii", newline="\n") as file:
            for class_id, _, rings in trace_objects(prediction):
                coordinates = (merge_rings(rings) / prediction.labels.shape[::-1]).ravel().tolist()
                file.write(f"{yolo_ids[class_id]}{' %.6f' * len(coordinates) % tuple(coordinates)}\n")


class YoloDataWriter(LabelingToolWriter):
    suffix = "data.yaml"
    scope = Scope.RUN

    def write(self, prediction: Prediction) -> None:
        """The file does not depend on the predictions."""

    def close(self) -> None:
        import yaml

        names = dict(enumerate(list_object_classes(self.label_map.classes).values()))
        content = {"train": ".", "val": ".", "names": names}
        self.path.write_text(yaml.safe_dump(content, allow_unicode=True, sort_keys=False), "utf-8")
