"""Calibration of a model for 8-bit integer inference."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from gluonseg.backends.mxnet.predictor import Int8Predictor
from gluonseg.data.readers.paths import find_images
from gluonseg.errors import UserError
from gluonseg.files import PathLike
from gluonseg.graph import Graph
from gluonseg.inference.options import PredictOptions
from gluonseg.inference.scenes import Frame, Pixels, read_resized_window
from gluonseg.inference.segmenter import Segmenter
from gluonseg.metrics import ConfusionMatrix, percent
from gluonseg.model_zoo.tracing import trace_prediction
from gluonseg.nn.upsampling import softmax
from gluonseg.options import format_option
from gluonseg.runtime.logging import logger

CALIBRATION_IMAGE_COUNT, CALIBRATION_SIDE = 8, 512
MAX_RELATIVE_ERROR = 0.4
# A class can vanish while the logits stay close. Labels that float32 is unsure of may change.
MIN_CONFIDENCE, MAX_CHANGED_FRACTION = 0.9, 0.05


def is_calibrated(segmenter: Segmenter) -> bool:
    return "int8" in segmenter.model.info


def quantize_segmenter(
    segmenter: Segmenter, images: Iterable[Pixels] | None = None, graph: Graph | None = None
) -> Segmenter:
    """Return an int8 version of an MXNet ``segmenter``, calibrated on ``images`` or else as stored.

    A new calibration is put in ``model.info``, so saving the model with its info keeps it. ``graph`` may be
    a variant of the model's prediction graph with the same layers.
    """
    model, parameters = segmenter.model, segmenter.model.named_parameters()
    if images is not None:
        inputs = [_prepare_center_crop(segmenter, image) for image in images]
        if not inputs:
            raise UserError("None of the images for int8 calibration can be read.")
        predictor = Int8Predictor(trace_prediction(model), parameters)
        ranges = predictor.calibrate(inputs)
        _check_agreement(segmenter, predictor, inputs)
        model.info = {**model.info, "int8": ranges}
    elif not is_calibrated(segmenter):
        raise UserError(
            f"This model is not calibrated for int8. Give images with {format_option('calibrate')}."
        )
    predictor = Int8Predictor(graph or trace_prediction(model), parameters, model.info["int8"])
    return Segmenter(model, predictor, segmenter.backend)


def select_calibration_indices(count: int) -> range:
    return range(0, count, max(count // CALIBRATION_IMAGE_COUNT, 1))[:CALIBRATION_IMAGE_COUNT]


def read_calibration_images(
    segmenter: Segmenter, sources: Sequence[PathLike], bands: tuple[int, ...] = ()
) -> Iterator[Pixels]:
    """Yield evenly spaced images and frames from files and directories."""
    paths = [path for each in map(Path, sources) for path in (find_images(each) if each.is_dir() else [each])]
    paths = [paths[index] for index in select_calibration_indices(len(paths))]
    for path in paths:
        # Prediction reports an unreadable file.
        with suppress(UserError), segmenter.open_raster(path, PredictOptions(bands=bands)) as raster:
            for index in select_calibration_indices(raster.frame_count)[:: len(paths)]:
                yield Frame(raster, index, len(segmenter.classes), has_preview=False).pixels


def _prepare_center_crop(segmenter: Segmenter, image: Pixels) -> np.ndarray:
    preprocessing = segmenter.model.spec.preprocessing
    size = preprocessing.get_working_size(image.shape[0], image.shape[1])
    side = preprocessing.round_side(CALIBRATION_SIDE)
    rows, columns = (slice(max(length - side, 0) // 2, min((length + side) // 2, length)) for length in size)
    crop = read_resized_window(image, size, (rows, columns), preprocessing)
    return segmenter.network.prepare_input(crop, (crop.shape[0], crop.shape[1]))


def _check_agreement(segmenter: Segmenter, predictor: Int8Predictor, inputs: Sequence[np.ndarray]) -> None:
    agreement, errors, changed_fractions = ConfusionMatrix(segmenter.classes), [], []
    for batch in inputs:
        expected, actual = segmenter.network.predictor(batch)[0], predictor(batch)[0]
        agreement.update(expected.argmax(1), actual.argmax(1))
        errors.append(np.linalg.norm(actual - expected) / (np.linalg.norm(expected) or 1))
        is_confident = softmax(expected[0]).max(axis=0) >= MIN_CONFIDENCE
        changed_fractions.append(np.mean(is_confident & (expected.argmax(1) != actual.argmax(1))))
    if not np.mean(errors) <= MAX_RELATIVE_ERROR:
        raise UserError(
            f"int8 changes this model's logits by {np.mean(errors):.0%}, over the limit of "
            f"{MAX_RELATIVE_ERROR:.0%}. Omit {format_option('int8', True)}."
        )
    if (changed_fraction := np.mean(changed_fractions)) > MAX_CHANGED_FRACTION:
        raise UserError(
            f"int8 changes confident labels at {changed_fraction:.0%} of the pixels, over the limit of "
            f"{MAX_CHANGED_FRACTION:.0%}. Omit {format_option('int8', True)}."
        )
    scores = agreement.scores()
    logger.info(
        f"Calibrated int8 on {len(inputs)} images. Against float32's labels there, it scores "
        f"{percent(scores.miou)} mIoU and {percent(scores.pixel_accuracy)} pixel accuracy."
    )
