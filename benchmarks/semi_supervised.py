"""What ``--unlabeled`` adds to 92 labelled VOC train images: ``python -m benchmarks.semi_supervised``.

Results are cached in docs/results/semi_supervised.json. Delete an entry there to measure it again.
"""

import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import gluonseg
from benchmarks.results import SEEDS, ScoreCache, write_table
from gluonseg.data.catalog.named_datasets import get_data_root
from gluonseg.options import format_arguments

LABELED_COUNT, MINUTES = 92, 10
VARIANTS = {"labelled and unlabelled": True, "labelled alone": False}
LISTS = "ImageSets/Segmentation"


def write_split(source, directory):
    """Link VOC into ``directory`` with a random part of its train split, and return the others' path."""
    (root := directory / "voc" / "VOC2012").joinpath(LISTS).mkdir(parents=True)
    for name in ("JPEGImages", "SegmentationClass", f"{LISTS}/val.txt"):
        (root / name).symlink_to(source / name)
    ids = np.random.default_rng(0).permutation((source / LISTS / "train.txt").read_text().split())
    (root / LISTS / "train.txt").write_text("\n".join(ids[:LABELED_COUNT]))
    (unlabeled := directory / "unlabeled").mkdir()
    for name in ids[LABELED_COUNT:]:
        (unlabeled / f"{name}.jpg").symlink_to(source / "JPEGImages" / f"{name}.jpg")
    return unlabeled


def measure_miou(use_unlabeled, seed):
    with tempfile.TemporaryDirectory() as directory:
        unlabeled = write_split(get_data_root().resolve() / "voc" / "VOC2012", Path(directory))
        options = {"dataset": "pascal_voc", "data_root": directory, "runs_dir": directory, "cuda": False}
        options |= {"max_minutes": MINUTES, "seed": seed} | (
            {"unlabeled": unlabeled} if use_unlabeled else {}
        )
        subprocess.run([sys.executable, "-m", "gluonseg", "train", *format_arguments(options)], check=True)
        weights = next(Path(directory, "pascal_voc").rglob("model_best.params"))
        return gluonseg.evaluate(weights, "pascal_voc", only="2007_*").scores.miou


if __name__ == "__main__":
    cache = ScoreCache("semi_supervised")
    for seed, (name, use_unlabeled) in itertools.product(SEEDS, VARIANTS.items()):
        if (key := f"{name} {seed}") not in cache.scores:
            cache.add(key, measure_miou(use_unlabeled, seed))
    rows = [[name, cache.format_mean(name)] for name in VARIANTS]
    write_table("semi_supervised", ["images", "mIoU"], rows)
