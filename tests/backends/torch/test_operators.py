"""Every operator against MXNet's, forward and backward."""

import mxnet as mx
import numpy as np
import pytest
import torch

from gluonseg.backends.torch.operators import OPERATORS
from gluonseg.backends.torch.passes import optimize_graph
from gluonseg.backends.torch.program import create_function
from gluonseg.graph import trace_graph
from gluonseg.nn.attention import Attention
from tests.backends.support import compute_relative_error, create_torch_backend

F, MAP, MATRIX = mx.sym, (2, 4, 7, 6), (5, 4)


def to_ids(x, count):
    return F.BlockGrad(F.ceil(F.clip(x * 2, -1, count - 1)))


# Each case is a function of symbols and the shapes of its inputs.
CASES = {
    "elementwise": (lambda a, b: (a + b) * (a - b) / (F.abs(b) + 1), MAP, MAP),
    "broadcast": (
        lambda a, b: F.broadcast_div(F.broadcast_mul(F.broadcast_add(a, b), F.broadcast_sub(a, b)), F.exp(b)),
        MAP,
        (4, 1, 1),
    ),
    "scalars": (lambda x: (2 - x) * 3 / 4 - 1 + 2 / (F.abs(x) + 1) ** 1.5, MAP),
    "limits": (lambda x: F.maximum(x, 0.1) * F.minimum(x, 0.7) + F.clip(x, -0.5, 0.5), MAP),
    "comparisons": (
        lambda a, b: (
            a * F.BlockGrad((a > 0) + (b >= 0.5) + F.broadcast_greater_equal(a, b))
            + b * F.BlockGrad(F.broadcast_equal(F.ceil(a), F.ceil(b)))
        ),
        MAP,
        MAP,
    ),
    "roots": (lambda x: F.add_n(F.sqrt(x * x + 1), F.rsqrt(x * x + 2), F.relu(x), F.sigmoid(x)), MAP),
    "logarithm": (lambda x: F.log(x * x + 1), MAP),
    **{
        kind: (lambda x, kind=kind: F.Activation(x, kind), MAP)
        for kind in ("relu", "sigmoid", "tanh", "softrelu")
    },
    "leaky": (lambda x: F.LeakyReLU(x, slope=0.1) + F.LeakyReLU(x, act_type="gelu") + F.hard_sigmoid(x), MAP),
    "copies": (lambda x: F.cast(F.identity(x), "float32") + F.Dropout(x, 0.0), MAP),
    "concat": (lambda a, b: F.concat(a, b, dim=2), MAP, (2, 4, 1, 6)),
    "convolution": (
        lambda x, w, b: F.Convolution(
            x, w, b, kernel=(3, 3), num_filter=6, stride=(2, 1), pad=(2, 2), dilate=(2, 2)
        ),
        MAP,
        (6, 4, 3, 3),
        (6,),
    ),
    "grouped": (
        lambda x, w: F.Convolution(x, w, kernel=(3, 3), num_filter=4, num_group=4, no_bias=True),
        MAP,
        (4, 1, 3, 3),
    ),
    "deconvolution": (
        lambda x, w: F.Deconvolution(
            x, w, kernel=(3, 3), num_filter=5, stride=(2, 2), pad=(1, 1), adj=(1, 1)
        ),
        MAP,
        (4, 5, 3, 3),
    ),
    "dense": (lambda x, w, b: F.FullyConnected(x, w, b, num_hidden=3, flatten=False), MAP, (3, 6), (3,)),
    "flat dense": (lambda x, w: F.FullyConnected(x, w, num_hidden=3, no_bias=True), (2, 3, 2), (3, 6)),
    "layer norm": (lambda x, g, b: F.LayerNorm(x, g, b, axis=1, eps=1e-3), MAP, (4,), (4,)),
    "max pool": (lambda x: F.Pooling(x, (3, 3), "max", stride=(2, 2), pad=(1, 1)), MAP),
    "ceil pool": (lambda x: F.Pooling(x, (2, 2), "max", stride=(2, 2), pooling_convention="full"), MAP),
    "average pool": (lambda x: F.Pooling(x, (3, 3), "avg", pad=(1, 1)), MAP),
    "global pool": (lambda x: F.Pooling(x, (1, 1), "avg", global_pool=True), MAP),
    **{
        f"resize {corners}": (
            lambda x, corners=corners: F.contrib.BilinearResize2D(
                x, height=17, width=4, align_corners=corners
            ),
            MAP,
        )
        for corners in (False, True)
    },
    "upsample": (lambda x: F.UpSampling(x, scale=2, sample_type="nearest"), MAP),
    "pad": (lambda x: F.pad(x, "edge", (0, 0, 0, 0, 0, 3, 1, 2)), MAP),
    "reshape": (lambda x: x.reshape((0, -4, 2, -1, -2)).reshape((-3, 0, -4, -1, 1, 0)).reshape((2, -1)), MAP),
    "reshape like": (
        lambda x, like: F.reshape_like(x, F.BlockGrad(like), lhs_begin=1, lhs_end=2, rhs_begin=2, rhs_end=4),
        (2, 42, 3),
        MAP,
    ),
    "broadcast like": (
        lambda x, like: F.broadcast_like(
            F.expand_dims(x, 0), F.BlockGrad(like), lhs_axes=(0,), rhs_axes=(1,)
        ),
        MATRIX,
        MAP,
    ),
    "slices": (
        lambda x, like: F.slice_like(F.slice_axis(x, 1, 1, None), F.BlockGrad(like), (2, 3)),
        MAP,
        (1, 1, 3, 2),
    ),
    "depth to space": (lambda x: F.depth_to_space(x, 2), (1, 8, 3, 2)),
    "transpose": (lambda x: F.transpose(F.transpose(x, (0, 2, 3, 1))), MAP),
    "dot": (lambda a, b: F.dot(a, b), MAP, (6, 3)),
    "transposed dot": (lambda a, b: F.dot(a, b, transpose_a=True, transpose_b=True), MATRIX, (3, 5)),
    "batch dot": (lambda a, b: F.batch_dot(a, b, transpose_b=True), (2, 3, 4), (2, 5, 4)),
    "batch vector dot": (lambda a, b: F.batch_dot(a, b), (2, 1, 4), (2, 4, 5)),
    "softmax": (lambda x: F.softmax(x, axis=1) + F.log_softmax(x), MAP),
    "reductions": (lambda x: F.broadcast_add(F.mean(x, axis=(2, 3), keepdims=True), F.sum(x)), MAP),
    "ranges": (
        lambda x: F.broadcast_mul(
            x, F.arange(-2, 2) + F.BlockGrad(F.contrib.arange_like(F.BlockGrad(x), axis=1))
        ),
        MATRIX,
    ),
    "diagonal": (F.diag, (4, 4)),
    "pick": (lambda x, ids: F.pick(x, to_ids(ids, 4)), MATRIX, (5,)),
    "take": (lambda x, ids: F.take(x, to_ids(ids, 4), axis=1), MATRIX, (7,)),
    "strided slice": (lambda x: x.slice((None, 1), (4, None), (2, 2)), MATRIX),
    "argsort": (lambda x: x * F.BlockGrad(F.argsort(x)), MATRIX),
    "L2 normalization": (lambda x: F.L2Normalization(x, mode="spatial"), (2, 5, 4)),
    "one hot": (lambda x: x * F.BlockGrad(F.one_hot(F.argmax(x, axis=1) - 1, 4) + F.sort(x)), MATRIX),
}


def compare(graph, inputs, parameters=None):
    """Assert that both backends give the same output and input gradients, and return the operators used."""
    backend, parameters = create_torch_backend(), parameters or {}
    arrays = {name: mx.nd.array(value) for name, value in zip(graph.input_names, inputs, strict=True)}
    for array in arrays.values():
        array.attach_grad()
    values = arrays | {name: parameter.data() for name, parameter in parameters.items()}
    weights = {name: backend.from_numpy(parameter.data().asnumpy()) for name, parameter in parameters.items()}
    with mx.autograd.record():
        expected = mx.nd.CachedOp(graph.symbol)(*(values[name] for name in graph.symbol.list_inputs()))
    output_gradient = np.random.default_rng(1).normal(size=expected.shape).astype(np.float32)
    expected.backward(mx.nd.array(output_gradient))

    tensors = [backend.from_numpy(value).requires_grad_() for value in inputs]
    optimized, _ = optimize_graph(graph, training=True)
    actual = create_function(optimized, weights, torch.float32, tensors[0].device)(*tensors)[0]
    gradients = torch.autograd.grad(
        actual, tensors, backend.from_numpy(output_gradient), materialize_grads=True
    )
    assert actual.shape == expected.shape
    for ours, theirs in zip(
        (actual, *gradients), (expected, *(array.grad for array in arrays.values())), strict=True
    ):
        assert compute_relative_error(backend.to_numpy(ours), theirs.asnumpy()) < 1e-4
    return {node.op for node in optimized.nodes}


def trace_case(name):
    function, *shapes = CASES[name]
    rng = np.random.default_rng(0)
    graph = trace_graph(lambda *inputs: [function(*inputs)], len(shapes))
    return graph, [rng.normal(size=shape).astype(np.float32) for shape in shapes]


@pytest.mark.parametrize("name", CASES)
def test_operator_matches_mxnet(name):
    compare(*trace_case(name))


@pytest.mark.parametrize(
    ("operator", "create_layer", "shapes"),
    [
        ("TrainingBatchNorm", lambda: mx.gluon.nn.BatchNorm(in_channels=4), [MAP]),
        ("FixedBatchNorm", lambda: mx.gluon.nn.BatchNorm(in_channels=4, use_global_stats=True), [MAP]),
        ("Attention", lambda: Attention(16, 2), [(2, 5, 16), (2, 3, 16)]),
    ],
)
def test_fused_operator_matches_mxnet(operator, create_layer, shapes):
    layer, rng = create_layer(), np.random.default_rng(0)
    layer.initialize()
    parameters = dict(layer.collect_params())
    for parameter in parameters.values():
        parameter.set_data(
            mx.nd.array(rng.uniform(0.2, 1, parameter.shape) * rng.choice([1, 0.1], parameter.shape))
        )
    graph = trace_graph(lambda *inputs: [layer(*inputs)], len(shapes), parameters)
    assert operator in compare(
        graph, [rng.normal(size=shape).astype(np.float32) for shape in shapes], parameters
    )


def test_every_operator_has_a_case():
    covered = {node.op for name in CASES for node in trace_case(name)[0].nodes}
    # Two processes test SyncBatchNorm, in tests/training/test_launch.py.
    assert OPERATORS.keys() - covered == {"Attention", "FixedBatchNorm", "TrainingBatchNorm", "SyncBatchNorm"}


@pytest.mark.parametrize("axes", [(), (2, 3)])
def test_dropout_drops_and_rescales_along_its_axes(axes):
    torch.manual_seed(0)
    output = OPERATORS["Dropout"](torch.ones(20, 50, 3, 3), p=0.25, axes=axes)
    assert output.unique().tolist() == pytest.approx([0, 4 / 3])
    assert (output == 0).float().mean().item() == pytest.approx(0.25, abs=0.04)
    assert bool((output == output[..., :1, :1]).all()) == bool(axes)
