"""Matchers for the subgraphs that backends fuse."""

from typing import NamedTuple

from gluonseg.graph.graph import Graph
from gluonseg.graph.nodes import VARIABLE, Node

_PERMUTE_HEADS = ("Reshape", "transpose", "Reshape")


class AttentionMatch(NamedTuple):
    """Multi-head attention from its query, key and value ``projections`` to the concatenated heads.

    ``interior_nodes`` includes the projections. No node outside the match reads any of them.
    """

    interior_nodes: list[Node]
    projections: list[Node]
    head_count: int
    scale: float


def match_attention(node: Node, graph: Graph) -> AttentionMatch | None:
    """Match :class:`gluonseg.nn.attention.Attention` where ``node`` is the input of its output layer."""
    if not (output_path := _match_path(node, *_PERMUTE_HEADS, "batch_dot", "softmax", "batch_dot")):
        return None
    *_, weighted_sum, softmax, scores = output_path
    input_paths = [
        _match_path(scores.source, *_PERMUTE_HEADS, "_mul_scalar", "FullyConnected"),
        _match_path(scores.inputs[1].node, *_PERMUTE_HEADS, "FullyConnected"),
        _match_path(weighted_sum.inputs[1].node, *_PERMUTE_HEADS, "FullyConnected"),
    ]
    if not all(input_paths):
        return None
    interior_nodes = [*output_path[1:], *(member for path in input_paths for member in path)]
    head_count = input_paths[0][2].get("shape")[-2]
    is_attention = (
        all(graph.get_sole_consumer(member) for member in interior_nodes)
        and all(
            _get_permutation(path) == [(-3, -2), (0, 2, 1, 3), (0, 0, head_count, -1)] for path in input_paths
        )
        and _get_permutation(output_path) == [(0, 0, -1), (0, 2, 1, 3), (-4, -1, head_count, -2)]
        and softmax.get("axis", -1) == -1
        and scores.get("transpose_b")
        and not (
            scores.get("transpose_a") or weighted_sum.get("transpose_a") or weighted_sum.get("transpose_b")
        )
    )
    if not is_attention:
        return None
    projections = [path[-1] for path in input_paths]
    return AttentionMatch(interior_nodes, projections, head_count, input_paths[0][-2].get("scalar"))


def is_foldable_batch_norm(node: Node, graph: Graph, training: bool) -> bool:
    """Return whether ``node`` is a BatchNorm with fixed statistics that can fold into its convolution."""
    return (
        node.op == "BatchNorm"
        and (not training or node.get("use_global_stats", False))
        and not node.get("fix_gamma", True)
        and node.get("axis", 1) == 1
        and is_layer_epilogue(node, graph, "Convolution")
    )


def is_layer_epilogue(node: Node, graph: Graph, layer_op: str) -> bool:
    """Return whether only ``node`` reads a ``layer_op`` node, and the other inputs of both are variables."""
    layer = node.source
    return (
        layer.op == layer_op
        and graph.get_sole_consumer(layer) is node
        and get_parameter_names(layer, node) is not None
    )


def get_parameter_names(*nodes: Node) -> list[str] | None:
    """Return the names of the inputs after each node's first, or None if any of them is computed."""
    sources = [edge.node for node in nodes for edge in node.inputs[1:]]
    return [source.name for source in sources] if all(source.op == VARIABLE for source in sources) else None


def _match_path(node: Node, *operators: str) -> list[Node]:
    """Return ``node`` and its chain of first inputs if they are ``operators``, or else an empty list."""
    path = [node]
    for name in operators:
        if path[-1].op != name:
            return []
        path.append(path[-1].source)
    return path[:-1]


def _get_permutation(path: list[Node]) -> list[tuple[int, ...]]:
    return [node.get("shape") or node.get("axes") for node in path[: len(_PERMUTE_HEADS)]]
