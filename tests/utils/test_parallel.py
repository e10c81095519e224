import mxnet as mx
import numpy as np
import pytest

from gluonseg import UserError
from gluonseg.loss import MixSoftmaxCrossEntropyLoss
from gluonseg.utils.parallel import DataParallelCriterion, DataParallelModel


@pytest.mark.parametrize("loss", [MixSoftmaxCrossEntropyLoss(False), mx.gluon.loss.SoftmaxCELoss(axis=1)])
def test_uneven_shards_give_the_single_device_update(loss):
    def train_weight(device_count):
        contexts, rng = [mx.cpu(index) for index in range(device_count)], np.random.default_rng(0)
        layer = mx.gluon.nn.Conv2D(3, 1, in_channels=2)
        layer.initialize(mx.init.Constant(0.1))
        model, criterion = DataParallelModel(layer, contexts), DataParallelCriterion(loss, contexts)
        trainer = mx.gluon.Trainer(layer.collect_params(), "sgd", {"learning_rate": 1})
        for sample_count in (5, 2, 1, 4):
            labels = rng.integers(0, 3, (sample_count, 4, 4))
            labels[0, 1:] = -1
            with mx.autograd.record():
                losses = criterion(
                    model(mx.nd.array(rng.normal(size=(sample_count, 2, 4, 4)))), mx.nd.array(labels)
                )
            mx.autograd.backward(losses)
            trainer.step(sample_count)
        return layer.weight.data(contexts[-1]).asnumpy()

    np.testing.assert_allclose(train_weight(3), train_weight(1), atol=1e-6)


def test_sync_is_refused_on_several_devices():
    layer = mx.gluon.nn.Dense(1, in_units=1)
    layer.initialize()
    DataParallelModel(layer, [mx.cpu(0)], True)
    with pytest.raises(UserError, match="syncbn=True"):
        DataParallelModel(layer, [mx.cpu(0), mx.cpu(1)], True)
