import mxnet as mx
import numpy as np

from gluonseg.graph import SizedGraph, trace_graph
from gluonseg.graph.passes import disable_cudnn_dropout, freeze_batch_norms
from gluonseg.graph.patterns import match_attention
from gluonseg.model_zoo.tracing import trace_prediction
from tests.backends.support import create_model


def test_the_symbol_of_a_graph_computes_the_traced_function():
    def compute(a, b):
        first, second = mx.sym.split(a * 2, 2, axis=0)
        return [first - second, mx.sym.dot(a, b)]

    graph, a, b = trace_graph(compute, 2), np.arange(6.0).reshape(2, 3), np.ones((3, 4))
    outputs = graph.symbol.eval(input0=mx.nd.array(a), input1=mx.nd.array(b))
    np.testing.assert_array_equal(outputs[0].asnumpy(), 2 * (a[:1] - a[1:]))
    np.testing.assert_array_equal(outputs[1].asnumpy(), a @ b)
    assert [SizedGraph(graph, [a.shape, b.shape]).get_shape(*edge) for edge in graph.outputs] == [
        (1, 3),
        (2, 4),
    ]


def test_names_do_not_depend_on_earlier_models():
    first, second = (trace_prediction(create_model("fcn")) for _ in range(2))
    assert [node.name for node in first.nodes] == [node.name for node in second.nodes]
    assert "backbone.layer1.0.conv1.weight" in first.parameter_names


def test_passes_change_only_their_nodes_and_leave_the_original():
    graph = trace_prediction(create_model("fcn"))
    attrs = [dict(node.attrs) for node in graph.nodes]
    rewritten = disable_cudnn_dropout(freeze_batch_norms(graph, {"backbone.bn1.running_mean"}))
    changes = [
        (node.op, dict(node.attrs.items() - old.items()))
        for node, old in zip(rewritten.nodes, attrs, strict=True)
        if node.attrs != old
    ]
    assert changes == [("BatchNorm", {"use_global_stats": "True"}), ("Dropout", {"cudnn_off": "True"})]
    assert [node.attrs for node in graph.nodes] == attrs


def test_each_attention_layer_is_matched_once():
    graph = trace_prediction(create_model("segformer", "mit_b0"))
    matches = [match for node in graph.nodes if (match := match_attention(node, graph))]
    assert [match.head_count for match in matches] == [1, 1, 2, 2, 5, 5, 8, 8]
