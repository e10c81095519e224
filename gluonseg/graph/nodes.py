"""The nodes and edges of a traced graph."""

import ast
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

VARIABLE = "null"
"""MXNet's operator name for an input or a parameter."""


class Edge(NamedTuple):
    """One output of a node."""

    node: Node
    output: int = 0


@dataclass(eq=False)
class Node:
    """An operator or a variable. ``attrs`` holds MXNet's attribute strings."""

    op: str
    name: str
    attrs: dict[str, str] = field(default_factory=dict)
    inputs: list[Edge] = field(default_factory=list, repr=False)

    @property
    def source(self) -> Node:
        """The node that produces the first input."""
        return self.inputs[0].node

    def get(self, attribute: str, default: Any = None) -> Any:
        """Return an attribute as a Python value."""
        return _parse_attribute(self.attrs[attribute]) if attribute in self.attrs else default


def get_input_name(index: int) -> str:
    return f"input{index}"


def get_operator(F: Any, name: str) -> Any:
    """Return the function in ``mx.sym`` or ``mx.nd`` for an operator's registered name."""
    if name.startswith("_contrib_"):
        return getattr(F.contrib, name.removeprefix("_contrib_"))
    return getattr(F._internal if name.startswith("_") else F.op, name)


@lru_cache(1024)
def _parse_attribute(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except ValueError, SyntaxError:
        return text
