import mxnet as mx
import numpy as np
import pytest
from scipy.special import log_softmax

from gluonseg.backends import select_backend
from gluonseg.training.objective import CONFUSION_WINDOW_STEPS
from tests.backends.support import CLASS_WEIGHTS, StepRunner, create_samples


@pytest.mark.parametrize(("stride", "step", "top", "left"), [(1, 5, 0, 0), (2, 2, 1, 0), (3, 7, 2, 1)])
def test_the_loss_is_that_of_the_models_logits_on_the_steps_grid(stride, step, top, left):
    runner, (images, labels) = (
        StepRunner(select_backend("mxnet", "cpu"), loss_stride=stride, dice=0),
        create_samples(),
    )
    with mx.autograd.train_mode():
        logits = runner.model(mx.nd.array(runner.model.spec.preprocessing.normalise(images)))[0].asnumpy()
    grid = np.s_[..., top : 64 // stride * stride : stride, left : 64 // stride * stride : stride]
    log_likelihood = np.take_along_axis(log_softmax(logits[grid], 1), labels[grid][:, None].clip(0), 1)[:, 0]
    weights = np.take(CLASS_WEIGHTS, labels[grid]) * (labels[grid] >= 0)
    loss, _ = runner.run(images, labels, 0, step)
    assert loss == pytest.approx(-np.average(log_likelihood, weights=weights), rel=1e-5)


def test_the_recent_confusion_is_a_moving_sum_of_the_labelled_grid_pixels():
    runner, (images, labels) = StepRunner(select_backend("mxnet", "cpu")), create_samples()
    labels[1:] = np.array([0, 2, 2, 2])[:, None, None]
    first, second = (runner.run(images, labels, step=step)[1] for step in range(2))
    assert first.sum(axis=1).tolist() == [24**2, 0, 3 * 24**2]
    expected = first * (1 - 1 / CONFUSION_WINDOW_STEPS) + second
    np.testing.assert_allclose(runner.objective.state_dict()["recent_confusion"], expected, rtol=1e-6)
