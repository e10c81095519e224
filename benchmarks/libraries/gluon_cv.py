"""GluonCV, with the thread count of its environment. Its own scripts do not hybridise."""

import importlib
import os
import sys
from functools import cache

import mxnet as mx
import numpy as np

from benchmarks.worker import CLASS_COUNT, normalize_images

sys.modules["torch"] = None  # GluonCV's import fails beside a current PyTorch
gluoncv = importlib.import_module("gluoncv")


@cache
def build_model(name, aux, size):
    """Its models have a fixed output size."""
    model_class = {"fcn": gluoncv.model_zoo.FCN, "psp": gluoncv.model_zoo.PSPNet}[name.partition("_")[0]]
    model = model_class(
        CLASS_COUNT, "resnet50", aux=aux, pretrained_base=False, height=size[0], width=size[1]
    )
    model.initialize()
    model.hybridize("HYBRIDIZE" in os.environ)
    return model


def pad_input(name, array):
    """Its PSPNet requires sides that are multiples of 8. Padding leaves the feature maps' sizes unchanged."""
    if not name.startswith("psp"):
        return array
    return np.pad(
        array, [(0, -length % 8 if axis in (1, 2) else 0) for axis, length in enumerate(array.shape)]
    )


def create_predictor(name):
    def predict_labels(images):
        images = pad_input(name, images)
        model = build_model(name, False, images.shape[1:3])
        return model(mx.nd.array(normalize_images(images)))[0].argmax(1).asnumpy()

    return predict_labels


def create_train_step(name):
    criterion = gluoncv.loss.MixSoftmaxCrossEntropyLoss(aux=True)

    @cache
    def create_trainer(model):
        return mx.gluon.Trainer(
            model.collect_params(), "sgd", {"learning_rate": 1e-9, "momentum": 0.9, "wd": 1e-4}
        )

    def run_step(images, labels):
        images, labels = pad_input(name, images), pad_input(name, labels)
        model = build_model(name, True, images.shape[1:3])
        with mx.autograd.record():
            loss = criterion(*model(mx.nd.array(normalize_images(images))), mx.nd.array(labels))
        loss.backward()
        create_trainer(model).step(len(images))
        mx.nd.waitall()

    return run_step
