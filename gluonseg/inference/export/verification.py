"""The checks on an export: that its path is free, and that its logits match the model's."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import mxnet as mx
import numpy as np

from gluonseg.data.transforms.preprocessing import Preprocessing
from gluonseg.errors import UserError
from gluonseg.inference.export.interface import create_input_batch, get_band_indices
from gluonseg.model_zoo import SegModel
from gluonseg.model_zoo.parameters import get_parameter_arrays
from gluonseg.model_zoo.tracing import trace_prediction
from gluonseg.nn.interpolation import Resampling
from gluonseg.nn.upsampling import resize_logits
from gluonseg.options import format_option

TOLERANCE = 1e-4
"""The largest allowed error, relative to the largest logit."""
PROBE_SHAPES = ((1, 67, 109), (2, 123, 76))
"""The (batch, height, width) at which the network is verified."""
# Rounding can flip a near tie in SegNet's unpooling on one image. A wrong graph fails on every image.
_ATTEMPT_COUNT = 3

type Runner = Callable[[np.ndarray], np.ndarray]


def check_output_path(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise UserError(f"{path} is a directory. Pass the name of a file to write.")
    if os.path.lexists(path) and not overwrite:
        raise UserError(
            f"{path} already exists. Choose another name, or pass {format_option('overwrite', True)}."
        )


def verify_export(
    model: SegModel, run: Runner, shapes: Sequence[tuple[int, ...]], resizes: bool, path: Path
) -> float:
    """Return the largest relative error of ``run`` on random images, or raise UserError above ``TOLERANCE``.

    ``run`` maps NCHW pixels to logits. ``resizes`` says whether it resizes them to the working size.
    """
    compute_reference, rng = _create_reference(model, resizes), np.random.default_rng(0)
    preprocessing = model.spec.preprocessing

    def measure_error(shape: tuple[int, ...]) -> float:
        batch = create_input_batch(_create_random_images(preprocessing, shape, rng), preprocessing)
        expected = compute_reference(batch)
        if not np.isfinite(expected).all():
            raise UserError(f"{path} was not written: the model's logits are not finite. Train it again.")
        actual = run(batch)
        error = np.abs(actual - expected).max() if actual.shape == expected.shape else np.inf
        return float(error / (np.abs(expected).max() or 1))

    errors = []
    for shape in shapes:
        for _ in range(_ATTEMPT_COUNT):
            if (error := measure_error(shape)) <= TOLERANCE:
                break
        else:
            raise UserError(
                f"{path} was not written: at {shape[2]}x{shape[1]} its logits differ from MXNet's by "
                f"{error:.1e} of the largest, and the tolerance is {TOLERANCE:.0e}. Please report this bug."
            )
        errors.append(error)
    return max(errors)


def _create_random_images(
    preprocessing: Preprocessing, shape: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    """Return NHWC pixels. For a model with band statistics, they include outliers and nodata."""
    if statistics := preprocessing.statistics:
        noise = rng.standard_t(3, (*shape, preprocessing.band_count))
        return np.where(rng.random(noise.shape) < 0.01, np.nan, noise * statistics.std + statistics.mean)
    return rng.integers(0, 256, (*shape, 3))


def _create_reference(model: SegModel, resizes: bool) -> Runner:
    """Return a function from NCHW pixels to logits that uses host preprocessing and the unoptimised graph."""
    spec, symbol = model.spec, trace_prediction(model).symbol
    preprocessing, multiple = spec.preprocessing, spec.input_multiple
    parameters = {name: mx.nd.array(array, mx.cpu()) for name, array in get_parameter_arrays(model).items()}

    def compute_logits(images: np.ndarray) -> np.ndarray:
        size = images.shape[2], images.shape[3]
        height, width = working_size = preprocessing.get_working_size(*size) if resizes else size
        selected = images[:, get_band_indices(preprocessing) or slice(None)].transpose(0, 2, 3, 1)
        batch = np.stack([preprocessing.prepare_input(image, working_size) for image in selected])
        batch = np.pad(batch, ((0, 0), (0, 0), (0, -height % multiple), (0, -width % multiple)), "edge")
        with mx.autograd.pause():
            x = mx.nd.array(batch, mx.cpu())
            outputs = mx.nd.CachedOp(symbol)(*(parameters.get(name, x) for name in symbol.list_inputs()))
        resampling = Resampling(size, spec.align_corners, (height / batch.shape[2], width / batch.shape[3]))
        return np.stack([resize_logits(logits, resampling) for logits in outputs.asnumpy()])

    return compute_logits
