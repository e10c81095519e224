import json
import math

import mxnet as mx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from gluonseg import UserError, metrics
from gluonseg.metrics import BoundaryIoU, ConfusionMatrix, SegmentationMetric


def count_pixels(truth, prediction, nclass):
    confusion = ConfusionMatrix([f"c{index}" for index in range(nclass)])
    confusion.update(np.array(truth), np.array(prediction))
    return confusion


def test_a_worked_example():
    confusion = count_pixels([0, 0, 0, 1, 1, -1], [0, 0, 1, 1, 2, 3], 4)
    assert confusion.counts.dtype == np.int64
    assert confusion.counts.tolist() == [[2, 1, 0, 0], [0, 1, 1, 0], [0] * 4, [0] * 4]
    scores = confusion.scores().to_dict()
    assert [tuple(row.values())[:-1] for row in scores.pop("per_class")] == [
        ("c0", 2 / 3, 4 / 5, 1, 2 / 3, 3),
        ("c1", 1 / 3, 1 / 2, 1 / 2, 1 / 2, 2),
        ("c2", 0, 0, 0, None, 0),
        ("c3", None, None, None, None, 0),
    ]
    assert scores.pop("boundary_iou") is None
    assert scores == pytest.approx(
        {"miou": 1 / 3, "pixel_accuracy": 3 / 5, "mean_accuracy": 7 / 12, "frequency_weighted_iou": 8 / 15}
    )


@given(st.integers(0, 999), st.integers(1, 127), st.sampled_from(["int8", "int16", "int64", "float32"]))
def test_iou_matches_set_arithmetic(seed, nclass, dtype):
    rng = np.random.default_rng(seed)
    truth = rng.integers(-1, nclass, (9, 14)).astype(dtype)
    prediction = np.where(rng.random(truth.shape) < 0.5, truth, 0).clip(0).astype("uint8")
    expected = []
    for index in range(nclass):
        true, predicted = (set(np.flatnonzero((ids == index) & (truth >= 0))) for ids in (truth, prediction))
        expected.append(len(true & predicted) / len(true | predicted) if true | predicted else None)
    scores = count_pixels(truth, prediction, nclass).scores()
    assert [row.iou for row in scores.per_class] == expected
    assert scores.miou == pytest.approx(np.mean([iou for iou in expected if iou is not None]))


def test_counts_accumulate_over_chunks_and_updates(monkeypatch):
    monkeypatch.setattr(metrics, "CHUNK_PIXELS", 7)
    truth, prediction = np.random.default_rng(0).integers(0, 5, (2, 100))
    confusion = count_pixels(truth[:40], prediction[:40], 5)
    confusion.update(truth[40:], prediction[40:])
    assert (confusion.counts == np.histogram2d(truth, prediction, range(6))[0]).all()


@pytest.mark.parametrize(
    ("truth", "prediction", "message"),
    [
        ([255], [0], "truth holds 255"),
        ([-2], [0], "truth holds -2"),
        ([0], [2], "prediction holds 2"),
        ([0], [0.5], "whole numbers"),
        ([0], [math.nan], "whole numbers"),
        ([0, 1], [0, -1], "1 labelled pixels"),
        ([[0, 1]], [[0], [1]], "shape"),
    ],
)
def test_invalid_ids_are_rejected(truth, prediction, message):
    with pytest.raises(UserError, match=message):
        count_pixels(truth, prediction, 2)


def test_no_labelled_pixel_gives_no_score_and_strict_json():
    scores = count_pixels([-1, -1], [0, -1], 2).scores()
    assert math.isnan(scores.miou)
    assert json.loads(json.dumps(scores.to_dict(), allow_nan=False))["pixel_accuracy"] is None


@pytest.mark.parametrize(
    "arrange",
    [
        lambda labels, logits: (labels, logits),
        lambda labels, logits: (labels.asnumpy(), logits.asnumpy()),
        lambda labels, logits: (labels, logits.argmax(1)),
        lambda labels, logits: (labels, logits.argmax(1, keepdims=True)),
        lambda labels, logits: (labels, (logits, -logits)),
        lambda labels, logits: (list(labels), list(logits)),
        lambda labels, logits: (list(labels), [logits[i : i + 1] for i in range(3)]),
        lambda labels, logits: ([labels[:1], labels[1:]], [(logits[:1],), (logits[1:],)]),
    ],
)
def test_the_gluoncv_metric_accepts_every_input_layout(arrange):
    rng = np.random.default_rng(1)
    labels, logits = rng.integers(-1, 3, (3, 3, 8)), rng.normal(size=(3, 3, 3, 8))  # batch = classes
    metric = SegmentationMetric(3)
    metric.update(np.zeros((2, 2)), np.ones((2, 2)))
    metric.reset()
    metric.update(*arrange(mx.nd.array(labels), mx.nd.array(logits)))
    true, predicted = labels[labels >= 0], logits.argmax(1)[labels >= 0]
    ious = [((true == c) & (predicted == c)).sum() / ((true == c) | (predicted == c)).sum() for c in range(3)]
    assert metric.get() == pytest.approx(((true == predicted).mean(), np.mean(ious)))


def test_the_gluoncv_metric_rejects_lists_of_unequal_length():
    with pytest.raises(UserError, match="2 arrays of labels but 1"):
        SegmentationMetric(2).update([np.zeros((2, 2))] * 2, [np.zeros((2, 2))])


def compute_band(is_class, width):
    distance = ndimage.distance_transform_cdt(is_class, metric="chessboard")
    return is_class & (distance >= 0) & (distance <= width)


@pytest.mark.parametrize(("shape", "band_width"), [((12, 20), 1), ((150, 200), 5), ((3000, 40), 50)])
@pytest.mark.parametrize("chunk_pixels", [1, 1 << 20])
def test_boundary_iou_matches_a_distance_transform(monkeypatch, shape, band_width, chunk_pixels):
    monkeypatch.setattr(metrics, "CHUNK_PIXELS", chunk_pixels)
    rng = np.random.default_rng(0)
    rows, columns = np.arange(shape[0])[:, None] * 6 // shape[0], np.arange(shape[1]) * 4 // shape[1]
    truth = rng.integers(-1, 3, (6, 4))[rows, columns]
    prediction = np.roll(truth, (3, 1), (0, 1)).clip(0).astype(np.uint8)
    boundary = BoundaryIoU(4)
    boundary.update(truth, prediction)
    expected = []
    for class_id in range(3):
        bands = [compute_band((ids == class_id) & (truth >= 0), band_width) for ids in (truth, prediction)]
        expected.append((bands[0] & bands[1]).sum() / (bands[0] | bands[1]).sum())
    scores = count_pixels(truth, prediction, 4).scores(boundary)
    assert [row.boundary_iou for row in scores.per_class] == [*expected, None]
    assert scores.get_summary()["Boundary IoU"] == pytest.approx(np.mean(expected))
