"""Rewrites a traced graph into the operators that PyTorch runs fastest."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from gluonseg.graph import Edge, Graph, Node
from gluonseg.graph.patterns import is_foldable_batch_norm, match_attention

type GetCopy = Callable[[Edge], Edge]


class RunningStatistic(NamedTuple):
    """A parameter that moves towards a graph output by ``1 - momentum`` of their difference in each pass."""

    name: str
    momentum: float


def optimize_graph(
    graph: Graph, training: bool, syncbn: bool = False
) -> tuple[Graph, list[RunningStatistic]]:
    """Fuse attention and fold BatchNorm. The result has no side effects.

    It has a further output, the batch's value, for each of the returned running statistics.
    """
    statistics: dict[Edge, RunningStatistic] = {}

    def substitute(node: Node, get_copy: GetCopy) -> Node | None:
        inputs = list(map(get_copy, node.inputs))
        if match := match_attention(node, graph):
            attrs = {"head_count": str(match.head_count), "scale": str(match.scale)}
            return Node("Attention", node.name, attrs, [get_copy(Edge(layer)) for layer in match.projections])
        if node.op == "Dropout" and not training:
            return Node("_copy", node.name, {}, inputs)
        if node.op != "BatchNorm" or node.get("fix_gamma", True) or node.get("axis", 1) != 1:
            return None
        attrs = {"eps": str(node.get("eps", 1e-3))}
        if is_foldable_batch_norm(node, graph, training):
            return _fold_batch_norm(node.get("eps", 1e-3), *inputs)
        if not training or node.get("use_global_stats", False):
            return Node("FixedBatchNorm", node.name, attrs, inputs)
        layer = Node("SyncBatchNorm" if syncbn else "TrainingBatchNorm", node.name, attrs, inputs[:3])
        for output, edge in enumerate(inputs[3:], 1):
            statistics[Edge(layer, output)] = RunningStatistic(edge.node.name, node.get("momentum", 0.9))
        return layer

    outputs = graph.rewrite(substitute).outputs
    return Graph([*outputs, *statistics], len(graph.input_names)), list(statistics.values())


def _fold_batch_norm(epsilon: float, x: Edge, gamma: Edge, beta: Edge, mean: Edge, variance: Edge) -> Node:
    """Return the convolution ``x`` with rescaled parameters, which are constants if the originals are."""

    def apply(op: str, *inputs: Edge, **attrs: object) -> Edge:
        return Edge(Node(op, op, {name: str(value) for name, value in attrs.items()}, list(inputs)))

    source, weight, *bias = x.node.inputs
    scale = apply("elemwise_mul", gamma, apply("rsqrt", apply("_plus_scalar", variance, scalar=epsilon)))
    weight = apply("broadcast_mul", weight, apply("Reshape", scale, shape=(-1, 1, 1, 1)))
    centered_mean = apply("elemwise_sub", mean, *bias) if bias else mean
    shift = apply("elemwise_sub", beta, apply("elemwise_mul", centered_mean, scale))
    return replace(x.node, inputs=[source, weight, shift])
