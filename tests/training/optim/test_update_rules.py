"""Each optimiser on each backend, against its published formula."""

import mxnet as mx
import numpy as np
import pytest

from gluonseg.backends import select_backend
from gluonseg.backends.base import ExecutorOptions
from gluonseg.graph import trace_graph
from gluonseg.training import TrainConfig
from gluonseg.training.optim.muon import orthogonalize
from gluonseg.training.optim.parameter_groups import create_parameter_groups, get_learning_rate_factors
from tests.backends.support import compute_relative_error, create_model, create_torch_backend

WEIGHT_DECAY, MOMENTUM, RATES = 0.05, 0.8, np.linspace(0.02, 0.01, 10)
HIDDEN_KERNELS = {"head.wide.weight": (4, 3, 3, 3), "head.tall.weight": (8, 2, 1, 1)}
SHAPES = HIDDEN_KERNELS | {
    "backbone.weight": (4, 3, 3, 3),
    "head.depthwise.weight": (4, 1, 3, 3),
    "head.classifier.weight": (3, 4, 1, 1),
    "head.classifier.bias": (3,),
}


def orthogonalize_by_svd(gradient):
    left, values, right = np.linalg.svd(gradient.reshape(len(gradient), -1), full_matrices=False)
    values /= np.linalg.norm(values)
    for _ in range(4):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    return ((left * values) @ right).reshape(gradient.shape) * 0.2 * max(len(left), right.shape[1]) ** 0.5


def compute_expected_weight(optimizer, weight, gradients, rates, weight_decay):
    mean = square = 0
    for step, (gradient, rate) in enumerate(zip(gradients, rates, strict=True), 1):
        if optimizer not in ("adamw", "muon"):
            gradient = gradient + weight_decay * weight
        elif weight.ndim > 1:
            weight = weight * (1 - rate * weight_decay)
        if optimizer in ("sgd", "nag"):
            mean = MOMENTUM * mean + rate * gradient
            weight = weight - (mean if optimizer == "sgd" else MOMENTUM * mean + rate * gradient)
        elif optimizer == "rmsprop":
            square = 0.9 * square + 0.1 * gradient**2
            weight = weight - rate * gradient / np.sqrt(square + 1e-8)
        elif optimizer == "muon":
            mean = MOMENTUM * mean + gradient
            weight = weight - rate * orthogonalize_by_svd(gradient + MOMENTUM * mean)
        else:
            mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
            weight = weight - rate * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
    return weight


@pytest.mark.parametrize(
    "backends", [("mxnet", "mxnet"), ("torch", "torch"), ("torch", "mxnet"), ("mxnet", "torch")], ids="-".join
)
@pytest.mark.parametrize(
    ("optimizer", "bias_decay"),
    [*((name, True) for name in ("sgd", "nag", "adam", "adamw", "rmsprop", "muon")), ("sgd", False)],
)
def test_ten_steps_match_the_formula_across_a_restore(optimizer, bias_decay, backends):
    rng = np.random.default_rng(0)
    initial = {name: rng.normal(size=shape) for name, shape in SHAPES.items()}
    gradients = {
        name: rng.normal(size=(len(RATES), *shape)).astype(np.float32) for name, shape in SHAPES.items()
    }
    parameters = {name: mx.gluon.Parameter(name, shape=shape, init="zeros") for name, shape in SHAPES.items()}
    for name, parameter in parameters.items():
        parameter.initialize()
        parameter.set_data(mx.nd.array(initial[name]))

    def compute_linear_loss(*inputs):
        products = (
            mx.sym.sum(mx.sym.broadcast_mul(x, each.var()))
            for x, each in zip(inputs, parameters.values(), strict=True)
        )
        return [mx.sym.add_n(*products), mx.sym.BlockGrad(mx.sym.sum(inputs[0]))]

    graph = trace_graph(compute_linear_loss, len(parameters), parameters)
    config = TrainConfig(
        optimizer=optimizer, weight_decay=WEIGHT_DECAY, momentum=MOMENTUM, bias_decay=bias_decay
    )
    factors = {name: 1 if name.startswith("backbone") else 3 for name in SHAPES}
    state = {}
    for backend_name, steps in zip(backends, (range(5), range(5, 10)), strict=True):
        backend = create_torch_backend() if backend_name == "torch" else select_backend("mxnet", "cpu")
        groups = create_parameter_groups(parameters, factors, config)
        executor = backend.create_executor(graph, parameters, groups, ExecutorOptions())
        executor.load_state_dict(state)
        for step in steps:
            executor.accumulate_gradients(
                [backend.from_numpy(each[step : step + 1]) for each in gradients.values()], [], 0
            )
            executor.apply_gradients(float(RATES[step]), step + 1)
        executor.export_parameters()
        state = executor.state_dict()

    for name, parameter in parameters.items():
        kind = "adamw" if optimizer == "muon" and name not in HIDDEN_KERNELS else optimizer
        weight_decay = WEIGHT_DECAY * (bias_decay or not name.endswith("bias"))
        expected = compute_expected_weight(
            kind, initial[name], gradients[name], RATES * factors[name], weight_decay
        )
        np.testing.assert_allclose(parameter.data().asnumpy(), expected, atol=2e-5)


@pytest.mark.parametrize("rank", [1, 20])
@pytest.mark.parametrize("shape", [(192, 192, 3, 3), (512, 32, 1, 1)], ids=str)
def test_muon_is_accurate_on_large_gradients_of_low_rank(shape, rank):
    rng = np.random.default_rng(0)
    gradient = np.tensordot(rng.normal(size=(shape[0], rank)), rng.normal(size=(rank, *shape[1:])), 1)
    actual = orthogonalize(gradient.astype(np.float32))
    assert compute_relative_error(actual, orthogonalize_by_svd(gradient)) < 1e-3


def test_muon_leaves_a_zero_gradient_at_zero():
    assert not orthogonalize(np.zeros((4, 3, 3, 3), np.float32)).any()


def test_layer_decay_lowers_the_rate_towards_the_input():
    factors = get_learning_rate_factors(create_model("fcn"), TrainConfig(layer_decay=0.5, freeze_stages=1))
    names = ("backbone.layer1.0.conv1.weight", "backbone.layer4.0.conv1.weight", "head.classifier.bias")
    assert [factors[name] for name in names] == [1 / 8, 1, 10] and "backbone.conv1.weight" not in factors
