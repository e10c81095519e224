"""Shared helpers of the model tests. Run as a script, it saves the logits of each of ``CASES``."""

import sys

import mxnet as mx
import numpy as np

from gluonseg.data import LabelMap
from gluonseg.data.transforms.band_statistics import BandStatistics
from gluonseg.data.transforms.preprocessing import Preprocessing
from gluonseg.model_zoo import Spec, build_model
from gluonseg.model_zoo.backbones.mit import MitConfig

TINY_MIT = MitConfig((8, 16), (1, 1), (1, 2), (2, 1), (7, 3), (4, 2), (2, 2))

# Every model, and a backbone of every family.
CASES = [
    ("fcn", "resnet18"),
    ("detail", "dinov2_small"),
    ("detail", "tiny"),
    ("realtime", "mobilenetv3_small"),
    ("realtime", "mobilenetv4_small"),
    ("fcn32s", "googlenet"),
    ("fcn16s", "resnet18"),
    ("fcn8s", "googlenet"),
    ("deconv", "resnet18"),
    ("deconv", "vgg16"),
    ("unet", "alexnet"),
    ("segnet", "resnet18"),
    ("segformer", "mit_b0"),
    ("psp", "resnet18"),
    ("deeplab", "resnet18"),
    ("deeplabplus", "resnet18"),
]


def create_random_model(model, backbone, classes="abc", seed=0, **options):
    mx.random.seed(seed)
    return build_model(Spec(model, backbone, LabelMap.of_classes(classes), **options), pretrained_base=False)


def create_tiny_model(classes="abc", seed=0, **options):
    return create_random_model("segformer", "mit_b0", classes, seed, mit=TINY_MIT, head_width=8, **options)


def create_case_model(case, **options):
    return create_random_model(*case, classes="ab", aux=case[0] == "fcn", **options)


def create_band_preprocessing(band_count, bands=(), names=None, **options):
    mean, std = 2000 + 50.0 * np.arange(band_count), 400 + 10.0 * np.arange(band_count)
    columns = (tuple(column.tolist()) for column in (mean, std, mean - 3 * std, mean + 4 * std))
    statistics = BandStatistics(names or ("",) * band_count, *columns, "uint16")
    return Preprocessing(**options).with_band_statistics(statistics, bands)


def create_input(*shape):
    return mx.nd.array(np.random.default_rng(0).normal(size=shape))


def compute_probe_logits(model):
    return model(create_input(1, model.spec.band_count, 45, 67))[0].asnumpy()


def assert_close(actual, expected, tolerance=1e-4):
    """``tolerance`` is relative to the largest expected magnitude, which must not be zero."""
    actual, expected = (x.asnumpy() if isinstance(x, mx.nd.NDArray) else x for x in (actual, expected))
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() < tolerance * np.abs(expected).max()


def count_parameters(block):
    return sum(np.prod(value.shape) for value in block.collect_params().values() if value.grad_req != "null")


if __name__ == "__main__":
    logits = {}
    for case in CASES:
        model = create_case_model(case)
        model.hybridize(False)
        logits["-".join(case)] = compute_probe_logits(model)
    np.savez(sys.argv[1], **logits)
