"""Whole models, and the image and label operations, against the MXNet backend."""

from functools import partial

import mxnet as mx
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gluonseg.backends import NonFiniteOutputError, select_backend
from gluonseg.backends.torch.passes import optimize_graph
from gluonseg.backends.torch.program import create_function
from gluonseg.model_zoo.tracing import trace_prediction
from gluonseg.nn.interpolation import Resampling
from tests.backends.support import (
    StepRunner,
    compute_relative_error,
    create_samples,
    create_torch_backend,
    flatten,
)
from tests.model_zoo.support import CASES, create_random_model


def create_model_without_dropout(case):
    def disable_dropout(block):
        if isinstance(block, mx.gluon.nn.Dropout):
            block._rate = 0

    return create_random_model(*case, aux=case[0] == "fcn").apply(disable_dropout)


@pytest.mark.parametrize("case", CASES, ids="-".join)
def test_model_matches_mxnet_forward_and_backward(case):
    model, backends = (
        create_model_without_dropout(case),
        (create_torch_backend(), select_backend("mxnet", "cpu")),
    )
    side, rng = 56 if model.spec.backbone_info.patch_size else 64, np.random.default_rng(0)
    images = rng.normal(size=(1, 3, side, 2 * side)).astype(np.float32)
    logits = []
    for backend in backends:
        predictor = backend.create_predictor(trace_prediction(model), model.named_parameters(), "float32")
        logits.append(backend.to_numpy(predictor(backend.from_numpy(images))[0]))
    assert compute_relative_error(*logits) < 1e-4

    options = {"optimizer": "adam", "crop_size": side, "batch_size": 2, "iou": 1, "freeze_bn": True}
    runners = [StepRunner(backend, model, **options) for backend in backends]

    def compute_gradient_error():
        samples = (
            rng.integers(0, 256, (2, side, side, 3), np.uint8),
            rng.integers(-1, 3, (2, side, side), np.int16),
        )
        losses, gradients = zip(*(runner.compute_gradients(*samples) for runner in runners), strict=True)
        assert losses[0] == pytest.approx(losses[1], rel=1e-4)
        return compute_relative_error(*map(flatten, gradients))

    # Rounding can flip a ReLU or a pooling maximum, which moves the gradient by about 1e-3 on that input.
    # A wrong operator fails on every input.
    assert any(compute_gradient_error() < 1e-4 for _ in range(12))


def test_a_predictor_gives_each_input_its_own_output():
    model, backend = create_random_model("fcn", "resnet18"), create_torch_backend()
    predictor = backend.create_predictor(trace_prediction(model), model.named_parameters(), "float32")
    rng = np.random.default_rng(0)
    inputs = [rng.normal(size=(1, 3, 32, width)).astype(np.float32) for width in (32, 48) * 5]
    outputs = [predictor(backend.from_numpy(images))[0] for images in inputs]
    reference = select_backend("mxnet", "cpu").create_predictor(
        trace_prediction(model), model.named_parameters()
    )
    for images, output in zip(inputs, outputs, strict=True):
        assert compute_relative_error(backend.to_numpy(output), reference(images)[0]) < 1e-4


sides = st.tuples(st.integers(1, 60), st.integers(1, 60))


@given(sides, sides, st.integers(0, 9), st.sampled_from([np.uint8, np.float32]))
def test_images_are_prepared_as_on_the_host(source_size, size, padding, dtype):
    images = np.random.default_rng(0).uniform(0, 255, (2, *source_size, 4)).astype(dtype)[:, ::-1]
    arguments = (images, [1, 50, 100, 200], [20, 30, 40, 50], size, (size[0] + padding, size[1] + 2))
    backend = create_torch_backend()
    expected = select_backend("mxnet", "cpu").prepare_images(*arguments)
    np.testing.assert_allclose(backend.to_numpy(backend.prepare_images(*arguments)), expected, atol=1e-3)


@given(sides, sides, st.sampled_from([2, 300]), st.sampled_from([(True, 1.0), (False, 1.0), (False, 0.8)]))
def test_labels_are_computed_as_on_the_host(source_size, size, class_count, geometry):
    logits = np.random.default_rng(0).normal(size=(class_count, *source_size)).astype(np.float32)
    resampling, backend = Resampling(size, geometry[0], (geometry[1], 1.0)), create_torch_backend()
    expected = select_backend("mxnet", "cpu").resize_logits(logits, resampling)
    resized = backend.resize_logits(backend.from_numpy(logits), resampling)
    labels = backend.compute_labels(backend.from_numpy(logits), resampling)
    np.testing.assert_allclose(backend.to_numpy(resized), expected, atol=1e-5)
    np.testing.assert_allclose(np.take_along_axis(expected, labels[None], 0)[0], expected.max(0), atol=1e-5)
    assert labels.dtype == (np.uint8 if class_count == 2 else np.uint16)


def test_non_finite_logits_are_refused():
    backend = create_torch_backend()
    with pytest.raises(NonFiniteOutputError):
        backend.compute_labels(backend.from_numpy(np.full((2, 3, 3), np.nan, np.float32)), Resampling((4, 4)))


@pytest.mark.parametrize("case", [("detail", "dinov2_small"), ("psp", "resnet18")], ids="-".join)
def test_a_bfloat16_step_stays_close_to_float32(case):
    model, side = create_model_without_dropout(case), 56 if case[0] == "detail" else 32
    options = {"optimizer": "adam", "crop_size": side, "batch_size": 3, "freeze_bn": True}
    (loss, gradients), (expected_loss, expected) = (
        StepRunner(create_torch_backend(), model, dtype=dtype, **options).compute_gradients(
            *create_samples(3, side)
        )
        for dtype in ("bfloat16", "float32")
    )
    assert loss != expected_loss and loss == pytest.approx(expected_loss, rel=0.02)
    assert compute_relative_error(flatten(gradients), flatten(expected)) < 0.5


@pytest.mark.parametrize("case", CASES, ids="-".join)
def test_no_operator_creates_a_tensor_on_the_host(case):
    """The meta device, like a GPU, refuses operands that are on the CPU."""
    model, device = create_random_model(*case), torch.device("meta")
    weights = {
        name: torch.empty(each.shape, device=device) for name, each in model.named_parameters().items()
    }
    graph, _ = optimize_graph(trace_prediction(model), training=False)
    side = 56 if model.spec.backbone_info.patch_size else 64
    (logits,) = create_function(graph, weights, torch.bfloat16, device)(
        torch.empty(1, 3, side, side, device=device)
    )
    assert (logits.device, logits.dtype, logits.shape[1]) == (device, torch.float32, model.nclass)


def test_the_training_graph_compiles_without_a_break(monkeypatch):
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="aot_eager", fullgraph=True))
    losses = [
        StepRunner(create_torch_backend(), compile=compile, iou=1, freeze_stages=4).run(*create_samples())[0]
        for compile in (True, False)
    ]
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)
