"""Trains every model on CamVid for the same time, with its default recipe: ``make bench-models``."""

import argparse
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gluonseg
from benchmarks.results import write_table
from gluonseg.data import open_dataset
from gluonseg.inference.evaluation.evaluator import evaluate_split
from gluonseg.metrics import percent
from gluonseg.model_zoo import MODELS, get_default_backbone


def measure_model(model, minutes, image_stride):
    # ResNet-50 is too slow to train in minutes on a CPU.
    backbone = get_default_backbone(model).replace("resnet50", "resnet18")
    with tempfile.TemporaryDirectory() as directory:
        arguments = (
            f"train --dataset camvid --model {model} --backbone {backbone} --max-minutes {minutes} --no-val"
        )
        command = [sys.executable, "-m", "gluonseg", *arguments.split(), "--runs-dir", directory]
        process = subprocess.run(command, capture_output=True, text=True)
        if is_from_scratch := "No pretrained weights" in process.stderr:
            process = subprocess.run([*command, "--no-pretrained-base"], capture_output=True, text=True)
        if process.returncode:
            sys.exit(process.stderr)
        segmenter = gluonseg.load(next(Path(directory).rglob("model_best.params")))
    test = open_dataset("camvid").split("test")
    test = test.subset(range(0, len(test), image_stride))
    segmenter.predict(test.paths[0])
    start_time = time.perf_counter()
    miou = evaluate_split(segmenter, test).scores.miou
    seconds = (time.perf_counter() - start_time) / len(test)
    parameter_count = sum(
        math.prod(parameter.shape) for parameter in segmenter.model.collect_params().values()
    )
    note = " (not pretrained: no download)" if is_from_scratch else ""
    print(model, percent(miou), flush=True)
    return [
        f"`{model}`",
        f"`{backbone}`{note}",
        f"{parameter_count / 1e6:.1f}",
        f"{seconds:.2f}",
        percent(miou),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--every", type=int, default=8, help="score every Nth test image")
    args = parser.parse_args()
    score_title = f"test mIoU after {args.minutes:g} min" + (
        f", on one image in {args.every}" if args.every > 1 else ""
    )
    rows = [measure_model(model, args.minutes, args.every) for model in MODELS]
    write_table("models", ["model", "backbone", "million parameters", "seconds an image", score_title], rows)
