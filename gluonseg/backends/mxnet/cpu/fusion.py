"""Fusion of a residual addition and an activation into the preceding convolution."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import mxnet as mx
import numpy as np
from mxnet.symbol import Symbol

from gluonseg.backends.mxnet.cpu.arrays import ConstantPool
from gluonseg.backends.mxnet.cpu.template import cache_as_template
from gluonseg.backends.mxnet.cpu.value import Layout, Value, create_depthwise_operands
from gluonseg.graph import Node, get_operator
from gluonseg.graph.shapes import Shape
from gluonseg.runtime.cpu import VECTOR_WIDTH

ADD = "elemwise_add"


class Operation(NamedTuple):
    """An operator and its attributes, in hashable form."""

    op: str
    attrs: tuple[tuple[str, str], ...]


def create_operation(op: str, attrs: Mapping[str, Any]) -> Operation:
    return Operation(op, tuple((key, str(value)) for key, value in attrs.items()))


class ConvolutionOutput(Value):
    """The result of a convolution and its fused ``operations``. A fused addend is the last of ``inputs``."""

    def __init__(
        self, shape: Shape, layout: Layout, inputs: Sequence[Symbol], *operations: Operation
    ) -> None:
        super().__init__(shape, layout, _build_fused_convolution(inputs, *operations))
        self._inputs, self._operations = inputs, operations

    def can_fuse(self, node: Node) -> bool:
        last_op = self._operations[-1].op
        if node.op == ADD:  # Must precede the activation. In another layout the addend would need a copy.
            return (last_op, self.layout) == ("Convolution", "plain")
        return last_op in ("Convolution", ADD)

    def fuse(self, node: Node, *other_inputs: Value) -> ConvolutionOutput:
        """Append ``node``. A fused operator caches its first call's weights, so they must be fixed."""
        inputs = [*self._inputs, *(value.plain for value in other_inputs)]
        operations = [*self._operations, create_operation(node.op, node.attrs)]
        return ConvolutionOutput(self.shape, self.layout, inputs, *operations)


def build_hard_sigmoid(node: Node, x: Value, constants: ConstantPool) -> Value | None:
    """Return a 1x1 depthwise convolution with a fused clip, which unlike MXNet's operator is vectorised."""
    if len(x.shape) != 4 or x.shape[1] % VECTOR_WIDTH or x.shape[2:] == (1, 1):
        return None
    kernel = np.full((1, 1), node.get("alpha", 0.2), np.float32)
    inputs, attrs = create_depthwise_operands(x, kernel, node.get("beta", 0.5), constants)
    operations = create_operation("Convolution", attrs), create_operation("clip", {"a_min": 0, "a_max": 1})
    return ConvolutionOutput(x.shape, "plain", inputs, *operations)


@cache_as_template
def _build_fused_convolution(inputs: list[Symbol], convolution: Operation, *epilogue: Operation) -> Symbol:
    addend = inputs.pop() if any(op == ADD for op, _ in epilogue) else None
    result = mx.sym.Convolution(*inputs, **dict(convolution.attrs))
    for op, attrs in epilogue:
        result = result + addend if op == ADD else get_operator(mx.sym, op)(result, **dict(attrs))
    return result.get_backend_symbol("MKLDNN") if epilogue else result
