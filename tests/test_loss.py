import mxnet as mx
import numpy as np
import pytest
from scipy.ndimage import map_coordinates
from scipy.special import log_softmax

from gluonseg import UserError
from gluonseg.loss import MIN_UNION, SegmentationLoss, SoftmaxCrossEntropyLossWithAux, compute_error_costs

WEIGHTS = [0.5, 2.0, 0.0, 1.0]
SETTINGS = [
    {},
    {"class_weights": WEIGHTS},
    {"focal": 2.0},
    {"focal": 0.5},
    {"dice": 0.7},
    {"hard_fraction": 0.3},
    {"class_weights": WEIGHTS, "focal": 2.0, "dice": 1.0},
]


def create_example(size=(6, 7), samples=3):
    rng = np.random.default_rng(0)
    labels = rng.integers(-1, 4, (samples, 6, 7))
    labels[0, :4] = -1
    labels[-1][labels[-1] == 3] = 0
    return rng.normal(0, 2, (samples, 4, *size)), labels


def resize_logits(logits, size, corners):
    axes = [
        np.linspace(0, old - 1, new) if corners else (np.arange(new) + 0.5) * old / new - 0.5
        for old, new in zip(logits.shape[2:], size, strict=True)
    ]
    points = np.meshgrid(*axes, indexing="ij")
    return np.array([[map_coordinates(x, points, order=1, mode="nearest") for x in each] for each in logits])


def compute_expected_loss(logits, labels, class_weights=(1, 1, 1, 1), focal=0, dice=0, hard_fraction=1):
    total = weight = overlap = 0
    for scores, truth in zip(logits, labels, strict=True):
        ids, log_probabilities = truth[truth >= 0], log_softmax(scores, 0)[:, truth >= 0]
        log_likelihood = log_probabilities[ids, np.arange(len(ids))]
        losses = -log_likelihood * (1 - np.exp(log_likelihood)) ** focal
        weights = np.take(class_weights, ids)
        hard = losses >= np.quantile(losses, 1 - hard_fraction)
        total, weight = total + (losses * weights)[hard].mean() * len(ids), weight + weights.sum()
        parts = [(np.exp(log_probabilities[each]), ids == each) for each in set(ids)]
        overlap += np.mean([1 - (2 * p[t].sum() + 1) / (p.sum() + t.sum() + 1) for p, t in parts])
    return total / weight + dice * overlap / len(labels)


def compute_loss_and_gradients(function, *logits):
    arrays = [mx.nd.array(each) for each in logits]
    for array in arrays:
        array.attach_grad()
    with mx.autograd.record():
        loss = function(*arrays).mean()
    loss.backward()
    return loss.asscalar(), *(array.grad.asnumpy() for array in arrays)


def assert_matches(function, oracle, logits):
    loss, gradient = compute_loss_and_gradients(function, logits)
    assert loss == pytest.approx(oracle(logits), rel=1e-5)
    steps = 1e-6 * np.eye(logits.size).reshape(-1, *logits.shape)
    differences = [(oracle(logits + step) - oracle(logits - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(gradient.ravel(), differences, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_value_and_gradient(settings):
    logits, labels = create_example()
    loss = SegmentationLoss(**settings)
    assert_matches(
        lambda x: loss(x, mx.nd.array(labels)), lambda x: compute_expected_loss(x, labels, **settings), logits
    )


@pytest.mark.parametrize("align_corners", [False, True])
def test_small_logits_are_resized(align_corners):
    (logits, labels), loss = create_example((2, 3)), SegmentationLoss(align_corners=align_corners)
    assert_matches(
        lambda x: loss(x, mx.nd.array(labels)),
        lambda x: compute_expected_loss(resize_logits(x, (6, 7), align_corners), labels),
        logits,
    )


def test_error_costs_add_the_expected_cost_of_errors():
    (logits, labels), loss = create_example(), SegmentationLoss()
    false_negative_costs, false_positive_costs = costs = np.random.default_rng(1).uniform(0, 0.1, (2, 4))
    pair_costs = (false_negative_costs[:, None] + false_positive_costs) * (1 - np.eye(4))
    weights = mx.nd.array(loss.normalize_class_weights(loss.compute_mean_weight(labels, 4), 4))

    def compute_actual(x):
        pixel_logits, flat_labels = (
            x.reshape((0, 0, -1)).transpose((0, 2, 1)),
            mx.nd.array(labels).reshape((0, -1)),
        )
        return loss.compute(mx.nd, [pixel_logits], flat_labels, weights, 4, tuple(map(mx.nd.array, costs)))

    def oracle(x):
        probabilities = np.exp(log_softmax(x, 1)).transpose(0, 2, 3, 1)
        return compute_expected_loss(x, labels) + (probabilities * pair_costs[labels])[
            labels >= 0
        ].sum() / len(labels)

    assert_matches(compute_actual, oracle, logits)


def compute_costs(counts, scale):
    return [costs.asnumpy() for costs in compute_error_costs(mx.nd, mx.nd.array(counts), scale)]


def test_error_costs_are_what_an_error_takes_from_the_miou():
    def compute_miou(counts):
        return np.mean(counts.diagonal() / (counts.sum(0) + counts.sum(1) - counts.diagonal()))

    counts = np.random.default_rng(0).uniform(1, 99, (4, 4)) + np.diag([5000, 900, 200, 30])
    false_negative_costs, false_positive_costs = compute_costs(counts, 3 / counts.sum())
    for truth, predicted in zip(*np.nonzero(1 - np.eye(4)), strict=True):
        changed = counts.copy()
        changed[truth, [truth, predicted]] += [-1e-4, 1e-4]
        decrease = 3 * (compute_miou(counts) - compute_miou(changed)) / 1e-4
        assert false_negative_costs[truth] + false_positive_costs[predicted] == pytest.approx(
            decrease, rel=1e-4
        )


def test_unseen_classes_cost_nothing_and_rare_ones_a_bounded_amount():
    assert not np.any(compute_costs(np.zeros((3, 3)), 1))
    assert compute_costs(np.diag([10**6, 1, 0]), 1)[0] == pytest.approx(
        [1 / 2, 1 / 2 / MIN_UNION, 0], rel=1e-4
    )


@pytest.mark.parametrize("samples", [1, 3])
def test_the_auxiliary_weight_scales_loss_and_gradient(samples):
    logits, labels = create_example(samples=samples)
    loss = SoftmaxCrossEntropyLossWithAux(aux_weight=0.25)
    value, main, aux = compute_loss_and_gradients(
        lambda *both: loss(*both, mx.nd.array(labels)), logits, logits
    )
    assert value == pytest.approx(1.25 * compute_expected_loss(logits, labels), rel=1e-5)
    np.testing.assert_allclose(aux, main / 4, atol=1e-8)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_no_labelled_pixel_gives_zero(settings):
    logits, labels = create_example()
    value, gradient = compute_loss_and_gradients(
        lambda x: SegmentationLoss(**settings)(x, -mx.nd.ones(labels.shape)), logits
    )
    assert value == 0 and not gradient.any()


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_certain_predictions_stay_finite(settings):
    logits, labels = create_example()
    value, gradient = compute_loss_and_gradients(
        lambda x: SegmentationLoss(**settings)(x, mx.nd.array(labels)), 1e4 * logits
    )
    assert np.isfinite(value) and np.isfinite(gradient).all()


def test_label_255_is_refused_unless_it_is_the_ignored_one():
    logits, labels = create_example()
    x, target = mx.nd.array(logits), mx.nd.array(np.where(labels < 0, 255, labels), dtype="uint8")
    with pytest.raises(UserError, match="Label 255 is out of range for 4 classes"):
        SegmentationLoss()(x, target)
    value = SegmentationLoss(ignore_label=255, dice=1)(x, target).mean().asscalar()
    assert value == pytest.approx(compute_expected_loss(logits, labels, dice=1), rel=1e-5)
