"""Operators and attributes that a custom head may use. The tests of whole models cover the others."""

import mxnet as mx
import numpy as np
import pytest

from gluonseg import UserError
from gluonseg.graph import trace_graph
from gluonseg.inference.export.builder import OnnxBuilder
from gluonseg.inference.export.operators import translate_graph
from gluonseg.nn.resize import pool_adaptive_average

onnxruntime = pytest.importorskip("onnxruntime", reason="ONNX Runtime has no build for this Python")

F = mx.sym
FUNCTIONS = {
    "sub-pixel": lambda x: F.depth_to_space(x, 2),
    "gates": lambda x: F.add_n(F.sigmoid(x), F.relu(x), F.Activation(x, "tanh")) / 3,
    "means": lambda x: F.broadcast_sub(F.mean(x, axis=(2, 3), keepdims=True), F.sum(x, 1, True)),
    "average": lambda x: F.Pooling(x, kernel=(3, 3), stride=(2, 2), pad=(1, 1), pool_type="avg"),
    "global": lambda x: F.Pooling(x, global_pool=True, pool_type="avg"),
    "adaptive": lambda x: pool_adaptive_average(F, x, 6),
    "codes": lambda x: x.reshape((0, -4, 2, -1, -3)).reshape((-3, -2)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_one_translation_serves_every_size(name):
    builder = OnnxBuilder()
    output = translate_graph(builder, trace_graph(lambda x: [FUNCTIONS[name](x)], 1), "x")
    model = builder.create_model(name, {"x": None}, {output: None})
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for shape in [(1, 8, 4, 4), (2, 12, 7, 13)]:
        x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
        expected = FUNCTIONS[name](F.var("x")).eval(x=mx.nd.array(x))[0].asnumpy()
        np.testing.assert_allclose(session.run(None, {"x": x})[0], expected, atol=1e-5)


def test_an_operator_without_a_translation_is_named():
    with pytest.raises(UserError, match="arctan"):
        translate_graph(OnnxBuilder(), trace_graph(lambda x: [F.arctan(x)], 1), "x")
