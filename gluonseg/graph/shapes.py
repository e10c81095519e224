"""Shape inference for a traced graph."""

from collections.abc import Sequence

from gluonseg.graph.graph import Graph
from gluonseg.graph.nodes import Node

type Shape = tuple[int, ...]


class SizedGraph(Graph):
    """The nodes of ``graph`` with their output shapes for one set of ``input_shapes``."""

    def __init__(self, graph: Graph, input_shapes: Sequence[Shape]) -> None:
        internals = graph.symbol.get_internals()
        vars(self).update(vars(graph))
        names = internals.list_outputs()
        known = {
            name: shape for name, shape in zip(graph.input_names, input_shapes, strict=True) if name in names
        }
        self._shapes = dict(zip(names, internals.infer_shape(**known)[1], strict=True))

    def get_shape(self, node: Node, output: int = 0) -> Shape:
        names = (node.name, f"{node.name}_output", f"{node.name}_output{output}")
        return next(self._shapes[name] for name in names if name in self._shapes)
