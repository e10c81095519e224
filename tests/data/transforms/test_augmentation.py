import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.random import default_rng

from gluonseg.data import Augmentation
from tests.data.readers.support import RGB, create_samples

LABELS = np.arange(24 * 32, dtype=np.int16).reshape(24, 32)


def create_fixed_augmentation(scale, crop_size, base_size=None, **options):
    options = {"rotate": 0, "flip": False, "blur": False} | options
    return Augmentation(base_size, crop_size, (scale, scale), **options)


@given(
    st.integers(0, 10**6),
    st.tuples(st.integers(40, 120), st.integers(40, 120)),
    st.sampled_from([None, 50, 200]),
    st.sampled_from([(3, np.uint8), (2, np.float32), (6, np.float32)]),
    st.booleans(),
)
def test_image_and_labels_show_the_same_source_pixel(seed, size, base_size, pixel_type, is_symmetric):
    (height, width), (band_count, dtype) = size, pixel_type
    rows, columns = np.indices(size)
    image = np.dstack([*[0 * rows] * (band_count - 2), 2 * rows, 2 * columns]).astype(dtype)
    augment = Augmentation(base_size, 64, blur=False, vflip=is_symmetric, rot90=is_symmetric)
    crop, labels = augment(image, (rows * width + columns).astype(np.int16), default_rng(seed))
    assert crop.shape == (64, 64, band_count) and crop.dtype == dtype and labels.dtype == np.int16
    padding = crop[labels == -1]
    assert (padding == (124, 116, 104) if dtype == np.uint8 else np.isnan(padding)).all()
    source = np.dstack(np.divmod(labels, width))
    is_inner = (labels >= 0) & (source >= 5).all(axis=2) & (source < (height - 5, width - 5)).all(axis=2)
    error = (crop[..., -2:] / 2 - source)[is_inner]
    assert abs(error).max() <= 1.01 and abs(error.mean(axis=0)).max() < 0.3


@pytest.mark.parametrize("image", [RGB, *(create_samples((24, 32, count), "f4") for count in (1, 5, 200))])
def test_scale_one_copies_and_pads(image):
    crop, labels = create_fixed_augmentation(1, 40)(image, LABELS, default_rng(0))
    assert np.array_equal(crop[labels >= 0], image.reshape(LABELS.size, -1))
    assert np.array_equal(labels[labels >= 0], LABELS.ravel())


@pytest.mark.parametrize(
    ("scale", "base_size", "area"), [(2, None, 48 * 64), (0.5, 32, 12 * 16), (1, 64, 48 * 64)]
)
def test_long_side_becomes_base_size_times_scale(scale, base_size, area):
    _, labels = create_fixed_augmentation(scale, 64, base_size)(RGB, LABELS, default_rng(0))
    assert (labels >= 0).sum() == area


def test_downscaling_does_not_alias():
    stripes = np.zeros((300, 300, 3), np.uint8)
    stripes[:, ::3] = 255
    crop, _ = create_fixed_augmentation(1 / 3, 64)(stripes, np.zeros((300, 300), np.int16), default_rng(0))
    assert abs(crop - 85.0).max() < 10


@pytest.mark.parametrize("seed", range(6))
def test_nodata_neither_spreads_nor_biases_its_neighbors(seed):
    image = np.full((200, 200, 5), 5000, np.float32)
    image[default_rng(0).random((200, 200)) < 0.02] = np.nan
    crop, _ = Augmentation(None, 48)(image, np.zeros((200, 200), np.int16), default_rng(seed))
    assert np.isnan(crop).mean() < 0.04 and np.allclose(crop[~np.isnan(crop)], 5000)


def test_result_depends_only_on_the_generator():
    augment = Augmentation(32, 24, vflip=True, rot90=True, color_jitter=0.2)
    first, repeated, other = (augment(RGB, LABELS, default_rng(seed))[0] for seed in (0, 0, 1))
    assert np.array_equal(first, repeated) and not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("option", "transforms"),
    [
        ("flip", [np.copy, np.fliplr]),
        ("vflip", [np.copy, np.flipud]),
        ("rot90", [np.copy, np.rot90, np.flip, lambda array: np.rot90(array, 3)]),
    ],
)
def test_symmetries_are_exact_and_equally_likely(option, transforms):
    augment, square = create_fixed_augmentation(1, 24, **{option: True}), LABELS[:, :24]
    results = [augment(square[..., None].astype("f4"), square, default_rng(seed)) for seed in range(200)]
    assert all(np.array_equal(image[..., 0], labels) for image, labels in results)
    counts = [
        sum(np.array_equal(labels, transform(square)) for _, labels in results) for transform in transforms
    ]
    assert sum(counts) == 200 and min(counts) > 140 / len(transforms)


@pytest.mark.parametrize("image", [RGB // 2 + 40, create_samples((24, 32, 5), "f4") + 10**6])
def test_color_jitter_is_moderate_and_leaves_labels_and_padding(image):
    plain, plain_labels = create_fixed_augmentation(1, 40)(image, LABELS, default_rng(0))
    crop, labels = create_fixed_augmentation(1, 40, color_jitter=0.2)(image, LABELS, default_rng(0))
    assert crop.dtype == image.dtype and np.array_equal(labels, plain_labels)
    assert np.array_equal(crop[labels < 0], plain[labels < 0], equal_nan=True)
    change = np.abs(crop[labels >= 0].astype(float) - plain[labels >= 0]).mean() / image.std()
    assert 0.02 < change < 0.7
