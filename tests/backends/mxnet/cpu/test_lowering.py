"""The optimised graph against the same network run imperatively."""

import ctypes
from contextlib import contextmanager
from unittest import mock

import mxnet as mx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mxnet import autograd
from mxnet.gluon import nn

from gluonseg.backends.mxnet.cpu import (
    OptimizedBlock,
    Program,
    attention,
    matrices,
    winograd,
    winograd_operator,
)
from gluonseg.backends.mxnet.cpu.arrays import ParameterStore
from gluonseg.backends.mxnet.cpu.convolution import (
    TapwiseConvolution,
    WideSubpixelConvolution,
    WinogradConvolution,
)
from gluonseg.backends.mxnet.cpu.lowering import Lowering
from gluonseg.backends.mxnet.internals import get_named_parameters
from gluonseg.graph import SizedGraph, trace_graph
from gluonseg.graph.graph import serialize_symbol
from gluonseg.model_zoo import get_fcn
from gluonseg.model_zoo.backbones.mobilenet import SqueezeExcitation
from gluonseg.nn.attention import Attention
from gluonseg.nn.layers import dense
from gluonseg.nn.resize import crop_like, pool_adaptive_average, resize_like


class FunctionBlock(OptimizedBlock):
    def __init__(self, function, *blocks):
        super().__init__()
        self.function = function
        for block in blocks:
            self.register_child(block)
        self.initialize()
        rng = np.random.default_rng(0)
        for name, parameter in self.collect_params().items():
            low = 0.5 if name.endswith(("var", "gamma")) else -0.5
            parameter.set_data(mx.nd.array(rng.uniform(low, low + 1, parameter.shape)))

    def hybrid_forward(self, F, x):
        return (self.function(F, x),)


@pytest.fixture(autouse=True, scope="module")
def disable_thresholds():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(winograd, "MIN_EFFECTIVE_WIDTH", 0)
        patch.setattr(winograd, "MIN_INFERENCE_TILES", 0)
        patch.setattr(winograd, "MIN_TRAINING_TILES", 0)
        patch.setattr(winograd_operator, "MAX_CHUNK_CHANNELS", 12)
        patch.setattr(WideSubpixelConvolution, "MIN_CHANNELS", 16)
        patch.setattr(winograd, "MIN_PRODUCT_MULTIPLICATIONS", 0)
        patch.setattr(matrices, "MIN_CONVOLUTION_TOKENS", 10)
        patch.setattr(matrices, "MIN_SEPARATE_PRODUCT", 0)
        yield


def compute_outputs_and_gradients(net, array, optimize, train_mode):
    net.hybridize(optimize)
    x = mx.nd.array(array)
    x.attach_grad()
    predicted = net(x)[0].asnumpy()
    statistics = {item: item.data().copy() for item in net.collect_params(".*running").values()}
    with autograd.record(train_mode=train_mode):
        (y,) = net(x)
    y.backward(mx.nd.array(np.random.default_rng(1).normal(size=y.shape)), train_mode=train_mode)
    trained = [item.grad() for item in net.collect_params().values() if item.grad_req != "null"]
    results = [predicted, y.asnumpy(), x.grad.asnumpy(), *(item.asnumpy() for item in trained)]
    for parameter, value in statistics.items():
        parameter.set_data(value)
    return results


def assert_optimized_matches(net, shape, train_mode=True):
    array = np.random.default_rng(2).normal(size=shape)
    optimized, imperative = (
        compute_outputs_and_gradients(net, array, optimize, train_mode) for optimize in (True, False)
    )
    for actual, expected in zip(optimized, imperative, strict=True):
        assert np.abs(actual - expected).max() <= 1e-4 * max(np.abs(expected).max(), 1)


def lower_to_json(net, shape, training=False):
    parameters = get_named_parameters(net)
    graph = SizedGraph(trace_graph(net, 1, parameters), [shape])
    return Lowering(graph, ParameterStore(parameters, parameters, mx.cpu()), training).build_symbol().tojson()


side_lengths = st.integers(3, 21)


ALGORITHM_SETTINGS = {
    "winograd 4x4": [(TapwiseConvolution, "MAX_COST_RATIO", 0)],
    "winograd with panels": [(TapwiseConvolution, "MAX_COST_RATIO", 0), (winograd, "PANEL_SIZE", 4)],
    "winograd 6x6": [
        (TapwiseConvolution, "MAX_COST_RATIO", 0),
        (WinogradConvolution, "TILING", winograd.TILING_6X6),
    ],
    "tapwise": [(TapwiseConvolution, "MAX_COST_RATIO", np.inf)],
}


@pytest.fixture(params=ALGORITHM_SETTINGS, scope="module")
def settings(request):
    return ALGORITHM_SETTINGS[request.param]


@contextmanager
def apply_settings(settings):
    winograd_operator._compile_graph.cache_clear()
    with pytest.MonkeyPatch.context() as patch:
        for setting in settings:
            patch.setattr(*setting)
        yield


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("normalised", [False, True])
def test_3x3_convolution_between_layers_in_onednns_layout(settings, batch, normalised):
    net = nn.HybridSequential()
    for kernel in (1, 3, 3, 1):
        padding = 2 * (kernel // 2)
        net.add(
            nn.Conv2D(16, kernel, padding=padding, dilation=max(padding, 1), use_bias=False, in_channels=16)
        )
        net.add(*[nn.BatchNorm(in_channels=16), nn.Activation("tanh")] * normalised)
    with apply_settings(settings):
        assert_optimized_matches(FunctionBlock(lambda F, x: net(x), net), (batch, 16, 9, 11))


@given(
    st.integers(1, 3),
    side_lengths,
    side_lengths,
    st.sampled_from([1, 1, 2, 3, 4, 12]),
    st.sampled_from([3, 16]),
    st.booleans(),
)
def test_3x3_convolution(settings, batch, height, width, dilation, channels, bias):
    layer = nn.Conv2D(8, 3, padding=dilation, dilation=dilation, use_bias=bias, in_channels=channels)
    with apply_settings(settings):
        assert_optimized_matches(
            FunctionBlock(lambda F, x: layer(x), layer), (batch, channels, height, width)
        )


@given(
    side_lengths, st.sampled_from([1, 3]), st.booleans(), st.sampled_from(["batch", "frozen", "inference"])
)
def test_batchnorm_residual_and_activation(side, kernel, bias, statistics):
    layer = nn.Conv2D(16, kernel, padding=kernel // 2, use_bias=bias, in_channels=16)
    norm = nn.BatchNorm(in_channels=16, use_global_stats=statistics == "frozen")
    net = FunctionBlock(lambda F, x: F.Activation(norm(layer(x)) + x, "softrelu"), layer, norm)
    assert_optimized_matches(net, (2, 16, side, 9), train_mode=statistics != "inference")


CHAINS = [
    lambda F, a, b, x: F.Activation(a(x) + b(x), "relu"),
    lambda F, a, b, x: F.Activation(x + a(x), "tanh") + b(x),
    lambda F, a, b, x: a(x) + x + x,
    lambda F, a, b, x: F.Activation(F.LeakyReLU(a(x), act_type="gelu"), "sigmoid"),
    lambda F, a, b, x: F.LeakyReLU(a(x), slope=0.2) * b(x),
    lambda F, a, b, x: (y := a(x)) + y,
    lambda F, a, b, x: F.Activation(y := a(x), "relu") * y,
    lambda F, a, b, x: (b(y := a(x)) + y) * y,
]


@pytest.mark.parametrize("chain", CHAINS)
def test_fused_additions_and_activations(chain):
    a, b = (nn.Conv2D(16, 1, use_bias=bias, in_channels=16) for bias in (True, False))
    net = FunctionBlock(lambda F, x: chain(F, a, b, x) + 0 * b(x), a, b)
    assert_optimized_matches(net, (2, 16, 5, 7))


def test_fixed_weights_still_pass_a_gradient_to_the_input():
    layer = nn.Conv2D(16, 1, in_channels=16)
    net, x = FunctionBlock(lambda F, x: F.Activation(layer(x), "tanh"), layer), mx.nd.ones((1, 16, 4, 4))
    x.attach_grad()
    gradients = []
    parameters = get_named_parameters(net)
    for function in (net, Program(trace_graph(net, 1, parameters), parameters, fixed=parameters)):
        with autograd.record(train_mode=False):
            (y,) = function(x)
        y.backward()
        gradients.append(x.grad.asnumpy())
    np.testing.assert_allclose(*gradients, atol=1e-6)


@given(side_lengths, side_lengths, st.integers(2, 3), st.booleans())
def test_resize(height, width, stride, align_corners):
    def function(F, x):
        small = F.Pooling(x, kernel=(stride, stride), stride=(stride, stride), pool_type="avg")
        return resize_like(F, small, x, align_corners)

    assert_optimized_matches(FunctionBlock(function), (2, 3, height + 3, width + 3))


@given(
    st.integers(1, 2),
    side_lengths,
    side_lengths,
    st.sampled_from([3, 16]),
    st.sampled_from([5, 16, 32]),
    st.integers(2, 3),
)
def test_convolution_after_upsampling(batch, height, width, channels, filters, scale):
    layer = nn.Conv2D(filters, 3, padding=1, use_bias=False, in_channels=channels)
    net = FunctionBlock(lambda F, x: layer(F.UpSampling(x, scale=scale, sample_type="nearest")), layer)
    assert_optimized_matches(net, (batch, channels, height, width))


@given(side_lengths, side_lengths, st.sampled_from([3, 16]), st.integers(0, 2), st.integers(0, 2))
def test_subpixel_convolution_and_crop(height, width, channels, rows, columns):
    layer = nn.Conv2D(32, 3, padding=1, use_bias=False, in_channels=channels)

    def function(F, x):
        like = F.zeros((1, 1, 2 * height - rows, 2 * width - columns))
        return crop_like(F, layer(F.UpSampling(x, scale=2, sample_type="nearest")), like)

    assert_optimized_matches(FunctionBlock(function, layer), (2, channels, height, width))


@given(side_lengths, st.integers(1, 21), st.booleans())
def test_filter_count_that_is_no_multiple_of_the_vector_width(side, filters, bias):
    layer = nn.Conv2D(filters, 5, use_bias=bias, padding=2, in_channels=16)
    norm = nn.BatchNorm(in_channels=filters)
    assert_optimized_matches(
        FunctionBlock(lambda F, x: norm(layer(x)), layer, norm), (2, 16, side, 9), train_mode=False
    )


@given(st.integers(1, 8), st.integers(1, 8), st.integers(1, 2))
def test_kernels_larger_than_the_input(height, width, stride):
    first, layer = nn.Conv2D(16, 1, in_channels=8), nn.Conv2D(16, 7, stride, padding=3, in_channels=16)
    net = FunctionBlock(lambda F, x: layer(first(x)), first, layer)
    assert_optimized_matches(net, (2, 8, height, width))
    assert ('"Pad"' in lower_to_json(net, (2, 8, height, width), training=True)) == (min(height, width) < 7)


@given(st.integers(1, 2), side_lengths, side_lengths, st.booleans())
def test_gradient_through_max_pooling_outside_training(batch, height, width, ceil_mode):
    layer, pool = nn.Conv2D(16, 1, in_channels=16), nn.MaxPool2D(3, 2, 1, ceil_mode=ceil_mode)
    net = FunctionBlock(lambda F, x: layer(pool(layer(x))), layer, pool)
    array = np.random.default_rng(6).normal(size=(batch, 16, height, width))
    results, expected = (
        compute_outputs_and_gradients(net, array, optimize, not optimize) for optimize in (True, False)
    )
    for actual, reference in zip(results, expected, strict=True):
        np.testing.assert_allclose(actual, reference, atol=1e-4 * np.abs(reference).max())


@given(
    side_lengths,
    side_lengths,
    st.sampled_from([5, 16]),
    st.sampled_from([4, 5, 7]),
    st.integers(1, 2),
    st.booleans(),
)
def test_wide_depthwise_convolution(height, width, channels, kernel, stride, bias):
    first = nn.Conv2D(channels, 1, in_channels=channels)
    layer = nn.Conv2D(
        channels, kernel, stride, kernel // 2, groups=channels, use_bias=bias, in_channels=channels
    )
    net, shape = (
        FunctionBlock(lambda F, x: layer(first(x)), first, layer),
        (2, channels, height + 4, width + 4),
    )
    assert_optimized_matches(net, shape)
    assert f"({kernel}, {kernel})" not in lower_to_json(net, shape, training=True)


@given(st.integers(1, 2), side_lengths, side_lengths, st.sampled_from([5, 16]))
def test_hard_swish_and_squeeze_excitation(batch, height, width, channels):
    first, gate, last = (nn.Conv2D(channels, 1, in_channels=channels) for _ in range(3))

    def function(F, x):
        y = 3 * first(x)
        y = y * F.hard_sigmoid(y, alpha=1 / 6, beta=0.5)
        scale = F.hard_sigmoid(gate(F.Pooling(y, global_pool=True, pool_type="avg")))
        return last(F.broadcast_mul(y, scale)) + F.hard_sigmoid(x)

    assert_optimized_matches(FunctionBlock(function, first, gate, last), (batch, channels, height, width))


def test_a_size_that_overflows_in_onednn():
    layer = nn.Conv2D(21, 1, in_channels=16)
    net, x = (
        FunctionBlock(lambda F, x: layer(x), layer),
        np.random.default_rng(5).random((1, 16, 2048, 512), "f4"),
    )
    weight, bias = (item.data().asnumpy().squeeze() for item in (layer.weight, layer.bias))
    net.hybridize()
    results = net(mx.nd.array(x))[0].asnumpy()
    np.testing.assert_allclose(results[0, :, ::99].T, x[0, :, ::99].T @ weight.T + bias, atol=1e-5)


@given(st.integers(1, 2), side_lengths, side_lengths, st.sampled_from([5, 16]))
def test_3x3_convolution_in_a_residual_chain(batch, height, width, channels):
    first, layer = (nn.Conv2D(channels, k, padding=k // 2, in_channels=channels) for k in (1, 3))
    norm = nn.BatchNorm(in_channels=channels)

    def function(F, x):
        x = F.Activation(first(x) + x, "tanh")
        return norm(layer(x)) + x

    assert_optimized_matches(FunctionBlock(function, first, layer, norm), (batch, channels, height, width))


@given(st.integers(1, 4), side_lengths, side_lengths)
def test_attention(heads, tokens, width):
    net = FunctionBlock(lambda F, x: F.batch_dot(F.softmax(F.batch_dot(x, x, transpose_b=True) * 0.3), x))
    assert_optimized_matches(net, (heads, tokens, width))


@given(st.integers(1, 3), st.integers(1, 21), st.sampled_from([1, 2, 3, 6]), st.sampled_from([1, 400, 2**23]))
def test_self_attention_in_groups_of_heads(batch, tokens, heads, max_scores):
    layer = Attention(12, heads)
    layer.scale = 0.3
    net = FunctionBlock(lambda F, x: layer(x, x), layer)
    with mock.patch.object(attention, "MAX_SCORES_PER_GROUP", max_scores):
        assert_optimized_matches(net, (batch, tokens, 12))
        assert "selfatt" in lower_to_json(net, (batch, tokens, 12))
        net.hybridize()
        net(mx.nd.ones((batch, tokens, 12)))
        x = mx.nd.array(np.random.default_rng(3).normal(size=(batch, tokens, 12)))
        np.testing.assert_allclose(net(x)[0].asnumpy(), layer(x, x).asnumpy(), atol=1e-4)


@given(st.integers(1, 2), side_lengths, st.sampled_from([5, 16]), st.sampled_from([7, 32]))
def test_mlp(batch, tokens, width, hidden):
    first, second = dense(width, hidden), dense(hidden, width)
    net = FunctionBlock(lambda F, x: x + second(F.LeakyReLU(first(x), act_type="gelu")) * 0.5, first, second)
    assert_optimized_matches(net, (batch, tokens, width))


@given(st.integers(1, 2), st.integers(1, 21), st.sampled_from([1, 2, 8]))
def test_heads_and_scaled_dense_layers(batch, tokens, heads):
    attention, layer = Attention(8, heads), dense(8, 8)
    gains = nn.Dense(8, in_units=1).bias

    def function(F, x):
        return F.broadcast_mul(layer(attention(x, x + 1)), gains.var() if F is mx.sym else gains.data())

    owner = nn.HybridBlock()
    owner.gains = gains
    owner.params.update({gains.name: gains})
    assert_optimized_matches(FunctionBlock(function, attention, layer, owner), (batch, tokens, 8))


@pytest.mark.parametrize("grad_req", ["write", "add", "null"])
def test_winograd_with_each_grad_req(grad_req):
    layer = nn.Conv2D(8, 3, padding=1, in_channels=16)
    net, results = FunctionBlock(lambda F, x: layer(x) + layer(x * x), layer), []
    layer.weight.grad_req = grad_req
    for optimize in (True, False):
        net.collect_params().zero_grad()
        results.append(
            [compute_outputs_and_gradients(net, np.ones((1, 16, 9, 9)), optimize, True) for _ in range(2)][1]
        )
    for actual, expected in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4 * np.abs(expected).max())


def test_winograd_replaces_the_3x3_convolution():
    layer = nn.Conv2D(8, 3, padding=2, dilation=2, in_channels=4)
    net = FunctionBlock(lambda F, x: layer(x), layer)
    for training in (False, True):
        assert "(3, 3)" not in lower_to_json(net, (1, 4, 9, 9), training)
    with mock.patch.object(winograd, "MIN_PRODUCT_MULTIPLICATIONS", np.inf):
        assert "(3, 3)" in lower_to_json(net, (1, 4, 9, 9))


@pytest.mark.parametrize(("shape", "dilation", "tiles"), [((1, 1, 32, 32), 4, 64), ((3, 1, 8, 7), 1, 12)])
def test_tile_count_has_no_padding_for_exact_grids(shape, dilation, tiles):
    assert winograd.TILING_4X4.count_tiles(shape, dilation) == tiles


@given(st.integers(1, 2), side_lengths, side_lengths)
def test_winograd_output_is_not_stale(batch, height, width):
    """The tiles are a weight operand, which oneDNN could cache between calls."""
    layer = nn.Conv2D(16, 3, padding=1, in_channels=16)
    net = FunctionBlock(lambda F, x: F.Activation(layer(x), "relu"), layer)
    net.hybridize()
    for array in np.random.default_rng(4).normal(size=(3, batch, 16, height, width)):
        x = mx.nd.array(array)
        np.testing.assert_allclose(net(x)[0].asnumpy(), layer(x).relu().asnumpy(), atol=1e-3)


def test_inference_detects_modified_weights():
    net, x = get_fcn(backbone="resnet18", pretrained_base=False), mx.nd.random.normal(shape=(1, 3, 33, 40))
    before = net(x)[0].asnumpy()
    net.backbone.conv1.weight.data()[:] *= -1
    after = net(x)[0].asnumpy()
    net.hybridize(False)
    np.testing.assert_allclose(after, net(x)[0].asnumpy(), atol=1e-4 * np.abs(after).max())
    assert np.abs(after - before).max() > 0.01 * np.abs(after).max()


def test_serialization_does_not_leak_memory():
    libc = ctypes.CDLL(None)
    if not hasattr(libc, "mallinfo2"):
        pytest.skip("needs glibc 2.33")

    class MallocInfo(ctypes.Structure):
        _fields_ = (
            ("before", ctypes.c_size_t * 7),
            ("used", ctypes.c_size_t),
            ("after", ctypes.c_size_t * 2),
        )

    libc.mallinfo2.restype = MallocInfo
    chain = mx.sym.var("x")
    for _ in range(500):
        chain = mx.sym.relu(chain)
    used = []
    for _ in range(20):
        serialize_symbol(chain)
        used.append(libc.mallinfo2().used)
    assert used[-1] - used[2] < 2**19  # a leaked copy is a quarter of this limit


@pytest.mark.parametrize(
    "shape", [(1, 16, 7, 5), (1, 16, 70, 33), (1, 16, 1, 1), (2, 16, 6, 9), (1, 12, 6, 9)]
)
def test_squeeze_excitation_after_a_convolution(shape):
    layer, gate = nn.Conv2D(shape[1], 1, in_channels=shape[1]), SqueezeExcitation(shape[1])
    net = FunctionBlock(lambda F, x: gate(layer(x)), layer, gate)
    assert_optimized_matches(net, shape)
    assert ("BatchNorm" in lower_to_json(net, shape)) == (shape[:2] == (1, 16))


@pytest.mark.parametrize("shape", [(1, 4, 7, 5), (2, 4, 3, 9)])
def test_nodes_that_depend_only_on_sizes_are_folded(shape):
    net = FunctionBlock(lambda F, x: pool_adaptive_average(F, x, 3))
    assert_optimized_matches(net, shape)
    assert "arange" not in lower_to_json(net, shape)


def test_channel_dropout_scales_whole_channels_and_their_gradient():
    mx.random.seed(0)
    program = Program(trace_graph(lambda x: [mx.sym.Dropout(x, 0.25, axes=(2, 3))], 1), {})
    x, masks = mx.nd.random.uniform(1, 2, (8, 256, 3, 5)), []
    x.attach_grad()
    for _ in range(2):
        with autograd.record():
            (y,) = program(x)
        y.backward()
        factors = (y / x).asnumpy()
        masks.append(factors[:, :, :1, :1] > 0)
        expected = np.broadcast_to(masks[-1] / 0.75, x.shape)
        np.testing.assert_allclose([factors, x.grad.asnumpy()], [expected, expected], rtol=1e-6)
    assert np.mean(masks) == pytest.approx(0.75, abs=0.03)
    assert np.mean(masks[0] & masks[1]) == pytest.approx(0.75**2, abs=0.04)
