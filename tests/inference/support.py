"""A model whose right answer is known, and data for it."""

import functools
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from gluonseg.backends.devices import CPU
from gluonseg.backends.mxnet.backend import MXNetBackend
from gluonseg.data import LabelMap
from gluonseg.data.transforms.band_statistics import BandStatistics
from gluonseg.data.transforms.preprocessing import Preprocessing
from gluonseg.inference import Segmenter
from gluonseg.model_zoo import Spec

CLASSES = ("red", "green", "blue")
UNIFORM = Preprocessing(mean=(0.5,) * 3, std=(0.25,) * 3)
FOUR_BANDS = Preprocessing(
    statistics=BandStatistics(("",) * 4, (500.0,) * 4, (250.0,) * 4, (0.0,) * 4, (2000.0,) * 4, "uint16")
)


@functools.cache
def create_spec(preprocessing=UNIFORM, classes=CLASSES):
    return Spec(
        "fcn", "resnet18", LabelMap.of_classes(classes), output_stride=16, preprocessing=preprocessing
    )


def create_segmenter(preprocessing=UNIFORM, classes=CLASSES, stride=1, info=None, backend=None, **resizing):
    """Return a Segmenter whose class is the brightest band, averaged over cells of ``stride`` pixels.

    Its ``input_sizes`` lists the size of each input to the network.
    """
    input_sizes = []

    def predict(images):
        _, _, height, width = images.shape
        input_sizes.append((height, width))
        cells = images[:, : len(classes)].reshape(1, -1, height // stride, stride, width // stride, stride)
        return [cells.mean(axis=(3, 5))]

    model = SimpleNamespace(spec=create_spec(replace(preprocessing, **resizing), classes), info=info or {})
    segmenter = Segmenter(model, predict, backend or MXNetBackend([CPU]))
    segmenter.input_sizes = input_sizes
    return segmenter


def draw_blocks(height=48, width=64, seed=0, side=8):
    """Return an RGB image of blocks, and the index of the brightest band at each pixel."""
    rng = np.random.default_rng(seed)
    blocks = rng.integers(0, 3, (-(-height // side), -(-width // side)), np.uint8)
    labels = blocks.repeat(side, 0).repeat(side, 1)[:height, :width]
    return np.eye(3, dtype=np.uint8)[labels] * 200 + rng.integers(1, 20, (height, width, 3), np.uint8), labels
