"""Test mIoU at equal training time, on a suite of data sets and against three peers: ``make bench-accuracy``.

Results are cached in docs/results/accuracy.json. Delete an entry there to measure it again.
"""

import argparse
import fnmatch
import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import gluonseg
from benchmarks.results import SEEDS, ScoreCache, write_table
from gluonseg.data import DataOptions, open_dataset
from gluonseg.data.catalog.named_datasets import get_data_root
from gluonseg.metrics import ConfusionMatrix
from gluonseg.options import format_arguments

# The peers are told each set's kind, which sets their scale and augmentation. gluonseg is not.
KINDS = {
    "camvid": "frames",
    "own/balloons": "photos",
    "own/potholes": "photos",
    "own/cdnet2014": "frames",
    "own/drive": "overhead",
    "own/sandstone": "overhead",
    "own/sandstone_scribbles": "overhead",
    "own/wildfire": "overhead",
}
DATA_OPTIONS = {"own/sandstone_scribbles": {"ignore": ("0",)}}
EXTRA_MINUTES = {"camvid": [10], "own/drive": [2], "own/sandstone": [2], "own/wildfire": [2]}
OUR_OPTIONS = {"gluonseg": {}, "realtime": {"model": "realtime"}}
METHODS = {
    "gluonseg": "gluonseg",
    "realtime": "`--model realtime`",
    "unet": "U-Net",
    "mobilenet": "MobileNetV3 FPN",
    "forest": "forest",
}
# Their test images were inspected while the recipe was developed, so the documentation omits their scores.
UNREPORTED_NAMES = {"own/wildfire"}


def list_minutes(name):
    return sorted([1, 3, *EXTRA_MINUTES.get(name, [])])


def format_run(name, method, minutes):
    """The forest has no time limit, so one run serves every duration."""
    return f"{Path(name).name} {method} {'any' if method == 'forest' else minutes}"


def measure_gluonseg(name, method, minutes, seed, output_directory):
    """Return the test mIoU. The time covers the whole command."""
    directory, data_options = get_data_root() / name, DATA_OPTIONS.get(name, {})
    options = {"dataset": directory, "max_minutes": minutes, "seed": seed, "runs_dir": output_directory}
    arguments = format_arguments(options | data_options | OUR_OPTIONS[method] | {"cuda": False})
    subprocess.run([sys.executable, "-m", "gluonseg", "train", *arguments], check=True)
    weights = next(output_directory.rglob("model_best.params"))
    return gluonseg.evaluate(weights, directory, "test", **data_options).scores.miou


def measure_peer(name, peer, minutes, seed, output_directory):
    """Return the test mIoU. The time covers training alone, and no image is held out."""
    options = DataOptions(val_fraction=0, **DATA_OPTIONS.get(name, {}))
    dataset, path = open_dataset(get_data_root() / name, options), output_directory / "arrays.npz"
    (images, labels), (test_images, test_labels) = (
        zip(*dataset.split(split), strict=True) for split in ("train", "test")
    )
    groups, classes = (
        {"images": images, "labels": labels, "test_images": test_images},
        dataset.label_map.classes,
    )
    arrays = {f"{key}{index}": array for key, group in groups.items() for index, array in enumerate(group)}
    np.savez(path, **arrays, class_count=len(classes), kind=KINDS[name])
    command = [sys.executable, "-m", "benchmarks.accuracy_peers", path, peer, str(minutes), str(seed)]
    subprocess.run(command, check=True)
    confusion = ConfusionMatrix(classes)
    for expected, predicted in zip(test_labels, np.load(path).values(), strict=True):
        confusion.update(expected, predicted)
    return confusion.scores().miou


def write_results(cache):
    rows = [
        [
            Path(name).name,
            minutes,
            *(cache.format_mean(format_run(name, method, minutes)) for method in METHODS),
        ]
        for name in KINDS
        if name not in UNREPORTED_NAMES
        for minutes in list_minutes(name)
    ]
    write_table("accuracy", ["data", "minutes", *METHODS.values()], [row for row in rows if any(row[2:-1])])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only",
        nargs="+",
        default=["*"],
        help="patterns of 'DATA METHOD MINUTES SEED', such as 'drive * 1 0'",
    )
    patterns, cache = parser.parse_args().only, ScoreCache("accuracy")
    for pattern, seed, name, method in itertools.product(patterns, SEEDS, KINDS, METHODS):
        for minutes in list_minutes(name):
            key = f"{format_run(name, method, minutes)} {seed}"
            if key not in cache.scores and fnmatch.fnmatch(key, pattern):
                measure = measure_gluonseg if method in OUR_OPTIONS else measure_peer
                with tempfile.TemporaryDirectory() as directory:
                    cache.add(key, measure(name, method, minutes, seed, Path(directory)))
    write_results(cache)


if __name__ == "__main__":
    main()
