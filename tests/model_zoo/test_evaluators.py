import mxnet as mx
import numpy as np
import pytest

from gluonseg.model_zoo import segbase
from tests.oracles import import_gluoncv

CONTEXTS = [mx.cpu(0), mx.cpu(1)]


class ConvolutionModel(mx.gluon.nn.Conv2D):
    base_size, crop_size = 30, 24

    def __init__(self, weight_scale=0.1):
        super().__init__(4, 5, padding=2, in_channels=3)
        self.initialize()
        self.weight.set_data(np.random.default_rng(0).normal(0, weight_scale, self.weight.shape))

    def evaluate(self, x):
        return self(x)

    def predict(self, x):
        return -self(x)


def create_image(height, width):
    return mx.nd.array(np.random.default_rng(1).normal(size=(3, height, width)))


@pytest.mark.parametrize("size", [(19, 41), (37, 33)])
@pytest.mark.parametrize("options", [{}, {"flip": False, "scales": [1.0, 2.0]}], ids=str)
def test_multi_scale_scores_match_gluoncv(size, options):
    actual, expected = (
        module.MultiEvalModel(ConvolutionModel(), 4, CONTEXTS[:1], **options)(create_image(*size)).asnumpy()
        for module in (segbase, import_gluoncv().model_zoo.segbase)
    )
    np.testing.assert_allclose(actual, expected, rtol=1e-4, strict=True)


def test_parallel_forward_scores_every_image_without_overflow():
    evaluator = segbase.MultiEvalModel(ConvolutionModel(weight_scale=20), 4, CONTEXTS, scales=[1.0])
    outputs = evaluator.parallel_forward([create_image(9, width) for width in (7, 8, 9)])
    assert [(scores.shape[-1], scores.context.device_id) for (scores,) in outputs] == [(7, 0), (8, 1), (9, 0)]
    assert np.isfinite(outputs[0][0].asnumpy()).all()


@pytest.mark.parametrize("use_predict", [False, True])
def test_single_pass_matches_gluoncv(use_predict):
    actual, expected = (
        module.SegEvalModel(ConvolutionModel(), use_predict)(create_image(8, 8).expand_dims(0)).asnumpy()
        for module in (segbase, import_gluoncv().model_zoo.segbase)
    )
    np.testing.assert_array_equal(actual, expected)
