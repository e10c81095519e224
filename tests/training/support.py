"""The smallest real run, in this process or in others."""

import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import psutil

from gluonseg.options import format_arguments
from gluonseg.training import Callback, Run
from gluonseg.training.recipes import resolve_config
from gluonseg.weights.checkpoint import read_checkpoint

TIMEOUT_SECONDS = 900  # for a busy machine
SMALL_RUN = {
    "model": "fcn",
    "backbone": "resnet18",
    "output_stride": 32,
    "pretrained_base": False,
    "crop_size": 64,
    "epochs": 2,
    "cuda": False,
}
NO_DROPOUT = {"model": "deconv", "optimizer": "sgd", "lr": 1e-4, "epochs": 5, "val_every": 5}


class AfterStep(Callback):
    def __init__(self, step, action):
        self._step, self._action = step, action

    def on_step_end(self, state):
        if state.step == self._step:
            self._action()


def get_run(options):
    return Run.from_config(resolve_config(options))


def read_weights(path):
    return read_checkpoint(path).params


def read_saved_step(run):
    return read_checkpoint(run.checkpoint).info["progress"]["step"]


def compute_distance(first_path, second_path, names=None):
    """Return the largest difference between two checkpoints' values, relative for those above 1."""
    first, second = read_weights(first_path), read_weights(second_path)
    return max(
        (np.abs(first[name] - second[name]) / np.abs(first[name]).clip(1)).max() for name in names or first
    )


def get_untimed_rows(run):
    return [{name: value for name, value in row.items() if name != "seconds"} for row in run.history]


def assert_same_run(run, reference):
    assert compute_distance(run.checkpoint, reference.checkpoint) == 0
    assert compute_distance(run.best, reference.best) == 0
    assert get_untimed_rows(run) == get_untimed_rows(reference)


@contextmanager
def start_command(command, options, python_arguments=()):
    arguments = [sys.executable, *python_arguments, "-m", "gluonseg", command, *format_arguments(options)]
    with psutil.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                process.kill()


def wait_for_exit(process):
    stderr = process.communicate(timeout=TIMEOUT_SECONDS)[1]
    assert "Traceback" not in stderr, stderr
    return process.returncode, stderr


def wait_until(condition, process):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        assert process.poll() is None or condition(), process.stderr.read()
        time.sleep(0.02)
