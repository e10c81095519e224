"""A run's metrics and examples as TensorBoard events."""

import os
import time

import numpy as np
from PIL import Image

from gluonseg.data import LabelMap
from gluonseg.files import PathLike
from gluonseg.report.charts import MetricsRow
from gluonseg.report.examples import Examples
from gluonseg.report.rendering import encode_image
from gluonseg.viz.overlays import create_color_table

# These limits apply at every validation, and the event file only grows.
MAX_IMAGES_PER_TAG_GROUP = 8
MAX_PANEL_SIDE = 256


class TensorBoardWriter:
    """An event file in ``directory``. TensorBoard hides earlier files' events after ``start_step``."""

    def __init__(self, directory: PathLike, start_step: int = 0) -> None:
        from tensorboardX.event_file_writer import EventsWriter
        from tensorboardX.proto.event_pb2 import SessionLog

        # SummaryWriter's thread dies on a full disk, which blocks the caller forever.
        os.makedirs(directory, exist_ok=True)
        suffix = f".{time.time_ns()}"  # Otherwise a file from the same second would be replaced.
        self._writer = EventsWriter(os.path.join(directory, "events"), suffix)
        if start_step:
            self._write_event(start_step + 1, session_log=SessionLog(status=SessionLog.START))

    def write_scalars(self, row: MetricsRow) -> None:
        """Write a row of ``metrics.jsonl``. The key ``val_miou`` becomes the tag ``val/miou``."""
        values = [
            {"tag": key.replace("_", "/", 1), "simple_value": float(value)}
            for key, value in row.items()
            if key != "step" and isinstance(value, int | float | np.number)
        ]
        self._write_event(int(row["step"]), summary={"value": values})

    def write_examples(self, step: int, examples: Examples, label_map: LabelMap) -> None:
        """Write each example as a row of input, truth and prediction."""
        colors, values = create_color_table(label_map.palette), []
        for group, members in (("example", list(examples.group_by_example())), ("worst", examples.worst)):
            for number, example in enumerate(members[:MAX_IMAGES_PER_TAG_GROUP], 1):
                stride = -(-max(example.truth.shape) // MAX_PANEL_SIDE)
                window = np.s_[::stride, ::stride]
                row = np.hstack(
                    [example.image[window], colors[example.truth[window]], colors[example.prediction[window]]]
                )
                # tensorboardX's own encoder fails on an image that is one pixel high or wide.
                encoded = encode_image(Image.fromarray(row), "png")
                image = {"height": row.shape[0], "width": row.shape[1], "encoded_image_string": encoded}
                values.append({"tag": f"{group}/{number}", "image": {**image, "colorspace": 3}})
        self._write_event(step, summary={"value": values})

    def close(self) -> None:
        self._writer.close()

    def _write_event(self, step: int, **content: object) -> None:
        from tensorboardX.proto.event_pb2 import Event

        self._writer.write_event(Event(wall_time=time.time(), step=step, **content))
        self._writer.flush()
