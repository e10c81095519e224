"""Graph rewrites that do not depend on the backend or the input size."""

from collections.abc import Callable, Collection
from dataclasses import replace

from gluonseg.graph.graph import Graph
from gluonseg.graph.nodes import Edge, Node


def disable_cudnn_dropout(graph: Graph) -> Graph:
    """Make MXNet use its own dropout on a GPU, because ``mx.random.seed`` does not reseed cuDNN's."""

    def substitute(node: Node, get_copy: Callable[[Edge], Edge]) -> Node | None:
        return _copy_with(node, get_copy, cudnn_off="True") if node.op == "Dropout" else None

    return graph.rewrite(substitute)


def freeze_batch_norms(graph: Graph, frozen_names: Collection[str]) -> Graph:
    """Make each BatchNorm whose running mean is in ``frozen_names`` use and keep its running statistics."""

    def substitute(node: Node, get_copy: Callable[[Edge], Edge]) -> Node | None:
        if node.op != "BatchNorm" or node.inputs[3].node.name not in frozen_names:
            return None
        return _copy_with(node, get_copy, use_global_stats="True")

    return graph.rewrite(substitute)


def _copy_with(node: Node, get_copy: Callable[[Edge], Edge], **attrs: str) -> Node:
    return replace(node, attrs=node.attrs | attrs, inputs=list(map(get_copy, node.inputs)))
