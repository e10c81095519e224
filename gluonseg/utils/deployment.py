"""The ``--benchmark`` and ``--calibration`` jobs of GluonCV's ``test.py``."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from gluonseg.data import DataOptions, open_dataset
from gluonseg.errors import UserError
from gluonseg.inference.int8 import quantize_segmenter
from gluonseg.inference.loading import LoadOptions, load, load_segmenter
from gluonseg.model_zoo import save_model


def measure_throughput(weights: str, side: int, image_count: int, int8: bool, device: str | None) -> float:
    """Return the images per second from random RGB pixels to labels, after one warm-up call."""
    image = np.random.default_rng(0).integers(0, 256, (side, side, 3), np.uint8)
    segmenter = load_segmenter(weights, LoadOptions(int8, device=device), lambda _: [image])
    end_times = []
    for _ in range(1 + image_count):
        segmenter.predict(image, scale=1).labels  # noqa: B018  (the attribute may be computed lazily)
        end_times.append(time.perf_counter())
    return image_count / (end_times[-1] - end_times[0])


def write_calibrated_checkpoint(
    weights: str, dataset_name: str, data_root: str | None, image_count: int, path: Path
) -> None:
    """Calibrate int8 on evenly spaced images of the train split, or else of the val split."""
    if path.exists():
        raise UserError(f"{path} exists. Move or delete it to calibrate again.")
    segmenter = load(weights, device="cpu")
    model = segmenter.model
    options = DataOptions(data_root=data_root, bands=model.spec.preprocessing.bands)
    dataset = open_dataset(dataset_name, options, model.spec.label_map)
    split = dataset.splits.get("train") or dataset.split("val")
    split = replace(split, preprocessing=model.spec.preprocessing)
    indices = np.unique(np.linspace(0, len(split) - 1, image_count, dtype=int)).tolist()
    quantize_segmenter(segmenter, map(split.read_image, indices))
    path.parent.mkdir(parents=True, exist_ok=True)
    save_model(model, path, model.info)
