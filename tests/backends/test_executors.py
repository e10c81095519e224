"""The contract of an Executor, against plain Gluon."""

import mxnet as mx
import numpy as np
import pytest

from gluonseg.backends import select_backend
from gluonseg.loss import SegmentationLoss
from tests.backends.support import (
    CLASS_WEIGHTS,
    StepRunner,
    compute_relative_error,
    create_model,
    create_samples,
    create_torch_backend,
    flatten,
)


def create_backend(name, device_count=1):
    if name == "torch":
        return create_torch_backend()
    return select_backend(name, ",".join(f"cpu:{index}" for index in range(device_count)))


def compute_gluon_gradients(freeze_stages=0, freeze_bn=False, **_):
    model, (images, labels) = create_model(), create_samples()
    frozen_blocks = [block for stage in model.backbone.stages()[:freeze_stages] for block in stage]

    def use_running_statistics(block):
        if isinstance(block, mx.gluon.nn.BatchNorm):
            block._kwargs["use_global_stats"] = True

    for block in frozen_blocks:
        block.collect_params().setattr("grad_req", "null")
    for block in [model.backbone] if freeze_bn else frozen_blocks:
        block.apply(use_running_statistics)
    model.hybridize(False)
    with mx.autograd.record():
        logits = model(mx.nd.array(model.spec.preprocessing.normalise(images)))
        loss = SegmentationLoss(class_weights=CLASS_WEIGHTS, dice=0.5)(*logits, mx.nd.array(labels)).mean()
    loss.backward()
    parameters = model.named_parameters().items()
    return loss.asscalar(), {
        name: each.grad().asnumpy() for name, each in parameters if each.grad_req != "null"
    }


@pytest.mark.parametrize(
    ("backend", "device_count", "options"),
    [
        ("mxnet", 1, {}),
        ("mxnet", 1, {"freeze_stages": 2}),
        ("mxnet", 3, {"syncbn": True}),
        ("mxnet", 2, {"syncbn": True, "freeze_stages": 2}),
        ("mxnet", 1, {"freeze_bn": True, "accumulate": 3}),
        ("mxnet", 2, {"freeze_bn": True, "kvstore": "local"}),
        ("mxnet", 3, {"freeze_bn": True, "accumulate": 2}),
        ("torch", 1, {"freeze_stages": 2}),
        ("torch", 1, {"freeze_bn": True, "accumulate": 3}),
    ],
    ids=str,
)
def test_any_partition_of_a_batch_gives_the_gradient_of_plain_gluon(backend, device_count, options):
    expected_loss, expected = compute_gluon_gradients(**options)
    runner = StepRunner(create_backend(backend, device_count), optimizer="adam", **options)
    runner.compute_gradients(*(array[::-1] for array in create_samples()))  # must leave nothing behind
    loss, gradients = runner.compute_gradients(*create_samples())
    assert loss == pytest.approx(expected_loss, rel=1e-4)
    assert gradients.keys() == expected.keys()
    assert compute_relative_error(flatten(gradients), flatten(expected)) < 5e-3  # rounding flips a few ReLUs


def test_the_iou_loss_needs_no_whole_batch_and_survives_a_restore():
    first = StepRunner(create_backend("mxnet"), optimizer="adam", iou=5)
    first.run(*create_samples(), learning_rate=0)
    partitioned = StepRunner(create_backend("mxnet", 2), optimizer="adam", syncbn=True, iou=5)
    partitioned.objective.load_state_dict(first.objective.state_dict())
    without_iou = StepRunner(create_backend("mxnet"), optimizer="adam")
    expected, actual, plain = (
        flatten(runner.compute_gradients(*create_samples(), 1)[1])
        for runner in (first, partitioned, without_iou)
    )
    assert compute_relative_error(actual, expected) < 5e-3
    assert compute_relative_error(plain, expected) > 0.1


@pytest.mark.parametrize("backend", ["mxnet", "torch"])
@pytest.mark.parametrize(
    ("options", "frozen_prefixes"),
    [
        ({"freeze_stages": 2}, ("backbone.conv1", "backbone.bn1", "backbone.layer1")),
        ({"freeze_bn": True}, ()),
    ],
    ids=str,
)
def test_frozen_parameters_stay_and_all_others_change(backend, options, frozen_prefixes):
    runner = StepRunner(create_backend(backend), weight_decay=0.1, **options)
    before = runner.get_weights()
    runner.run(*create_samples())
    unchanged = {name for name, value in runner.get_weights().items() if np.array_equal(value, before[name])}
    assert unchanged == {
        name
        for name in before
        if name.startswith(frozen_prefixes) or (not frozen_prefixes and "running_" in name)
    }


@pytest.mark.parametrize("backend_name", ["mxnet", "torch"])
def test_an_overflow_skips_the_update_and_halves_the_loss_scale(backend_name, monkeypatch):
    backend = create_backend(backend_name)
    if backend_name == "mxnet":
        # A CPU cannot convolve in float16, so each cast rounds to it and returns to float32.
        cast = mx.sym.op.Cast
        monkeypatch.setattr(
            mx.sym.op, "Cast", lambda x, dtype, name: cast(cast(x, dtype), "float32", name=name)
        )
        monkeypatch.setattr(backend, "resolve_dtype", lambda dtype: dtype)

    def get_trained_weights(runner):
        return flatten({name: value for name, value in runner.get_weights().items() if "running" not in name})

    updates, samples = {}, create_samples(2, 32)
    for dtype in ("float32", "float16"):
        runner = StepRunner(
            backend, create_model("unet"), dtype=dtype, crop_size=32, batch_size=2, freeze_bn=True
        )
        before = get_trained_weights(runner)
        if dtype == "float16":
            runner.executor.load_state_dict({"loss_scale": np.array([2.0**60])})
            runner.run(*samples)
            assert np.array_equal(get_trained_weights(runner), before)
            assert runner.executor.state_dict()["loss_scale"] == 2.0**59
            runner.executor.load_state_dict({"loss_scale": np.array([256.0])})
        runner.run(*samples)
        updates[dtype] = get_trained_weights(runner) - before
    assert 0 < compute_relative_error(updates["float16"], updates["float32"]) < 0.25
