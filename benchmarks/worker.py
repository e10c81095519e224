"""Times one library on one model in its own process: ``python -m benchmarks.worker LIBRARY PHASE MODEL``.

Each library returns a function of uint8 images and labels, so pre- and post-processing are timed too.
"""

import importlib
import json
import resource
import sys
import time
from contextlib import redirect_stdout

import numpy as np
from matplotlib.cbook import get_sample_data
from PIL import Image

CLASS_COUNT = 21
PHOTO_PATH = get_sample_data("grace_hopper.jpg", asfileobj=False)
ROUND_SECONDS = 0.4
MEAN, STD = np.float32([0.485, 0.456, 0.406]) * 255, np.float32([0.229, 0.224, 0.225]) * 255


def normalize_images(images):
    return np.ascontiguousarray(((images - MEAN) / STD).transpose(0, 3, 1, 2))


def main(library, phase, *arguments):
    """For each shape on standard input, print the first and fastest calls' seconds, and the peak GiB."""
    module = importlib.import_module(f"benchmarks.libraries.{library}")
    function = (module.create_train_step if phase == "train" else module.create_predictor)(*arguments)
    for line in sys.stdin:
        shape, rng, durations = json.loads(line), np.random.default_rng(0), []
        inputs = [np.stack([np.asarray(Image.open(PHOTO_PATH).resize(shape[:0:-1]))] * shape[0])]
        inputs += [rng.integers(0, CLASS_COUNT, shape, np.int16)] if phase == "train" else []
        while sum(durations) < ROUND_SECONDS:
            start_time = time.perf_counter()
            function(*inputs)
            durations.append(time.perf_counter() - start_time)
        peak_gib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(json.dumps([durations[0], min(durations), peak_gib]), file=sys.__stdout__, flush=True)


if __name__ == "__main__":
    with redirect_stdout(None):  # GluonCV's constructors print
        main(*sys.argv[1:])
