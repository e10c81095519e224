"""What the polygon writers share."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from gluonseg.data import LabelMap
from gluonseg.errors import UserError
from gluonseg.inference.prediction import Prediction, SourceInfo
from gluonseg.inference.writers.base import Writer

encode_json = json.JSONEncoder(separators=(",", ":")).encode


class LabelingToolWriter(Writer):
    """A format in which each annotation refers to the file of one still image."""

    @classmethod
    def check_source(cls, source: SourceInfo, label_map: LabelMap) -> None:
        if source.frame_count > 1:
            raise UserError(
                f"{source.path} has {source.frame_count} frames, and COCO, LabelMe and YOLO annotations "
                "refer to image files. Save the frames as images and predict on those."
            )

    def get_image_path(self, prediction: Prediction) -> Path:
        """Return the absolute path of the input. For an array, it is a PNG named after the output."""
        return Path(os.path.abspath(prediction.source.path or self.destination.with_suffix(".png")))


def write_json(path: Path, fields: Mapping[str, Any], list_key: str, encoded_items: Iterable[str]) -> None:
    """Write an object of ``fields`` and one list, which is streamed with an item on each line."""
    with path.open("w", encoding="ascii", newline="\n") as file:
        file.write(encode_json({**fields, list_key: []}).removesuffix("]}"))
        file.writelines(f"{',' * bool(index)}\n{item}" for index, item in enumerate(encoded_items))
        file.write("\n]}\n")
