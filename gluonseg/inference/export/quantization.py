"""Static int8 quantisation of an ONNX model, calibrated and checked on real images."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from gluonseg.data.readers.images import open_raster
from gluonseg.data.readers.paths import find_images
from gluonseg.data.transforms.preprocessing import Preprocessing
from gluonseg.errors import UserError
from gluonseg.files import PathLike
from gluonseg.inference.export.interface import create_input_batch
from gluonseg.inference.export.onnx_graph import INPUT_NAME
from gluonseg.inference.export.runtime import create_runner
from gluonseg.inference.export.verification import Runner
from gluonseg.inference.int8 import CALIBRATION_SIDE, select_calibration_indices
from gluonseg.metrics import ConfusionMatrix
from gluonseg.model_zoo import Spec
from gluonseg.nn.image_transforms import resize_image
from gluonseg.options import format_option
from gluonseg.runtime.logging import logger

# The lowest accepted scores against float32's labels. Accuracy alone would miss the loss of a rare class.
MIN_PIXEL_ACCURACY, MIN_MIOU = 0.9, 0.6
_LAYER_TYPES = ["Conv", "MatMul"]


def quantize_onnx_model(
    onnx_model: Any, spec: Spec, sources: Sequence[PathLike], fixed_size: tuple[int, int] | None
) -> Any:
    """Return ``onnx_model`` in QDQ form, or raise UserError if its labels differ too much from float32's."""
    import onnx
    from onnxruntime import quantization

    paths = [
        path
        for source in map(Path, sources)
        for path in (find_images(source) if source.is_dir() else [source])
    ]
    if not paths:
        raise UserError(f"{format_option('calibrate', tuple(sources))} contains no images.")
    paths = [paths[index] for index in select_calibration_indices(len(paths))]
    images = [_read_input(path, spec.preprocessing, fixed_size) for path in paths]
    feeds = ({INPUT_NAME: image} for image in images)
    run_float32 = create_runner(onnx_model)
    quantization.quant_utils.add_pre_process_metadata(onnx_model)  # Its constants are already folded.
    with tempfile.TemporaryDirectory() as directory:
        quantization.quantize_static(
            onnx_model,
            quantized_path := Path(directory, "int8.onnx"),
            SimpleNamespace(get_next=lambda: next(feeds, None)),
            nodes_to_quantize=_select_layers(onnx_model),
            op_types_to_quantize=_LAYER_TYPES,
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            extra_options={"CalibMovingAverage": True},
        )
        quantized = onnx.load(quantized_path)
    _check_agreement(run_float32, create_runner(quantized), images, spec.label_map.classes)
    return quantized


def _check_agreement(
    run_float32: Runner, run_int8: Runner, images: list[np.ndarray], classes: Sequence[str]
) -> None:
    confusion = ConfusionMatrix(classes)
    for image in images:
        confusion.update(run_float32(image).argmax(1), run_int8(image).argmax(1))
    scores = confusion.scores()
    summary = (
        f"Against float32's labels on {len(images)} calibration images, the int8 graph scores "
        f"{100 * scores.miou:.1f} mIoU and {100 * scores.pixel_accuracy:.1f} pixel accuracy."
    )
    if scores.miou < MIN_MIOU or scores.pixel_accuracy < MIN_PIXEL_ACCURACY:
        raise UserError(
            f"{summary} The minima are {100 * MIN_MIOU:.0f} and {100 * MIN_PIXEL_ACCURACY:.0f}. "
            f"Omit {format_option('int8', True)}."
        )
    logger.info(summary)


def _select_layers(onnx_model: Any) -> list[str]:
    """Return the nodes with constant weights, except the first and last, which are most sensitive."""
    constants = {tensor.name for tensor in onnx_model.graph.initializer}
    layers = [node for node in onnx_model.graph.node if node.op_type in _LAYER_TYPES]
    return [node.name for node in layers if node.input[1] in constants][1:-1]


def _read_input(path: Path, preprocessing: Preprocessing, fixed_size: tuple[int, int] | None) -> np.ndarray:
    """Return an image as the graph's NCHW input. It is cropped if the model's scale is a fixed factor."""
    with open_raster(path) as source:
        raster = preprocessing.convert_raster(source)
        window = None
        if preprocessing.resize == "factor":
            sides = [round(side / preprocessing.size) for side in fixed_size or (CALIBRATION_SIDE,) * 2]
            rows, columns = (
                slice(max(length - side, 0) // 2, min((length + side) // 2, length))
                for length, side in zip(raster.size, sides, strict=True)
            )
            window = rows, columns
        image = preprocessing.replace_outliers(
            raster.read(window, frame=0 if raster.frame_count > 1 else None)
        )
    return create_input_batch(resize_image(image, fixed_size or image.shape[:2])[None], preprocessing)
