"""Inference with oneDNN's 8-bit layers, from activation ranges that are calibrated on real images."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import mxnet as mx
import numpy as np
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol

from gluonseg.backends.mxnet.cpu import winograd
from gluonseg.backends.mxnet.cpu.lowering import Lowering
from gluonseg.backends.mxnet.cpu.program import CompiledGraph, Program, bind_symbol
from gluonseg.backends.mxnet.internals import quantize_symbol, set_activation_ranges
from gluonseg.errors import UserError
from gluonseg.graph import VARIABLE, SizedGraph, get_input_name
from gluonseg.graph.graph import serialize_symbol
from gluonseg.graph.shapes import Shape
from gluonseg.options import format_option
from gluonseg.runtime import cpu

type Ranges = dict[str, Sequence[float]]
"""Each output's minimum and maximum. If they are absent, the layers that write or read it use floats."""

MIN_WINOGRAD_CHANNELS = 1024
# A few tokens of a large transformer are so far above the 99th percentile that the others would round to 0.
MAX_OUTLIER_RATIO = 50
_TRACED_NODE_NAME = re.compile(r"n\d+")


class _QuantizedGraph(NamedTuple):
    float_symbol: Symbol
    int8_symbol: Symbol
    calibrated_outputs: list[str]
    constants: dict[str, NDArray]


class Int8Program(Program):
    """A program with fixed weights and one input. Set ``ranges`` or call :meth:`calibrate` first."""

    ranges: Ranges

    def calibrate(self, inputs: Iterable[NDArray]) -> None:
        """Set each range to the mean of the per-input minima and maxima, which is robust to an outlier."""
        extremes, outlier_names = defaultdict(list), set()
        for x in inputs:
            graph = self._quantize(x.context, SizedGraph(self.graph, [x.shape]), set(), set())
            internals = graph.float_symbol.get_internals()
            probes = mx.sym.Group([internals[name] for name in graph.calibrated_outputs])
            outputs = bind_symbol(probes, self._get_store(x.context), graph.constants, is_static=False)([x])
            for name, output in zip(graph.calibrated_outputs, outputs, strict=True):
                array = output.asnumpy()
                extremes[name].append((array.min(), array.max()))
                if _has_outlier_tokens(array):
                    outlier_names.add(name)
        self.ranges = {
            name: () if name in outlier_names else np.mean(pairs, axis=0).tolist()
            for name, pairs in extremes.items()
        }

    def _compile(
        self, context: mx.Context, shapes: Sequence[Shape], is_training: bool, is_recording: bool
    ) -> CompiledGraph:
        sized_graph = SizedGraph(self.graph, shapes)
        outlier_names = {name for name, bounds in self.ranges.items() if not bounds}
        graph = self._quantize(context, sized_graph, _select_winograd_layers(sized_graph), outlier_names)
        if missing_names := [name for name in graph.calibrated_outputs if name not in self.ranges]:
            raise UserError(
                f"The int8 calibration does not fit this model: it has no range for {missing_names[0]}. "
                f"Calibrate it again with {format_option('calibrate')}."
            )
        ranges = {name: self.ranges[name] for name in graph.calibrated_outputs}
        symbol = _fuse_requantization(set_activation_ranges(graph.int8_symbol, ranges))
        return bind_symbol(symbol, self._get_store(context), graph.constants, is_static=True)

    def _quantize(
        self, context: mx.Context, graph: SizedGraph, winograd_layers: set[str], outlier_names: set[str]
    ) -> _QuantizedGraph:
        lowering = Lowering(graph, self._get_store(context), winograd_layers=winograd_layers)
        fused = lowering.build_symbol().get_backend_symbol("MKLDNN_QUANTIZE")
        symbol, layer_names, other_names = _assign_stable_names(fused)
        other_names += _find_adjacent_nodes(symbol, outlier_names)
        # The first and last layers stay in float32: they are cheap, and the most sensitive to quantisation.
        int8_symbol, calibrated_outputs = quantize_symbol(
            symbol,
            excluded_names=[*other_names, layer_names[0], layer_names[-1]],
            parameter_names=[name for name in symbol.list_inputs() if name != get_input_name(0)],
        )
        return _QuantizedGraph(symbol, int8_symbol, calibrated_outputs, lowering.constants.arrays)


def _has_outlier_tokens(array: np.ndarray) -> bool:
    return array.ndim == 3 and abs(array).max() > MAX_OUTLIER_RATIO * np.percentile(abs(array), 99)


def _find_adjacent_nodes(symbol: Symbol, output_names: set[str]) -> list[str]:
    """Return the operators that write or read one of ``output_names``."""
    return [
        node.name
        for node in (symbol.get_internals() if output_names else ())
        if (inputs := node.get_children()) is not None
        and output_names & {*node.list_outputs(), *inputs.list_outputs()}
    ]


def _select_winograd_layers(graph: SizedGraph) -> set[str]:
    """Return the penultimate convolution if Winograd is faster than int8, as on CPUs without VNNI.

    The last layer reads float32 in either case, so the calibration is the same on every machine.
    """
    if cpu.has_instruction_set("avx512f") or cpu.has_instruction_set("avx_vnni"):
        return set()
    return {
        node.name
        for node in [node for node in graph.nodes if node.op == "Convolution"][-2:-1]
        if winograd.is_profitable(node, shape := graph.get_shape(*node.inputs[0]), is_inference=True)
        and shape[1] >= MIN_WINOGRAD_CHANNELS
        and shape[1] % cpu.VECTOR_WIDTH == 0
    }


def _assign_stable_names(symbol: Symbol) -> tuple[Symbol, list[str], list[str]]:
    """Give layers and their inputs size-independent names. Also return the quantisable and other names."""
    description = serialize_symbol(symbol)
    nodes, layer_names = description["nodes"], []
    for node in nodes:
        if node["op"] == "Concat" and node["attrs"]["dim"] == "0":
            node["op"] = "_rnn_param_concat"  # equivalent, and the quantiser logs no warning for it
        if (fused_nodes := _get_fused_nodes(node)) and _TRACED_NODE_NAME.fullmatch(fused_nodes[0]["name"]):
            node["name"] = fused_nodes[0]["name"]
            layer_names.append(node["name"])
            for index, source in enumerate(nodes[source] for source, *_ in node["inputs"]):
                if source["op"] != VARIABLE and not _TRACED_NODE_NAME.match(source["name"]):
                    source["name"] = f"{node['name']}_input{index}"
    other_names = [
        node["name"] for node in nodes if node["op"] != VARIABLE and node["name"] not in layer_names
    ]
    return mx.sym.load_json(json.dumps(description)), layer_names, other_names


def _fuse_requantization(symbol: Symbol) -> Symbol:
    """Fuse each change of scale into the preceding layer."""
    description = serialize_symbol(symbol.get_backend_symbol("MKLDNN_QUANTIZE"))
    for node in description["nodes"]:
        fused_nodes = _get_fused_nodes(node)
        # A fused node caches its first call's weights. For a single float operator that only costs memory,
        # and in attention, whose weight operands are the keys and values, it returns stale results.
        is_float_layer = "quantized" not in node.get("attrs", {}) and "selfatt" not in node["op"]
        if len(fused_nodes) == 1 and is_float_layer:
            node.update(op=fused_nodes[0]["op"], attrs=fused_nodes[0]["attrs"])
            del node["subgraphs"]
    return mx.sym.load_json(json.dumps(description))


def _get_fused_nodes(node: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the operators inside a fused node of a serialised symbol."""
    subgraphs = node.get("subgraphs", ())
    return [member for subgraph in subgraphs for member in subgraph["nodes"] if member["op"] != VARIABLE]
