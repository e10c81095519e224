"""A size-independent computation graph, its tracing and its one traversal."""

import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import mxnet as mx
from mxnet.gluon import Parameter
from mxnet.symbol import Symbol

from gluonseg.graph.nodes import VARIABLE, Edge, Node, get_input_name, get_operator

AUXILIARY_PREFIX = "auxiliary_"


class Graph:
    """Computes ``outputs`` from ``input0``, ``input1``, ... and parameters, by their checkpoint names."""

    def __init__(self, outputs: Sequence[Edge], input_count: int) -> None:
        self.outputs = list(outputs)
        self.input_names = [get_input_name(index) for index in range(input_count)]
        self.nodes = _sort_topologically(self.outputs)
        self._consumers: dict[Edge, list[Node | None]] = {edge: [None] for edge in self.outputs}
        for node in self.nodes:
            for edge in node.inputs:
                self._consumers.setdefault(edge, []).append(node)

    @property
    def parameter_names(self) -> list[str]:
        return [node.name for node in self.nodes if node.op == VARIABLE and node.name not in self.input_names]

    def get_sole_consumer(self, node: Node) -> Node | None:
        """Return the only node that reads ``node``, or None if there are several or it is a graph output."""
        first, *others = self._consumers[Edge(node)]
        return None if others else first

    def traverse[Value](self, visit: Callable[[Node, list[Value]], Sequence[Value]]) -> list[Value]:
        """Call ``visit(node, input_values)`` in topological order, and return the graph's output values.

        ``visit`` returns one value for each output of the node.
        """
        values: dict[Node, Sequence[Value]] = {}
        for node in self.nodes:
            values[node] = visit(node, [values[source][output] for source, output in node.inputs])
        return [values[node][output] for node, output in self.outputs]

    def rewrite(self, substitute: Callable[[Node, Callable[[Edge], Edge]], Node | None]) -> Graph:
        """Return a copy in which ``substitute(node, get_copy)`` replaces each node for which it is not None.

        ``get_copy`` maps an earlier edge of this graph to the copy's. Unreachable nodes are dropped.
        """
        copies: dict[Node, Node] = {}

        def get_copy(edge: Edge) -> Edge:
            return Edge(copies[edge.node], edge.output)

        for node in self.nodes:
            copies[node] = substitute(node, get_copy) or replace(
                node, inputs=list(map(get_copy, node.inputs))
            )
        return Graph(list(map(get_copy, self.outputs)), len(self.input_names))

    @cached_property
    def symbol(self) -> Symbol:
        """The graph as an MXNet symbol."""

        def create_symbols(node: Node, inputs: list[Symbol]) -> list[Symbol]:
            if node.op == VARIABLE:
                return [mx.sym.var(node.name, shape=node.get("__shape__"))]
            return list(get_operator(mx.sym, node.op)(*inputs, **node.attrs, name=node.name))

        return mx.sym.Group(self.traverse(create_symbols))


def trace_graph(
    function: Callable[..., Sequence[Symbol]],
    input_count: int,
    parameters: Mapping[str, Parameter] | None = None,
) -> Graph:
    """Trace ``function``, which maps ``input_count`` symbols to a list of symbols.

    Operators are named by their position, which is stable across runs: int8 calibrations are keyed by it.
    Those whose name starts with ``AUXILIARY_PREFIX`` are counted apart, so adding them renames no other.
    """
    inputs = [mx.sym.var(get_input_name(index)) for index in range(input_count)]
    description = serialize_symbol(mx.sym.Group(list(function(*inputs))))
    checkpoint_names = {parameter.name: name for name, parameter in (parameters or {}).items()}
    nodes: list[Node] = []
    positions = {"n": itertools.count(), AUXILIARY_PREFIX: itertools.count()}
    for entry in description["nodes"]:
        prefix = AUXILIARY_PREFIX if entry["name"].startswith(AUXILIARY_PREFIX) else "n"
        name, attrs = f"{prefix}{next(positions[prefix])}", entry.get("attrs", {})
        if entry["op"] == VARIABLE:
            name = checkpoint_names.get(entry["name"], entry["name"])
            attrs = {key: value for key, value in attrs.items() if key == "__shape__"}
        else:
            attrs = {key: value for key, value in attrs.items() if not key.startswith("__")}
        edges = [Edge(nodes[source], output) for source, output, _ in entry["inputs"]]
        nodes.append(Node(entry["op"], name, attrs, edges))
    return Graph([Edge(nodes[source], output) for source, output, _ in description["heads"]], input_count)


def serialize_symbol(symbol: Symbol) -> dict[str, Any]:
    # With remove_amp_cast=True, MXNet copies the graph and leaks the copy.
    return json.loads(symbol.tojson(remove_amp_cast=False))


def _sort_topologically(outputs: Sequence[Edge]) -> list[Node]:
    """Return the nodes in depth-first post-order, as MXNet does. Deep models exceed the recursion limit."""
    ordered: dict[Node, None] = {}
    stack = [(edge.node, False) for edge in reversed(outputs)]
    while stack:
        node, is_expanded = stack.pop()
        if is_expanded:
            ordered[node] = None
        elif node not in ordered:
            stack += [(node, True), *((edge.node, False) for edge in reversed(node.inputs))]
    return list(ordered)
