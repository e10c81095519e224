"""Mixed precision: convolutions and dense layers compute in float16, and all else stays float32."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

from mxnet import nd
from mxnet.ndarray import NDArray

from gluonseg.graph import Edge, Graph, Node

LOW_PRECISION_OPERATORS = ("Convolution", "Deconvolution", "FullyConnected")


def insert_casts(graph: Graph, dtype: str) -> Graph:
    """Compute ``LOW_PRECISION_OPERATORS`` in ``dtype``. Gradients return through the casts in float32."""

    def substitute(node: Node, get_copy: Callable[[Edge], Edge]) -> Node | None:
        if node.op not in LOW_PRECISION_OPERATORS:
            return None
        inputs = [
            Edge(Node("Cast", f"{node.name}_cast{index}", {"dtype": dtype}, [get_copy(edge)]))
            for index, edge in enumerate(node.inputs)
        ]
        return Node("Cast", f"{node.name}_cast", {"dtype": "float32"}, [Edge(replace(node, inputs=inputs))])

    return graph.rewrite(substitute)


def are_finite(arrays: Iterable[NDArray]) -> bool:
    """Return whether no value is NaN, infinite or too large to square. The arrays are on one device."""
    return math.isfinite(nd.add_n(*(array.square().sum() for array in arrays)).asscalar())
