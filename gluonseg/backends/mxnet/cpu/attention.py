"""Self-attention as one dense layer and two batched products that read interleaved heads without a copy.

oneDNN assigns whole heads to threads, so the scores stay in one core's cache.
"""

import math
from typing import Any

import mxnet as mx
from mxnet.symbol import Symbol

from gluonseg.backends.mxnet.cpu.template import cache_as_template
from gluonseg.backends.mxnet.cpu.value import Value, concatenate, split_rows
from gluonseg.graph import Node, SizedGraph
from gluonseg.graph.patterns import AttentionMatch, get_parameter_names, match_attention

MAX_SCORES_PER_GROUP = 2**23


def match_self_attention(node: Node, graph: SizedGraph) -> AttentionMatch | None:
    """Match attention whose three projections read the same tokens, keep their width and have biases."""
    if not (match := match_attention(node, graph)):
        return None
    is_self_attention = len({layer.inputs[0] for layer in match.projections}) == 1 and all(
        graph.get_shape(layer) == graph.get_shape(node) and len(get_parameter_names(layer) or ()) == 2
        for layer in match.projections
    )
    return match if is_self_attention else None


def interleave_projections(match: AttentionMatch, F: Any, *arrays: Any) -> list[Any]:
    """Merge three (weight, bias) pairs into one that outputs each head's query, key and value in turn."""
    # The operator itself divides by the square root of the head width.
    scale = match.scale * math.sqrt(len(arrays[0]) / match.head_count)
    merged = []
    for query, *key_and_value in (arrays[::2], arrays[1::2]):
        heads = (array.reshape((-4, match.head_count, -1, -2)) for array in (query * scale, *key_and_value))
        merged.append(F.stack(*heads, axis=1).reshape((-3, -2)).reshape((-3, -2)))
    return merged


def build_self_attention(node: Node, x: Value, match: AttentionMatch, arrays: list[Symbol]) -> Value:
    """``arrays`` are the result of :func:`interleave_projections`. Traced names key int8 calibrations."""
    (batch, token_count, width), head_count = x.shape, match.head_count
    group_sizes = range(1, max(MAX_SCORES_PER_GROUP // token_count**2, 1) + 1)[:head_count]
    group_size = max(size for size in group_sizes if head_count % size == 0)
    rows = mx.sym.FullyConnected(
        x.plain, *arrays, num_hidden=3 * width, flatten=False, name=match.projections[0].name
    ).reshape((-3, 0))
    outputs = [_build_head_groups([part], head_count, group_size, width) for part in split_rows(rows, batch)]
    return Value(x.shape, "plain", concatenate(outputs).reshape(x.shape, name=node.name))


@cache_as_template
def _build_head_groups(inputs: list[Symbol], head_count: int, group_size: int, width: int) -> Symbol:
    rows, group_width, outputs = inputs[0].reshape((0, 1, -1)), 3 * width * group_size // head_count, []
    for start in range(0, 3 * width, group_width):
        group = rows if group_size == head_count else rows.slice_axis(2, start, start + group_width)
        weights = mx.sym.contrib.interleaved_matmul_selfatt_qk(group, heads=group_size).softmax()
        outputs.append(mx.sym.contrib.interleaved_matmul_selfatt_valatt(group, weights, heads=group_size))
    return concatenate(outputs, axis=2).get_backend_symbol("MKLDNN")
