"""Translation of a traced graph into a PyTorch function that accepts any input size."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, fx

from gluonseg.backends.torch.operators import (
    FULL_PRECISION_OPERATORS,
    IGNORED_ATTRIBUTES,
    LOW_PRECISION_OPERATORS,
    OPERATORS,
)
from gluonseg.errors import UserError
from gluonseg.graph import VARIABLE, Graph, Node
from gluonseg.options import format_option

_OUTPUT_COUNTS = {"TrainingBatchNorm": 3, "SyncBatchNorm": 3}


def create_function(
    graph: Graph,
    weights: Mapping[str, Tensor],
    dtype: torch.dtype,
    device: torch.device,
    compile: bool = False,
) -> Callable[..., tuple[Tensor, ...]]:
    """Return a function from the graph's inputs to its float32 outputs, with heavy operators in ``dtype``.

    Every node that depends only on ``weights`` without ``requires_grad`` is evaluated once, here.
    """
    fx_graph = fx.Graph()
    inputs = {name: fx_graph.placeholder(name) for name in graph.input_names}
    bound_tensors: list[Tensor] = []

    def bind(value: Tensor | fx.Node) -> fx.Node:
        if isinstance(value, fx.Node):
            return value
        with fx_graph.inserting_before():
            bound_tensors.insert(0, value)
            return fx_graph.placeholder(f"tensor{len(bound_tensors)}")

    def call(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        if any(isinstance(value, fx.Node) for value in arguments):
            return fx_graph.call_function(function, tuple(map(bind, arguments)), keywords)
        return function(*arguments, **keywords)

    def translate(node: Node, arguments: list[Any]) -> list[Any]:
        if node.op == VARIABLE:
            value = inputs[node.name] if node.name in inputs else weights[node.name]
            return [bind(value) if isinstance(value, Tensor) and value.requires_grad else value]
        if node.op not in OPERATORS:
            raise UserError(
                f"The torch backend has no operator {node.op} with attributes {node.attrs}. "
                f"Use {format_option('backend', 'mxnet')}."
            )
        if dtype != torch.float32 and node.op in LOW_PRECISION_OPERATORS | FULL_PRECISION_OPERATORS:
            input_dtype = dtype if node.op in LOW_PRECISION_OPERATORS else torch.float32
            arguments = [call(_cast, value, dtype=input_dtype) for value in arguments]
        keywords = {name: node.get(name) for name in sorted(node.attrs.keys() - IGNORED_ATTRIBUTES)}
        result = call(OPERATORS[node.op], *arguments, **keywords, **({} if arguments else {"device": device}))
        if node.op not in _OUTPUT_COUNTS:
            return [result]
        return [
            fx_graph.call_function(operator.getitem, (result, index))
            for index in range(_OUTPUT_COUNTS[node.op])
        ]

    fx_graph.output(
        tuple(bind(call(_cast, value, dtype=torch.float32)) for value in graph.traverse(translate))
    )
    module = fx.GraphModule(torch.nn.Module(), fx_graph)
    function = torch.compile(module, dynamic=False) if compile else module
    return lambda *arguments: function(*bound_tensors, *arguments)


def _cast(x: Tensor, *, dtype: torch.dtype) -> Tensor:
    return x.to(dtype)
