"""gluonseg on MXNet, through Segmenter and the training loop's own step.

As a script, ``NAME PRECISION HEIGHT WIDTH PATH`` exports a model.
"""

import sys
from functools import cache

import mxnet as mx

from benchmarks.worker import PHOTO_PATH
from gluonseg.backends import select_backend
from gluonseg.backends.process_group import ProcessGroup
from gluonseg.inference import Segmenter
from gluonseg.inference.export import export_onnx
from gluonseg.inference.int8 import quantize_segmenter, read_calibration_images
from gluonseg.model_zoo import get_model
from gluonseg.model_zoo.tracing import trace_prediction
from gluonseg.training import TrainConfig
from gluonseg.training.learner import create_executor
from gluonseg.training.step import Batch, TrainStep

BACKEND = select_backend("mxnet", "cpu")


def create_model(name):
    """A bundled model has its trained weights, which int8 needs. The others have random ones."""
    is_bundled = name in ("fcn_resnet50", "detail_dinov2_small", "realtime_mobilenetv4_small")
    return get_model(f"{name}_voc", pretrained=is_bundled, aux=False, pretrained_base=False)


def create_predictor(name, *approximations):
    model = create_model(name)
    segmenter = Segmenter(model, backend=BACKEND)
    if "int8" in approximations:
        graph = trace_prediction(model, merge_tokens="merge_tokens" in approximations)
        segmenter = quantize_segmenter(segmenter, read_calibration_images(segmenter, [PHOTO_PATH]), graph)
    return lambda images: segmenter.predict(images[0], scale=1).labels


def create_train_step(name):
    model, group = get_model(f"{name}_voc", pretrained_base=False), ProcessGroup()

    @cache
    def build_step(batch_size, crop_size):
        options = {"model": model.spec.model, "backbone": model.spec.backbone, "aux": model.aux}
        config = TrainConfig(
            batch_size=batch_size, crop_size=crop_size, lr=1e-9, weight_decay=1e-4, **options
        )
        objective, executor = create_executor(model, config, None, 1, BACKEND, group)
        return objective, TrainStep(
            None, model.spec.preprocessing, objective, executor, BACKEND, group, config
        )

    def run_step(images, labels):
        objective, step = build_step(*labels.shape[:2])
        step.run(Batch(images, [], *objective.select_labels(labels, 0)), 1e-9, 0)
        mx.nd.waitall()

    return run_step


if __name__ == "__main__":
    name, precision, height, width, path = sys.argv[1:]
    calibration_paths = [PHOTO_PATH] * (precision == "int8")
    export_onnx(create_model(name), path, size=(int(height), int(width)), calibrate=calibration_paths)
