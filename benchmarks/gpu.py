"""Times gluonseg and torchvision on one GPU, each in its own process, and prints a Markdown table.

Usage: python -m benchmarks.gpu [train] [predict], with VOC under $GLUONSEG_DATA.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

BATCH_SIZE, CROP_SIZE, BASE_SIZE = 16, 480, 520
WARMUP_STEPS, TIMED_STEPS = 50, 150
FILE_COUNT = 1000
VOC = Path(os.environ.get("GLUONSEG_DATA", "~/.mxnet/datasets")).expanduser() / "voc" / "VOC2012"


def measure_latency(predict):
    """Return the median milliseconds from a uint8 image on the host to its labels on the host."""
    images = np.random.default_rng(0).integers(0, 256, (20, CROP_SIZE, CROP_SIZE, 3), np.uint8)
    durations = []
    for index in range(220):
        start_time = time.perf_counter()
        predict(images[index % len(images)])
        durations.append(time.perf_counter() - start_time)
    return 1000 * np.median(durations[20:])


def measure_our_training(*flags):
    """Return the images a second between two rows of a run's ``metrics.jsonl``."""
    image_count = len((VOC / "ImageSets/Segmentation/train.txt").read_text().split())
    epochs = (WARMUP_STEPS + TIMED_STEPS) * BATCH_SIZE // image_count + 1
    options = (
        "--dataset pascal_voc --model fcn --backbone resnet50 --aux --no-pretrained-base --no-val --epochs "
        f"{epochs} "
        f"--val-every {epochs} --batch-size {BATCH_SIZE} --crop-size {CROP_SIZE} --base-size {BASE_SIZE} "
        "--ngpus 1"
    )
    with tempfile.TemporaryDirectory() as runs_directory:
        command = [
            sys.executable,
            "-m",
            "gluonseg",
            "train",
            *options.split(),
            *flags,
            "--runs-dir",
            runs_directory,
        ]
        subprocess.run(command, check=True)
        rows = map(json.loads, next(Path(runs_directory).rglob("metrics.jsonl")).read_text().splitlines())
        seconds = {row["step"]: row["seconds"] for row in rows}
    return TIMED_STEPS * BATCH_SIZE / (seconds[WARMUP_STEPS + TIMED_STEPS] - seconds[WARMUP_STEPS])


def measure_our_prediction(input_directory):
    """Return the latency, and the seconds to write a PNG for each file. Both sides keep the files' sizes."""
    import gluonseg
    from gluonseg.inference import predict_files
    from gluonseg.model_zoo import get_fcn

    model = get_fcn("pascal_voc", "resnet50", pretrained_base=False)
    with tempfile.TemporaryDirectory() as directory:
        model.save_parameters(weights := Path(directory, "fcn.params"))
        segmenter = gluonseg.load(weights, device="gpu:0")
        latency = measure_latency(lambda image: segmenter.predict(image).labels)
        start_time = time.perf_counter()
        assert not predict_files(segmenter, [input_directory], Path(directory, "labels"))
        return latency, time.perf_counter() - start_time


def call_in_subprocess(module, function, *arguments):
    script = f"import json, sys, {module}; print(json.dumps({module}.{function}(*sys.argv[1:])))"
    output = subprocess.check_output([sys.executable, "-c", script, *map(str, arguments)], text=True)
    return json.loads(output.splitlines()[-1])


def compare_training():
    eager, compiled = measure_our_training("--no-compile"), measure_our_training("--compile")
    print(
        "| images a second | torchvision | gluonseg | ratio | with `--compile` | ratio |\n"
        + "| --- " * 6
        + "|"
    )
    for variant in ("float32", "bfloat16, channels last", "bfloat16, channels last, compiled"):
        peer = call_in_subprocess("benchmarks.gpu_peer", "measure_training", variant)
        cells = f"{peer:.0f} | {eager:.0f} | {eager / peer:.2f} | {compiled:.0f} | {compiled / peer:.2f}"
        print(f"| {variant} | {cells} |", flush=True)


def compare_prediction():
    with tempfile.TemporaryDirectory() as directory:
        photos = sorted((VOC / "JPEGImages").iterdir())
        for index in range(FILE_COUNT):
            shutil.copy(photos[index % len(photos)], Path(directory, f"{index:04}.jpg"))
        ours = call_in_subprocess("benchmarks.gpu", "measure_our_prediction", directory)
        peers = call_in_subprocess("benchmarks.gpu_peer", "measure_prediction", directory)
    print("| work | torchvision, float16 | gluonseg | ratio |\n" + "| --- " * 4 + "|")
    names = (f"one {CROP_SIZE}x{CROP_SIZE} image, ms", f"{FILE_COUNT:,} JPEG files to PNG files, s")
    for name, peer, own in zip(names, peers, ours, strict=True):
        print(f"| {name} | {peer:.2f} | {own:.2f} | {peer / own:.2f} |", flush=True)


if __name__ == "__main__":
    for task in sys.argv[1:] or ("train", "predict"):
        {"train": compare_training, "predict": compare_prediction}[task]()
