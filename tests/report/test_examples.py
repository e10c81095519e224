import numpy as np
import pytest

from gluonseg.report import Examples


def test_it_keeps_the_worst_images_in_order():
    examples = Examples(2)
    for error_count in np.random.default_rng(0).permutation(40):
        prediction = (np.arange(100) < error_count).reshape(10, 10)
        examples.add(f"{error_count}", np.zeros((10, 10, 3), np.uint8), np.zeros((10, 10), int), prediction)
    assert [example.name for example in examples.worst] == ["39", "38", "37", "36", "35", "34"]
    assert examples.worst[0].iou == pytest.approx(0.61)


def test_each_class_in_the_truth_gets_a_thumbnail():
    examples = Examples(4)
    image, truth = np.zeros((600, 900, 3), np.uint8), np.zeros((3, 600, 900), np.int16)
    truth[0], truth[1, 0, 0], truth[1, :, 800:], truth[2, :, 450:] = -1, 2, 1, 1
    for name, labels in zip(["unlabelled", "one pixel", "halves"], truth, strict=True):
        examples.add(name, image, labels, np.full_like(labels, 3))
    assert {example.name: ids for example, ids in examples.group_by_example().items()} == {
        "halves": [0, 1],
        "one pixel": [2],
    }
    halves = examples.by_class[1]
    assert halves.image.shape[:2] == halves.truth.shape == halves.prediction.shape == (512, 768)
    assert (halves.truth == (np.arange(768) >= 384)).all()
    assert len(examples.worst) == 2


def test_the_error_map_shows_a_thin_error_and_no_ignored_pixel():
    truth = np.zeros((2000, 2000), np.int16)
    truth[:, :1000] = -1
    prediction = np.ones_like(truth)
    prediction[:, 1000:] = np.arange(1000) == 501
    examples = Examples(2)
    examples.add("a", np.full((2000, 2000, 3), 200, np.uint8), truth, prediction)
    errors = examples.worst[0].render_errors().astype(int)
    assert np.flatnonzero((errors[..., 0] - errors[..., 1] > 80).all(0)).tolist() == [1501 * 768 // 2000]
    assert np.ptp(errors[:, :570]) == 0


def test_deep_bands_are_stretched_and_nodata_is_black():
    image = np.linspace(3000, 4000, 50, dtype=np.float32)[None, :, None].repeat(40, 0).repeat(5, 2)
    image[:5] = np.nan
    examples = Examples(2)
    examples.add("a", image, np.zeros((40, 50), int), np.zeros((40, 50), int))
    rgb = examples.worst[0].image
    assert not rgb[:5].any() and rgb[10, [0, -1]].tolist() == [[0] * 3, [255] * 3]
