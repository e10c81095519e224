import mxnet as mx
import numpy as np
import pytest

import gluonseg
from gluonseg import UserError
from gluonseg.data import read_image
from gluonseg.inference import Segmenter
from gluonseg.inference.int8 import quantize_segmenter
from gluonseg.model_zoo import get_model, save_model
from gluonseg.model_zoo.parameters import set_parameters
from tests.model_zoo.support import create_band_preprocessing, create_random_model


@pytest.fixture(scope="module")
def images(drawn_dataset):
    return [read_image(path) for path in sorted((drawn_dataset / "train" / "images").iterdir())[:3]]


def assert_logits_close(quantized, segmenter, image):
    side = segmenter.model.spec.preprocessing.round_side(64)
    inputs = segmenter.network.prepare_input(image, (side, side))
    actual, expected = (each.network.predictor(inputs)[0] for each in (quantized, segmenter))
    assert 0 < np.linalg.norm(actual - expected) <= 0.3 * np.linalg.norm(expected)  # Untrained, so noisy.


def test_a_calibration_is_close_and_can_be_stored(camvid_segmenter, drawn_dataset, images, tmp_path):
    save_model(camvid_segmenter.model, path := tmp_path / "model.params", {})
    with pytest.raises(UserError, match="not calibrated"):
        gluonseg.load(path, int8=True)
    quantized = gluonseg.load(path, int8=True, calibrate=drawn_dataset / "test" / "images")
    actual, expected = (each.predict(images[0][:45, :59]) for each in (quantized, camvid_segmenter))
    assert (actual.labels == expected.labels).mean() > 0.9
    assert np.abs(actual.probabilities - expected.probabilities).max() > 1e-3
    save_model(quantized.model, path, quantized.model.info)
    assert np.array_equal(gluonseg.load(path, int8=True).predict(images[0][:45, :59]).labels, actual.labels)


@pytest.mark.parametrize(
    "name",
    ["fcn_resnet50", "deeplabplus_resnet18", "psp_resnet18", "segformer_mit_b0", "detail_dinov2_small"]
    + ["fcn8s_googlenet", "deconv_vgg16", "detail_tiny", "realtime_mobilenetv3_large_gelu"],
)
def test_logits_stay_close_in_every_family(name, images, monkeypatch):
    monkeypatch.setattr("gluonseg.inference.int8.MAX_CHANGED_FRACTION", 1)  # untrained labels are unstable
    mx.random.seed(0)
    segmenter = Segmenter(get_model(f"{name}_camvid", aux=False, pretrained_base=False))
    quantized = quantize_segmenter(segmenter, images[:2])
    for image in (images[2], images[0][::-1]):
        assert_logits_close(quantized, segmenter, image)


@pytest.mark.parametrize("name", ["segformer_mit_b0", "detail_dinov2_small"])
def test_a_calibration_of_unfused_layers_fits_the_fused_ones(name, images, monkeypatch):
    """Version 2 checkpoints were calibrated without these fusions."""
    mx.random.seed(0)
    segmenter = Segmenter(get_model(f"{name}_camvid", aux=False, pretrained_base=False))
    with monkeypatch.context() as patch:
        patch.setattr("gluonseg.backends.mxnet.cpu.attention.match_self_attention", lambda *_: None)
        patch.setattr("gluonseg.backends.mxnet.cpu.lowering.Lowering._is_foldable_scale", lambda *_: False)
        quantize_segmenter(segmenter, images[:2])
    assert_logits_close(quantize_segmenter(segmenter), segmenter, images[2])


def test_layers_around_an_outlier_stay_in_float32(images):
    mx.random.seed(0)
    model = get_model("detail_dinov2_small_camvid", pretrained_base=False)
    for layer in model.backbone.layers:
        layer.fc1.bias.data()[0], layer.fc2.weight.data()[:, 0] = 1e4, 0
    segmenter = Segmenter(model)
    assert_logits_close(quantize_segmenter(segmenter, images[:2]), segmenter, images[2])
    assert sum(not bounds for bounds in model.info["int8"].values()) == model.backbone.depth


def test_a_calibration_that_changes_confident_labels_is_refused(images):
    model = create_random_model("detail", "tiny", ["a", "b"])
    zeros = np.zeros(model.head.classifier.weight.shape)
    set_parameters(model, {"head.classifier.weight": zeros, "head.classifier.bias": np.float32([105, 100])})
    segmenter = Segmenter(model)
    run_float32 = segmenter.network.predictor
    # With the classes swapped in the reference, every label differs, and the logits by only 5%.
    segmenter.network.predictor = lambda batch: [run_float32(batch)[0][:, ::-1]]
    with pytest.raises(UserError, match="confident labels at 100%"):
        quantize_segmenter(segmenter, images[:1])


@pytest.mark.parametrize("int8", [False, True])
def test_attention_keeps_no_state_between_images(int8, images, monkeypatch):
    monkeypatch.setattr("gluonseg.backends.mxnet.cpu.matrices.MIN_SEPARATE_PRODUCT", 0)
    used = Segmenter(get_model("segformer_mit_b0_camvid", pretrained_base=False))
    fresh = Segmenter(used.model)
    if int8:
        used, fresh = quantize_segmenter(used, images[:1]), quantize_segmenter(fresh)
    used.predict(255 - images[0])
    assert np.array_equal(used.predict(images[0]).probabilities, fresh.predict(images[0]).probabilities)


def test_logits_stay_close_with_five_bands():
    segmenter = Segmenter(create_random_model("fcn", "resnet18", preprocessing=create_band_preprocessing(5)))
    *calibration_images, image = np.random.default_rng(0).normal(2000, 400, (3, 64, 64, 5)).astype(np.float32)
    assert_logits_close(quantize_segmenter(segmenter, calibration_images), segmenter, image)
