import mxnet as mx
import numpy as np
import pytest

from gluonseg import UserError
from gluonseg.backends.base import NonFiniteOutputError
from gluonseg.backends.devices import CPU
from gluonseg.backends.mxnet.backend import MXNetBackend
from gluonseg.data import LabelMap
from gluonseg.inference import Segmenter, network
from gluonseg.model_zoo import Spec, build_model
from tests.inference.support import create_segmenter, draw_blocks


def compute_reference_probabilities(model, image):
    normalized = (image / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    logits = model(mx.nd.array(normalized.transpose(2, 0, 1)[None]))[0]
    return mx.nd.softmax(logits, axis=1).asnumpy()[0].transpose(1, 2, 0)


@pytest.mark.parametrize("conventions", [{}, {"pad_input": False, "align_corners": True}])
def test_prediction_equals_the_gluon_block(conventions):
    mx.random.seed(0)
    model = build_model(Spec("fcn", "resnet18", LabelMap.of_classes("abc"), **conventions), False)
    segmenter, image = Segmenter(model), draw_blocks(51, 61)[0]
    model.hybridize(False)
    expected = compute_reference_probabilities(model, image)
    assert np.ptp(expected[..., 0]) > 1e-3
    np.testing.assert_allclose(segmenter.predict(image).probabilities, expected, atol=1e-4)
    mean = (expected + compute_reference_probabilities(model, image[:, ::-1])[:, ::-1]) / 2
    np.testing.assert_allclose(segmenter.predict(image, flip=True).probabilities, mean, atol=1e-4)


@pytest.mark.parametrize("options", [{}, {"tile": True, "tile_size": 96}])
@pytest.mark.parametrize("size", [(145, 209), (159, 223), (160, 224)])
def test_edges_stay_in_place_at_any_size(size, options):
    image, _ = draw_blocks(160, 224, side=32)
    segmenter = create_segmenter(stride=16)
    expected = segmenter.predict(image).probabilities[:136, :200]
    actual = segmenter.predict(image[: size[0], : size[1]], **options).probabilities[:136, :200]
    # A tile's outermost half cell is extrapolated, and has a weight of at most a half.
    assert np.abs(actual - expected).mean() < (0.01 if options else 0.002)
    assert not np.any(np.array(segmenter.input_sizes) % 16)


@pytest.mark.parametrize("size", [(1, 1), (5, 200), (150, 131)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tile": True, "tile_size": 64},
        {"scales": (0.75, 1.25)},
        {"scale": 2.3, "tile": True, "flip": True},
    ],
)
def test_any_size(segmenter, size, options):
    image, labels = draw_blocks(*size, side=16)
    result = segmenter.predict(image, **options)
    assert (result.labels == labels).mean() > 0.97
    assert (result.labels == result.probabilities.argmax(-1)).all()


def test_large_images_are_tiled_by_default(segmenter, monkeypatch):
    monkeypatch.setattr(network, "MAX_UNTILED_LOGIT_COUNT", 3 * 100**2)
    image, labels = draw_blocks(192, 192)
    assert (segmenter.predict(image, tile_size=96).labels == labels).all()
    assert len(segmenter.input_sizes) > 1 and np.max(segmenter.input_sizes) <= 96


@pytest.mark.parametrize("options", [{}, {"tile": True, "tile_size": 64}])
def test_logits_stay_on_the_device(options):
    backend = MXNetBackend([CPU])
    backend.to_numpy = None
    image, labels = draw_blocks(100, 100)
    assert (create_segmenter(backend=backend).predict(image, **options).labels == labels).all()


def test_threshold(segmenter):
    image = np.random.default_rng(0).integers(0, 256, (40, 40, 3), np.uint8)
    binary = create_segmenter(classes=("a", "b"))
    expected = binary.predict(image).probabilities[..., 1] > 0.8
    assert (binary.predict(image, threshold=0.8).labels == expected).all()
    with pytest.raises(UserError, match=r"threshold=0\.5 needs a model of two classes"):
        segmenter.predict(image, threshold=0.5)


@pytest.mark.parametrize("options", [{}, {"flip": True}, {"tile": True}])
def test_non_finite_logits_are_an_error(segmenter, options):
    segmenter.network.predictor = lambda images: [images * np.nan]
    with pytest.raises(NonFiniteOutputError):
        segmenter.predict(draw_blocks()[0], **options)
