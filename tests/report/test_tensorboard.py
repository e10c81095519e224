import io

import numpy as np
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from gluonseg.report import TensorBoardWriter


def read_scalars(directory, tag):
    return [(event.step, event.value) for event in EventAccumulator(str(directory)).Reload().Scalars(tag)]


def test_tensorboard_reads_scalars_and_images(create_results, tmp_path):
    results, writer = create_results(2), TensorBoardWriter(tmp_path)
    writer.write_scalars({"step": 5, "epoch": 0, "train_loss": 1.5, "val_miou": None})
    writer.write_scalars({"step": 9, "epoch": 1, "train_loss": 0.5, "val_pixel_accuracy": np.float32(0.25)})
    writer.write_examples(9, results["examples"], results["label_map"])
    writer.close()
    assert read_scalars(tmp_path, "train/loss") == [(5, 1.5), (9, 0.5)]
    assert read_scalars(tmp_path, "val/pixel_accuracy") == [(9, 0.25)]
    (event,) = EventAccumulator(str(tmp_path)).Reload().Images("worst/1")
    row = Image.open(io.BytesIO(event.encoded_image_string))
    assert (event.step, row.size) == (9, (120, 30))
    assert [row.getpixel((x, 0)) for x in (0, 40, 80)] == [(128, 128, 128), *results["label_map"].palette]


def test_a_resumed_run_replaces_only_the_steps_after_its_checkpoint(tmp_path):
    for start, steps, loss in ((0, [1, 2, 3, 4], 1), (2, [3], 2)):
        writer = TensorBoardWriter(tmp_path, start)
        for step in steps:
            writer.write_scalars({"step": step, "train_loss": loss})
        writer.close()
    assert read_scalars(tmp_path, "train/loss") == [(1, 1), (2, 1), (3, 2)]
