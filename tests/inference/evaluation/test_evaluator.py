import numpy as np
import pytest

import gluonseg
from gluonseg.inference import scenes
from tests.inference.support import create_segmenter, draw_blocks


def create_noisy_pairs(sizes):
    """Return pairs whose masks differ from the brightest band in the top quarter."""
    pairs = [draw_blocks(*size, seed, side=16) for seed, size in enumerate(sizes)]
    for _, mask in pairs:
        mask[: len(mask) // 4] = 1
    return pairs


def compute_reference_loss(results, pairs):
    likelihoods = [
        result.probabilities[mask < 255, mask[mask < 255]]
        for result, (_, mask) in zip(results, pairs, strict=True)
    ]
    return -np.log(np.concatenate(likelihoods)).mean()


@pytest.mark.parametrize("core_count", [2, 16])
@pytest.mark.parametrize("options", [{}, {"tile": True, "tile_size": 96}, {"flip": True}])
def test_scores_count_what_predict_gives(options, core_count, monkeypatch):
    monkeypatch.setattr(scenes, "get_usable_core_count", lambda: core_count)
    segmenter, pairs = create_segmenter(stride=4), create_noisy_pairs([(150, 200), (45, 70), (64, 64)] * 2)
    results = segmenter.predict([image for image, _ in pairs], **options)
    hits = [result.labels == mask for result, (_, mask) in zip(results, pairs, strict=True)]
    evaluation = gluonseg.evaluate(segmenter, pairs, **options)
    assert evaluation.scores.pixel_accuracy == pytest.approx(np.concatenate(hits, axis=None).mean())
    assert [row.pixel_accuracy for row in evaluation.per_image] == pytest.approx(list(map(np.mean, hits)))
    assert evaluation.loss == pytest.approx(compute_reference_loss(results, pairs), rel=0.05)
    assert 0 < evaluation.scores.boundary_iou < 1
    assert "<td>green</td>" in evaluation._repr_html_()


def test_the_loss_is_exact_on_sparse_labels():
    segmenter, pairs = create_segmenter(stride=16), create_noisy_pairs([(320, 320), (64, 64)])
    pairs[0][1][np.arange(320) != 17] = pairs[1][1][:] = 255
    evaluation = gluonseg.evaluate(segmenter, pairs)
    expected = compute_reference_loss(segmenter.predict([image for image, _ in pairs]), pairs)
    assert evaluation.loss == pytest.approx(expected, rel=1e-4)
    assert evaluation.per_image[1].miou is None
