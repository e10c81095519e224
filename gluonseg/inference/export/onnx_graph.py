"""The ONNX graph of a model, including its preprocessing."""

from typing import Any

import numpy as np

from gluonseg.data.transforms.preprocessing import Preprocessing
from gluonseg.inference.export.builder import OnnxBuilder
from gluonseg.inference.export.interface import get_band_indices
from gluonseg.inference.export.operators import resize_bilinear, translate_graph
from gluonseg.model_zoo import SegModel
from gluonseg.model_zoo.parameters import get_parameter_arrays
from gluonseg.model_zoo.tracing import trace_prediction

INPUT_NAME, OUTPUT_NAME = "image", "logits"


def create_onnx_model(model: SegModel, fixed_size: tuple[int, int] | None = None) -> Any:
    """Return the ``onnx.ModelProto``. With ``fixed_size``, it takes one image and does not resize it."""
    spec, builder = model.spec, OnnxBuilder()
    preprocessing = spec.preprocessing
    builder.constants |= get_parameter_arrays(model)
    size = working_size = builder.get_shape(INPUT_NAME, 2)
    x = _replace_outliers(builder, _select_bands(builder, INPUT_NAME, preprocessing), preprocessing)
    if not fixed_size:
        working_size = _compute_working_size(builder, size, preprocessing)
        x = resize_bilinear(builder, x, working_size, align_corners=False, antialias=1, exclude_outside=1)
    x = builder.add("Sub", x, _reshape_to_nchw(preprocessing.pixel_mean))
    x = builder.add("Div", x, _reshape_to_nchw(preprocessing.pixel_std))

    graph = trace_prediction(model)
    sides = fixed_size or (preprocessing.multiple,)
    if all(side % spec.input_multiple == 0 for side in sides):
        logits = resize_bilinear(builder, translate_graph(builder, graph, x), size, spec.align_corners)
    else:
        padding = builder.add("Mod", builder.add("Neg", working_size), [spec.input_multiple])
        x = builder.add("Pad", x, builder.concat([0] * 6, padding), mode="edge")
        logits = _resize_unpadded(builder, translate_graph(builder, graph, x), x, working_size, size)
    builder.add("Identity", logits, output=OUTPUT_NAME)

    batch, height, width = (1, *fixed_size) if fixed_size else ("batch", "height", "width")
    band_count = "bands" if preprocessing.bands else spec.band_count
    return builder.create_model(
        f"{spec.model}_{spec.backbone}",
        {INPUT_NAME: (batch, band_count, height, width)},
        {OUTPUT_NAME: (batch, spec.nclass, height, width)},
    )


def _reshape_to_nchw(band_values: object) -> np.ndarray:
    return np.array(band_values, np.float32).reshape(1, -1, 1, 1)


def _select_bands(builder: OnnxBuilder, x: str, preprocessing: Preprocessing) -> str:
    indices = get_band_indices(preprocessing)
    return builder.add("Gather", x, indices, axis=1) if indices else x


def _replace_outliers(builder: OnnxBuilder, x: str, preprocessing: Preprocessing) -> str:
    if not (statistics := preprocessing.statistics):
        return x
    x = builder.add("Where", builder.add("IsNaN", x), _reshape_to_nchw(preprocessing.pixel_mean), x)
    clipped = builder.add("Max", x, _reshape_to_nchw(statistics.low))
    clipped = builder.add("Min", clipped, _reshape_to_nchw(statistics.high))

    def average(values: str) -> str:
        return builder.add("AveragePool", values, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1)

    # As in `clip_outliers`, an isolated outlier gets the mean of its neighbours.
    is_outlier = builder.add("Not", builder.add("Equal", x, clipped))
    outliers = builder.cast(is_outlier, np.float32)
    inliers = builder.add("Sub", np.float32(1), outliers)
    is_isolated = builder.add("And", is_outlier, builder.add("Less", average(outliers), np.float32(1.5 / 9)))
    weights = builder.add("Max", average(inliers), np.float32(1 / 9))
    neighbor_mean = builder.add("Div", average(builder.add("Mul", clipped, inliers)), weights)
    return builder.add("Where", is_isolated, neighbor_mean, clipped)


def _compute_working_size(builder: OnnxBuilder, size: str, preprocessing: Preprocessing) -> str:
    """Repeat the steps of ``Preprocessing.get_working_size`` in float64, so that ties round the same way."""
    sides = builder.cast(size, np.float64)
    scaled = builder.add("Mul", sides, np.float64(preprocessing.size))
    if preprocessing.resize != "factor":
        reduction = {"short": "ReduceMin", "long": "ReduceMax", "square": "Identity"}[preprocessing.resize]
        scaled = builder.add("Div", scaled, builder.add(reduction, sides))
    steps = builder.add("Div", scaled, np.float64(preprocessing.multiple))
    steps = builder.cast(builder.add("Add", steps, np.float64(0.5)), np.int64)
    rounded = builder.add("Mul", steps, [preprocessing.multiple])
    return builder.add("Max", rounded, [preprocessing.round_side(0)])


def _resize_unpadded(builder: OnnxBuilder, logits: str, padded: str, working_size: str, size: str) -> str:
    """Resize to ``size`` the part of ``logits`` that covers the top-left ``working_size`` of ``padded``."""
    logit_sides, padded_sides, working_sides, sides = (
        builder.cast(vector, np.float64)
        for vector in (builder.get_shape(logits, 2), builder.get_shape(padded, 2), working_size, size)
    )
    scales = builder.add(
        "Div", builder.add("Mul", sides, padded_sides), builder.add("Mul", logit_sides, working_sides)
    )
    # Resize floors its output size, so a scale that float32 rounds down could lose the last row or column.
    scales = builder.cast(scales, np.float32)
    is_short = builder.add("Less", builder.add("Mul", builder.cast(scales, np.float64), logit_sides), sides)
    scales = builder.add("Where", is_short, builder.add("Mul", scales, 1 + 2**-23), scales)
    resized = builder.add("Resize", logits, "", builder.concat(np.ones(2, np.float32), scales), mode="linear")
    return builder.add("Slice", resized, [0, 0], size, [2, 3])
