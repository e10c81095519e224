import mxnet as mx
import numpy as np
import pytest

from gluonseg import train
from gluonseg.model_zoo import Backbone, Feature
from gluonseg.model_zoo.backbones.registry import BACKBONES, BackboneKind
from gluonseg.model_zoo.heads.detail import DetailHead
from gluonseg.model_zoo.heads.realtime import RealtimeHead
from gluonseg.model_zoo.parameters import get_parameter_arrays, set_parameters
from gluonseg.nn.layers import conv_bn_relu, sequence
from gluonseg.training import learner, linear_probe
from gluonseg.training.linear_probe import fit_linear_probe

FEATURES = (Feature(12, 8), Feature(20, 16))


class SmallBackbone(Backbone):
    features = (Feature(8, 2), Feature(8, 4), Feature(8, 8))

    def __init__(self):
        super().__init__()
        self.body = sequence(*(conv_bn_relu(channels, 8, stride=2) for channels in (3, 8, 8)))

    def stages(self):
        return [[stage] for stage in self.body]


def create_views(class_probabilities, view_count=6, seed=0):
    """Return views of 16-pixel squares, whose features are noisy codes of their classes."""
    rng, class_count = np.random.default_rng(seed), len(class_probabilities)
    codes, views = [rng.normal(size=(class_count, each.channels)) + 3 for each in FEATURES], []
    for _ in range(view_count):
        cells = rng.choice(class_count, (6, 6), p=class_probabilities)
        grids = [np.kron(cells, np.ones((16 // each.stride,) * 2, int)) for each in FEATURES]
        features = [code[grid].transpose(2, 0, 1) for code, grid in zip(codes, grids, strict=True)]
        labels = np.kron(cells, np.ones((16, 16))).astype(np.int16)
        views.append((labels, [np.float16(each + rng.normal(0, 0.2, each.shape)) for each in features]))
    return views


def fit_views(views, class_count):
    return fit_linear_probe(views.__getitem__, len(views), class_count)


def create_head(class_count, width):
    mx.random.seed(0)
    head = DetailHead(FEATURES, class_count, width)
    set_parameters(head, {})
    return head


def test_the_probe_is_the_ridge_regression_of_the_labelled_cells():
    views = create_views([0.6, 0.3, 0.1])
    for labels, _ in views:
        labels[:16] = labels[:, :4] = -1
    probe = fit_views(views, 3)

    rows = [
        ([*fine[:, y, x], *coarse[:, y // 2, x // 2]], labels[8 * y + 7, 8 * x + 7])
        for labels, (fine, coarse) in views
        for y in range(2, 12)
        for x in range(12)
    ]
    inputs, targets = np.array([row for row, _ in rows], float), np.eye(3)[[label for _, label in rows]]
    penalty = np.diag(inputs.std(axis=0)) * np.sqrt(linear_probe.REGULARIZATION * len(rows))
    system = np.block([[inputs, np.ones((len(rows), 1))], [penalty, np.zeros((32, 1))]])
    expected = np.linalg.lstsq(system, np.vstack([targets, np.zeros((32, 3))]))[0]
    np.testing.assert_allclose(probe.weights, expected[:-1].T, atol=1e-5)
    bias = probe.class_fractions - probe.weights @ probe.feature_means
    np.testing.assert_allclose(bias, expected[-1], atol=1e-4)


def test_cells_are_drawn_by_the_square_root_of_their_class_frequency(monkeypatch):
    monkeypatch.setattr(linear_probe, "CELL_COUNT", 600)
    assert fit_views(create_views([0.9, 0.1], 200), 2).class_fractions == pytest.approx(
        [0.75, 0.25], abs=0.05
    )


def test_the_probe_reads_only_enough_views_for_its_candidate_cells(monkeypatch):
    monkeypatch.setattr(linear_probe, "MAX_CANDIDATE_CELL_COUNT", 3 * 12**2)
    views, read_indices = create_views([0.5, 0.5], 10), set()
    fit_linear_probe(lambda index: read_indices.add(index) or views[index], len(views), 2)
    assert read_indices == {0, 1, 2}


def test_views_without_labels_give_no_probe():
    assert fit_views([(labels * 0 - 1, features) for labels, features in create_views([1.0])], 2) is None


def test_a_head_labels_a_new_view_before_its_first_step():
    *views, (labels, features) = create_views([0.5, 0, 0.3, 0.15, 0.05], 9)
    head = create_head(5, 16)
    head.embed_probe(fit_views(views, 5))
    logits = head(mx.nd.zeros((1, 3, 96, 96)), *(mx.nd.array(each[None]) for each in features))
    np.testing.assert_array_equal(logits.asnumpy()[0, :, 4::8, 4::8].argmax(axis=0), labels[::16, ::16])


def test_a_realtime_head_labels_a_new_view_before_its_first_step():
    *views, (labels, (_, coarse)) = create_views([0.5, 0, 0.3, 0.15, 0.05], 9)
    mx.random.seed(0)
    head = RealtimeHead([Feature(8, 4), Feature(8, 8), Feature(8, 16), Feature(20, 32)], 5)
    set_parameters(head, {})
    head.embed_probe(fit_views([(labels, features[1:]) for labels, features in views], 5))
    # Each label covers 3x3 cells, so that resizing does not blend its centre with other labels.
    coarse = mx.nd.array(coarse[None].repeat(3, axis=2).repeat(3, axis=3))
    fine_features = [mx.nd.random.normal(shape=(1, 8, side, side)) for side in (144, 72, 36)]
    logits = head(mx.nd.zeros((1, 3, 576, 576)), *fine_features, coarse)
    np.testing.assert_array_equal(logits.asnumpy()[0, :, 12::24, 12::24].argmax(axis=0), labels[::16, ::16])


@pytest.mark.parametrize(("class_probabilities", "expected_count"), [([0.05] * 20, 4), ([1.0, 0.0], 0)])
def test_the_probe_takes_at_most_half_of_the_channels_and_none_for_a_constant_class(
    class_probabilities, expected_count
):
    head = create_head(len(class_probabilities), 8)
    before = get_parameter_arrays(head)["projections.0.weight"]
    head.embed_probe(fit_views(create_views(class_probabilities), len(class_probabilities)))
    arrays = get_parameter_arrays(head)
    assert (arrays["projections.0.weight"] != before).any(axis=(1, 2, 3)).sum() == expected_count
    assert all(np.isfinite(array).all() for array in arrays.values())


@pytest.mark.parametrize(("model", "output_stride"), [("detail", 16), ("realtime", 32)])
def test_only_a_run_with_a_new_classifier_fits_a_probe(options, monkeypatch, model, output_stride):
    probes = []

    def record_probe(*arguments):
        probes.append(fit_linear_probe(*arguments))
        return probes[-1]

    monkeypatch.setattr(learner, "fit_linear_probe", record_probe)
    options |= {"model": model, "output_stride": output_stride, "freeze_backbone": True, "val": False}
    run = train(**options)
    assert len(probes) == 1
    train(resume=run.checkpoint, epochs=3)
    train(**options, resume=run.best, checkname="same classes")
    assert len(probes) == 1
    train(**options, resume=run.best, checkname="other classes", label_map="0=a,*=b")
    assert len(probes) == 2


def test_the_probe_omits_a_feature_that_only_the_auxiliary_head_reads(options, monkeypatch):
    monkeypatch.setitem(BACKBONES, "small", BackboneKind(lambda config: SmallBackbone(), None))
    options |= {"model": "detail", "backbone": "small", "output_stride": None, "aux": True}
    assert np.isfinite(train(**options, freeze_backbone=True).history[-1]["val_loss"])
