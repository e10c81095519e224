import tracemalloc

import mxnet as mx
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gluonseg.nn.interpolation import Resampling
from gluonseg.nn.upsampling import compute_labels, resize_logits

small, large = st.integers(1, 12), st.integers(2, 300)


@given(st.integers(1, 30), small, small, large, large, st.booleans())
def test_labels_are_the_argmax_of_resized_logits(class_count, rows, columns, height, width, align_corners):
    rng = np.random.default_rng(0)
    logits = (
        rng.normal(size=(class_count, rows, columns)) + rng.normal(size=(class_count, 1, 1)) * 3
    ).astype(np.float32)
    expected = mx.nd.contrib.BilinearResize2D(
        mx.nd.array(logits[None]), height=height, width=width, align_corners=align_corners
    ).asnumpy()[0]
    resampling = Resampling((height, width), align_corners)
    labels = compute_labels(logits, resampling)
    np.testing.assert_allclose(resize_logits(logits, resampling), expected, atol=1e-4)
    np.testing.assert_allclose(np.take_along_axis(expected, labels[None], 0)[0], expected.max(0), atol=1e-4)


def test_a_class_that_is_largest_only_between_pixels_is_found():
    labels = compute_labels(np.array([[[10, 0]], [[0, 10]], [[6, 6]]], np.float32), Resampling((1, 3), True))
    assert labels.tolist() == [[0, 2, 1]]


def test_resizing_many_classes_holds_the_result_only_once():
    logits = np.zeros((150, 8, 8), np.float32)
    tracemalloc.start()
    resized = resize_logits(logits, Resampling((256, 256)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.1 * resized.nbytes


def test_partial_coverage_equals_resizing_and_then_cropping():
    logits = np.random.default_rng(0).normal(size=(3, 4, 5)).astype(np.float32)
    expected = mx.nd.contrib.BilinearResize2D(
        mx.nd.array(logits[None]), height=32, width=40, align_corners=False
    )
    actual = resize_logits(logits, Resampling((25, 39), coverage=(25 / 32, 39 / 40)))
    np.testing.assert_allclose(actual, expected.asnumpy()[0, :, :25, :39], atol=1e-5)
