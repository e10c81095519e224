"""Translations of MXNet's operators to ONNX, independent of the model and of the input size."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gluonseg.errors import UserError
from gluonseg.graph import VARIABLE, Graph, Node
from gluonseg.inference.export.builder import END_INDEX, OnnxBuilder
from gluonseg.options import format_option


def translate_graph(builder: OnnxBuilder, graph: Graph, x: str) -> str:
    """Add a graph of one input and one output, applied to ``x``. Parameters keep their names."""

    def translate_node(node: Node, inputs: list[str]) -> list[str]:
        if node.op == VARIABLE:
            return [x if node.name in graph.input_names else node.name]
        if node.op not in OPERATORS or any(edge.output for edge in node.inputs):
            raise UserError(
                f"The operator {node.op} has no ONNX translation. Use {format_option('format', 'mxnet')}."
            )
        return [OPERATORS[node.op](builder, node, *inputs)]

    return graph.traverse(translate_node)[0]


def resize_bilinear(builder: OnnxBuilder, x: str, size: str, align_corners: bool, **options: Any) -> str:
    """Resize NCHW ``x`` to the height and width in the tensor ``size``."""
    convention = "align_corners" if align_corners else "half_pixel"
    shape = builder.concat(builder.get_shape(x, 0, 2), size)
    return builder.add(
        "Resize", x, "", "", shape, mode="linear", coordinate_transformation_mode=convention, **options
    )


def _get_window_attributes(node: Node) -> dict[str, Any]:
    strides, pads = node.get("stride") or (1, 1), node.get("pad") or (0, 0)
    return {"kernel_shape": node.get("kernel"), "strides": strides, "pads": 2 * pads}


def _translate_convolution(
    builder: OnnxBuilder, node: Node, *inputs: str, op: str = "Conv", **options: Any
) -> str:
    dilations, groups = node.get("dilate") or (1, 1), node.get("num_group", 1)
    return builder.add(
        op, *inputs, dilations=dilations, group=groups, **_get_window_attributes(node), **options
    )


def _translate_deconvolution(builder: OnnxBuilder, node: Node, *inputs: str) -> str:
    return _translate_convolution(
        builder, node, *inputs, op="ConvTranspose", output_padding=node.get("adj") or (0, 0)
    )


def _translate_pooling(builder: OnnxBuilder, node: Node, x: str) -> str:
    op = {"max": "MaxPool", "avg": "AveragePool"}[node.get("pool_type", "max")]
    if node.get("global_pool"):
        return builder.add(f"Global{op}", x)
    padding: dict[str, Any] = (
        {"count_include_pad": node.get("count_include_pad") is not False} if op == "AveragePool" else {}
    )
    return builder.add(
        op, x, ceil_mode=node.get("pooling_convention") == "full", **_get_window_attributes(node), **padding
    )


def _translate_batch_norm(builder: OnnxBuilder, node: Node, x: str, gamma: str, *rest: str) -> str:
    if node.get("fix_gamma", True):
        gamma = builder.add("Expand", 1, builder.get_shape(gamma))
    return builder.add("BatchNormalization", x, gamma, *rest, epsilon=node.get("eps", 1e-3))


def _translate_layer_norm(builder: OnnxBuilder, node: Node, *inputs: str) -> str:
    return builder.add(
        "LayerNormalization", *inputs, axis=node.get("axis", -1), epsilon=node.get("eps", 1e-5)
    )


def _translate_dense(builder: OnnxBuilder, node: Node, x: str, weight: str, bias: str | None = None) -> str:
    rows = builder.add("Flatten", x) if node.get("flatten", True) else x
    product = builder.add("MatMul", rows, builder.add("Transpose", weight, perm=(1, 0)))
    return builder.add("Add", product, bias) if bias else product


def _translate_dot(builder: OnnxBuilder, node: Node, *factors: str) -> str:
    order = (0, 2, 1) if node.op == "batch_dot" else (1, 0)
    flags = node.get("transpose_a"), node.get("transpose_b")
    operands = (
        builder.add("Transpose", x, perm=order) if flag else x for x, flag in zip(factors, flags, strict=True)
    )
    return builder.add("MatMul", *operands)


def _translate_activation(builder: OnnxBuilder, node: Node, x: str) -> str:
    act_type = node.get("act_type")
    if act_type == "gelu":  # ONNX has Gelu only from opset 20.
        gate = builder.add("Add", builder.add("Erf", builder.add("Div", x, 2**0.5)), 1)
        return builder.add("Mul", builder.add("Mul", x, gate), 0.5)
    return builder.add({"relu": "Relu", "sigmoid": "Sigmoid", "tanh": "Tanh"}[act_type], x)


def _translate_resize_like(builder: OnnxBuilder, node: Node, x: str, like: str) -> str:
    return resize_bilinear(builder, x, builder.get_shape(like, 2), node.get("align_corners", True))


def _translate_upsampling(builder: OnnxBuilder, node: Node, x: str) -> str:
    scales = np.array([1, 1, node.get("scale"), node.get("scale")], np.float32)
    attributes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return builder.add("Resize", x, "", scales, mode="nearest", **attributes)


def _translate_reshape(builder: OnnxBuilder, node: Node, x: str) -> str:
    """MXNet's codes: 0 keeps an axis, -1 infers one, -2 keeps the rest, -3 merges two, -4 splits one."""
    parts: list[Any] = []
    codes, axis = iter(node.get("shape")), 0
    for code in codes:
        if code == 0:
            parts.append(builder.get_length(x, axis))
        elif code == -2:
            parts.append(builder.get_shape(x, axis))
        elif code == -3:
            parts.append(builder.add("Mul", builder.get_length(x, axis), builder.get_length(x, axis + 1)))
            axis += 1
        elif code == -4:
            pair = next(codes), next(codes)
            parts += [
                [n] if n > 0 else builder.add("Div", builder.get_length(x, axis), [max(pair)]) for n in pair
            ]
        else:
            parts.append([code])
        axis += 1
    return builder.add("Reshape", x, builder.concat(*parts))


def _translate_reshape_like(builder: OnnxBuilder, node: Node, x: str, like: str) -> str:
    before, after = (
        builder.get_shape(x, 0, node.get("lhs_begin") or 0),
        builder.get_shape(x, node.get("lhs_end") or END_INDEX),
    )
    middle = builder.get_shape(like, node.get("rhs_begin") or 0, node.get("rhs_end"))
    return builder.add("Reshape", x, builder.concat(before, middle, after))


def _translate_slice_axis(builder: OnnxBuilder, node: Node, x: str) -> str:
    end = node.get("end")
    return builder.add(
        "Slice", x, [node.get("begin")], [END_INDEX if end is None else end], [node.get("axis")]
    )


def _translate_slice_like(builder: OnnxBuilder, node: Node, x: str, like: str) -> str:
    axes = node.get("axes")
    return builder.add(
        "Slice", x, [0] * len(axes), builder.add("Gather", builder.get_shape(like), axes), axes
    )


def _translate_arange(builder: OnnxBuilder, node: Node) -> str:
    return builder.to_tensor(
        np.arange(node.get("start"), node.get("stop"), node.get("step", 1), dtype=np.float32)
    )


def _translate_arange_like(builder: OnnxBuilder, node: Node, x: str) -> str:
    length = builder.add("Squeeze", builder.get_length(x, node.get("axis")))
    return builder.add("Range", 0, builder.cast(length, np.float32), 1)


def _translate_reduce(builder: OnnxBuilder, node: Node, x: str) -> str:
    axes = np.atleast_1d(node.get("axis")).tolist()
    return builder.add(f"Reduce{node.op.title()}", x, axes, keepdims=node.get("keepdims", False))


def _map_operator(op: str) -> Callable[..., str]:
    return lambda builder, node, *inputs: builder.add(op, *inputs)


def _map_scalar_operator(op: str) -> Callable[..., str]:
    return lambda builder, node, x: builder.add(op, x, node.get("scalar"))


OPERATORS: dict[str, Callable[..., str]] = {
    **dict.fromkeys(["BlockGrad", "Dropout", "_copy"], lambda builder, node, x: x),
    **{
        f"{prefix}_{op.lower()}": _map_operator(op)
        for prefix in ("elemwise", "broadcast")
        for op in ("Add", "Sub", "Mul", "Div")
    },
    "_plus_scalar": _map_scalar_operator("Add"),
    "_minus_scalar": _map_scalar_operator("Sub"),
    "_mul_scalar": _map_scalar_operator("Mul"),
    "_div_scalar": _map_scalar_operator("Div"),
    "_rminus_scalar": lambda builder, node, x: builder.add("Sub", node.get("scalar"), x),
    "broadcast_equal": lambda builder, node, *pair: builder.cast(builder.add("Equal", *pair), np.float32),
    "abs": _map_operator("Abs"),
    "add_n": _map_operator("Sum"),
    "relu": _map_operator("Relu"),
    "sigmoid": _map_operator("Sigmoid"),
    "hard_sigmoid": lambda builder, node, x: builder.add(
        "HardSigmoid", x, alpha=node.get("alpha", 0.2), beta=node.get("beta", 0.5)
    ),
    "clip": lambda builder, node, x: builder.add("Clip", x, node.get("a_min"), node.get("a_max")),
    "softmax": lambda builder, node, x: builder.add("Softmax", x, axis=node.get("axis", -1)),
    "sum": _translate_reduce,
    "mean": _translate_reduce,
    "dot": _translate_dot,
    "batch_dot": _translate_dot,
    "Activation": _translate_activation,
    "LeakyReLU": _translate_activation,
    "BatchNorm": _translate_batch_norm,
    "LayerNorm": _translate_layer_norm,
    "Convolution": _translate_convolution,
    "Deconvolution": _translate_deconvolution,
    "FullyConnected": _translate_dense,
    "Pooling": _translate_pooling,
    "_contrib_BilinearResize2D": _translate_resize_like,
    "UpSampling": _translate_upsampling,
    "Concat": lambda builder, node, *inputs: builder.add("Concat", *inputs, axis=node.get("dim", 1)),
    "Reshape": _translate_reshape,
    "reshape_like": _translate_reshape_like,
    "transpose": lambda builder, node, x: builder.add("Transpose", x, perm=node.get("axes")),
    "depth_to_space": lambda builder, node, x: builder.add(
        "DepthToSpace", x, blocksize=node.get("block_size")
    ),
    "slice_axis": _translate_slice_axis,
    "slice_like": _translate_slice_like,
    "_arange": _translate_arange,
    "_contrib_arange_like": _translate_arange_like,
}
