"""The traced graph, which backends execute and exporters translate."""

from gluonseg.graph.graph import Graph, trace_graph
from gluonseg.graph.nodes import VARIABLE, Edge, Node, get_input_name, get_operator
from gluonseg.graph.shapes import SizedGraph

__all__ = ["VARIABLE", "Edge", "Graph", "Node", "SizedGraph", "get_input_name", "get_operator", "trace_graph"]
