"""The contract that every model satisfies."""

import os
import subprocess
import sys

import mxnet as mx
import numpy as np
import pytest

from gluonseg.model_zoo import MODELS, build_model, load_model, save_model, transfer_weights
from tests.model_zoo import support
from tests.model_zoo.support import (
    CASES,
    assert_close,
    compute_probe_logits,
    create_band_preprocessing,
    create_case_model,
    create_input,
)


@pytest.fixture(scope="module", params=CASES, ids="-".join)
def model(request):
    model = create_case_model(request.param)
    model.untrained_logits = compute_probe_logits(model)
    return model


@pytest.fixture(scope="module")
def without_onednn(tmp_path_factory):
    path = tmp_path_factory.mktemp("logits") / "logits.npz"
    environment = os.environ | {"MXNET_MKLDNN_ENABLED": "0"}
    subprocess.run([sys.executable, support.__file__, path], env=environment, check=True)
    return dict(np.load(path))


def test_every_model_is_covered():
    assert {name for name, _ in CASES} == set(MODELS)


def test_output_has_the_inputs_size(model):
    for batch_size, height, width in [(1, 32, 32), (2, 33, 47), (1, 65, 34)]:
        outputs = model(create_input(batch_size, 3, height, width))
        assert isinstance(outputs, tuple)
        assert [output.shape for output in outputs] == [(batch_size, 2, height, width)] * (1 + model.spec.aux)
        assert np.isfinite(outputs[0].asnumpy()).all()


def test_the_backbone_matches_its_declared_features(model):
    feature_maps = model.backbone(create_input(1, 3, 64, 96))
    for (channels, stride), feature_map in zip(model.backbone.features, feature_maps, strict=True):
        assert feature_map.shape == (1, channels, 64 // stride, 96 // stride)
    stage_names = [
        name for stage in model.backbone.stages() for block in stage for name in block.collect_params()
    ]
    assert sorted(stage_names) == sorted(model.backbone.collect_params())


def test_heads_read_only_what_they_declare(model):
    image = create_input(1, 3, 40, 40)
    feature_maps = model.backbone(image)
    used_indices = {index for head in model.heads() for index in head.uses}
    declared = [item if index in used_indices else None for index, item in enumerate(feature_maps)]
    assert_close(model.decode(mx.nd, image, declared)[0], model.decode(mx.nd, image, feature_maps)[0], 1e-7)


def test_logits_at_any_size_are_a_crop_of_those_of_the_padded_image(model):
    image, stride = create_input(1, 3, 33, 47).asnumpy(), model.spec.stride
    assert all(stride % feature.stride == 0 for feature in model.backbone.features)
    padded = np.pad(image, [(0, 0), (0, 0), (0, -33 % stride), (0, -47 % stride)], "edge")
    for logits, padded_logits in zip(model(mx.nd.array(image)), model(mx.nd.array(padded)), strict=True):
        assert_close(logits, padded_logits[..., :33, :47])


def test_weights_transfer_to_five_bands_which_all_affect_the_logits(model):
    five_band_model = create_case_model(
        (model.spec.model, model.spec.backbone), preprocessing=create_band_preprocessing(5)
    )
    assert "Copied all" in transfer_weights(model, five_band_model)
    grey = create_input(1, 1, 32, 32)
    # Sample 0 is grey, and each of the others has one band negated.
    signs = mx.nd.array(1 - 2 * np.eye(6, 5, -1)).reshape((6, 5, 1, 1))
    logits = five_band_model(mx.nd.broadcast_mul(grey, signs))[0].asnumpy()
    assert_close(logits[:1], model(grey.repeat(3, 1))[0], 1e-3)
    assert (logits[1:] != logits[0]).any(axis=(1, 2, 3)).all()


def test_an_imperative_call_runs_on_another_device(model):
    other_model = build_model(model.spec, pretrained_base=False, ctx=mx.cpu(1))
    other_model.hybridize(False)
    assert other_model(create_input(1, 3, 32, 32).as_in_context(mx.cpu(1)))[0].context == mx.cpu(1)


def test_onednn_on_and_off_agree(model, without_onednn):
    assert_close(model.untrained_logits, without_onednn[f"{model.spec.model}-{model.spec.backbone}"])


def test_overfits_two_images_and_predicts_the_same_once_saved(model, tmp_path):
    labels = np.zeros((2, 32, 32), np.float32)
    labels[0, :, 16:] = labels[1, :16] = 1
    x, target = create_input(2, 3, 32, 32) * 0.3 + mx.nd.array(labels[:, None] * 2 - 1), mx.nd.array(labels)
    # These need more than one cell at stride 32.
    if model.spec.model in ("fcn32s", "fcn16s", "segformer", "realtime"):
        x, target = (item.repeat(2, -1).repeat(2, -2) for item in (x, target))
    trainer = mx.gluon.Trainer(model.collect_params(), "adam", {"learning_rate": 5e-4})
    loss = mx.gluon.loss.SoftmaxCrossEntropyLoss(axis=1)
    # A key's bias shifts all of a query's scores alike, so its true gradient is zero.
    trainable = {name: item for name, item in model.named_parameters().items() if item.grad_req != "null"}
    zero_gradient_names = {name for name in trainable if not name.endswith("key.bias")}
    for step in range(60):
        with mx.autograd.record():
            outputs = model(x)
            total = sum(loss(output, target) for output in outputs)
        total.backward()
        zero_gradient_names = {
            name for name in zero_gradient_names if not trainable[name].grad().asnumpy().any()
        }
        trainer.step(2)
        accuracy = (outputs[0].argmax(1) == target).mean().asscalar()
        if accuracy > 0.95 and step:
            break
    assert accuracy > 0.95
    assert not zero_gradient_names

    save_model(model, tmp_path / "model.params")
    loaded = load_model(tmp_path / "model.params")
    (tmp_path / "model.params").unlink()
    assert loaded.spec == model.spec
    assert_close(compute_probe_logits(loaded), compute_probe_logits(model), 1e-6)
