"""Evaluation of the nodes that depend only on fixed parameters and sizes, such as position embeddings."""

from functools import cached_property

import mxnet as mx
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol

from gluonseg.backends.mxnet.cpu.arrays import ConstantPool, ParameterStore
from gluonseg.backends.mxnet.cpu.value import Value
from gluonseg.graph import Node, get_operator

_SHAPE_INPUT_INDICES = {"_contrib_arange_like": 0, "reshape_like": 1}
"""The operators that read only the shape of one input."""


class Constant(Value):
    """An evaluated tensor. It enters ``constants`` only if an operator that is not folded reads it."""

    def __init__(self, array: NDArray, constants: ConstantPool) -> None:
        self.shape, self.layout, self.array, self._constants = array.shape, "plain", array, constants

    @cached_property
    def plain(self) -> Symbol:
        return self._constants.add(self.array.asnumpy())


def fold_node(
    node: Node, inputs: list[Value], store: ParameterStore, constants: ConstantPool
) -> Constant | None:
    """Return the value of ``node``, or None if it depends on the contents of a graph input."""
    arrays = []
    for index, (edge, value) in enumerate(zip(node.inputs, inputs, strict=True)):
        if isinstance(value, Constant):
            arrays.append(value.array)
        elif edge.node.name in store:
            arrays.append(store[edge.node.name])
        elif index == _SHAPE_INPUT_INDICES.get(node.op):
            arrays.append(mx.nd.empty(value.shape, store.context))
        else:
            return None
    with store.context:
        result = get_operator(mx.nd, node.op)(*arrays, **node.attrs)
    return Constant(result, constants) if isinstance(result, NDArray) else None  # else it has several outputs
