"""Executors on either backend. ``GLUONSEG_TEST_DEVICE=gpu:0`` runs the PyTorch side on a GPU."""

import os

import mxnet as mx
import numpy as np

from gluonseg.backends import select_backend
from gluonseg.backends.process_group import ProcessGroup
from gluonseg.data import LabelMap
from gluonseg.model_zoo import Spec, build_model
from gluonseg.training import TrainConfig
from gluonseg.training.learner import create_executor
from gluonseg.training.step import Batch, TrainStep

TORCH_DEVICE = os.environ.get("GLUONSEG_TEST_DEVICE", "cpu")
CLASS_WEIGHTS = [1, 2, 3]


def create_torch_backend():
    import torch

    torch.backends.cudnn.allow_tf32 = False
    return select_backend("torch", TORCH_DEVICE)


def create_model(name="deconv", backbone="resnet18", **spec):
    mx.random.seed(0)
    return build_model(Spec(name, backbone, LabelMap.of_classes(["a", "b", "c"]), **spec), False)


def create_samples(count=5, side=64):
    """Return images, and labels of which the first image has none and the second few."""
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 3, (count, side, side), np.int16)
    labels[0], labels[1, 9:] = -1, -1
    return rng.integers(0, 256, (count, side, side, 3), np.uint8), labels


def compute_relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / (np.linalg.norm(expected) or 1)


def flatten(arrays):
    return np.concatenate([np.ravel(arrays[name]) for name in sorted(arrays)])


class StepRunner:
    """Runs training steps on given samples."""

    def __init__(self, backend, model=None, **options):
        self.model = model or create_model()
        config = TrainConfig(**{"crop_size": 64, "batch_size": 5, "dice": 0.5, "dtype": "float32"} | options)
        group = ProcessGroup()
        self.objective, self.executor = create_executor(self.model, config, CLASS_WEIGHTS, 1, backend, group)
        preprocessing = self.model.spec.preprocessing
        self._step = TrainStep(None, preprocessing, self.objective, self.executor, backend, group, config)
        self._backend = backend

    def run(self, images, labels, learning_rate=0.01, step=0):
        """Return the loss and the confusion counts."""
        batch = Batch(images, [], *self.objective.select_labels(labels, step))
        loss, confusion = map(self._backend.to_numpy, self._step.run(batch, learning_rate, step))
        return loss.item(), confusion

    def compute_gradients(self, images, labels, step=0):
        """Return the loss and the gradients, which Adam's first moment holds after one step at rate 0."""
        self.executor.load_state_dict({name: 0 * value for name, value in self.executor.state_dict().items()})
        loss, _ = self.run(images, labels, 0, step)
        state = self.executor.state_dict()
        return loss, {
            name.removesuffix(".mean"): 10 * state[name] for name in state if name.endswith(".mean")
        }

    def get_weights(self):
        self.executor.export_parameters()
        return {name: each.list_data()[0].asnumpy() for name, each in self.model.named_parameters().items()}
