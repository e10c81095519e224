from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np
import pytest

from gluonseg import UserError
from gluonseg.backends import select_backend
from gluonseg.backends.process_group import ProcessGroup
from gluonseg.data import DataOptions, open_dataset
from gluonseg.data.transforms.preprocessing import Preprocessing
from gluonseg.training import TrainConfig
from gluonseg.training.planning.budget import Budget
from gluonseg.training.sampling import crop_sampler
from gluonseg.training.sampling.array_store import ArrayStore
from gluonseg.training.sampling.crop_sampler import CropSampler, sample_batch, select_focus_window
from gluonseg.training.sampling.feature_cache import FeatureCache, to_float32
from gluonseg.training.sampling.view_sampler import (
    CANDIDATE_COUNT,
    UNIFORM_PROBABILITY,
    ViewSampler,
    interleave_classes,
    select_diverse_sample,
)
from tests.backends.support import create_model

UNIFORM, EDGE, UNLABELLED = (
    np.zeros((8, 8), np.int16),
    np.eye(8, dtype=np.int16),
    np.full((8, 8), -1, np.int16),
)
QUADRANTS = np.array([[0, 1], [2, 3]], np.uint8).repeat(32, 0).repeat(32, 1)


def open_split(mask):
    image = np.dstack([mask * 50] * 3).astype(np.uint8)
    return open_dataset([(image, mask)], DataOptions(classes=tuple("abcd"), val_fraction=0)).split("train")


def compute_frequency(expected, candidates):
    rng = np.random.default_rng(0)
    samples = [select_diverse_sample(lambda: (None, candidates[rng.integers(2)]), rng) for _ in range(2000)]
    return np.mean([labels is expected for _, labels in samples])


def test_diverse_samples_are_preferred_but_uniform_ones_still_occur():
    expected = UNIFORM_PROBABILITY * 0.5 + (1 - UNIFORM_PROBABILITY) * 0.5**CANDIDATE_COUNT
    assert compute_frequency(UNIFORM, (UNIFORM, EDGE)) == pytest.approx(expected, abs=0.03)


def test_an_unlabelled_sample_is_chosen_only_if_all_are():
    assert compute_frequency(UNLABELLED, (UNIFORM, UNLABELLED)) == pytest.approx(
        0.5**CANDIDATE_COUNT, abs=0.02
    )


@pytest.mark.parametrize("is_cached", [False, True])
@pytest.mark.parametrize(
    ("flags", "expected_count"),
    [
        ({"hflip": False}, 1),
        ({}, 2),
        ({"hflip": False, "vflip": True}, 2),
        ({"hflip": False, "rot90": True}, 4),
    ],
    ids=str,
)
def test_flags_decide_the_orientations(tmp_path, is_cached, flags, expected_count):
    config = TrainConfig(crop_size=64, batch_size=48, epochs=2, rotate=0, scale_range=(1, 1), **flags)
    split, model = open_split(QUADRANTS), create_model("fcn", output_stride=32)
    with closing(ArrayStore(tmp_path, 1)) as store:
        sampler = CropSampler(split, model.spec.preprocessing, config)
        if is_cached:
            sampler = ViewSampler(
                split, model, store, config, cache=FeatureCache(model, select_backend("mxnet", "cpu"), store)
            )
            sampler.compute_views(Budget(None, 0), ProcessGroup())
        labels = sample_batch(sampler, range(48))[1]
    assert len(np.unique(labels, axis=0)) == expected_count


def test_a_crop_depends_only_on_its_index():
    sampler = CropSampler(open_split(QUADRANTS), Preprocessing(), TrainConfig(crop_size=32))
    np.testing.assert_array_equal(
        sample_batch(sampler, [14, 13])[0], sample_batch(sampler, range(16))[0][14:12:-1]
    )


def test_crops_of_sparse_labels_contain_a_label():
    mask = np.full((128, 128), 255, np.uint8)
    mask[60:64, 50:66] = np.arange(16) // 4
    sampler = CropSampler(
        open_split(mask), Preprocessing(), TrainConfig(crop_size=48, batch_size=64, augment=False)
    )
    assert (sample_batch(sampler, range(64))[1].max(axis=(1, 2)) >= 0).all()


def test_windows_of_a_large_image_stay_aligned_and_cover_it(monkeypatch):
    monkeypatch.setattr(crop_sampler, "MAX_DECODED_PIXELS", 100)
    split = open_split(QUADRANTS.repeat(4, 0).repeat(4, 1))
    sampler = CropSampler(split, Preprocessing(), TrainConfig(crop_size=32, batch_size=64, augment=False))
    images, labels = sample_batch(sampler, range(64))
    np.testing.assert_array_equal(images[..., 0], labels * 50)
    assert set(np.unique(labels)) == {0, 1, 2, 3}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda array: cv2.resize(array, (32, 32), interpolation=cv2.INTER_NEAREST), [1024] * 4),
        (lambda array: array[:48, :48], [1024, 512, 512, 256]),
    ],
    ids=["resize", "crop"],
)
def test_a_transform_does_not_change_the_scale(change, expected):
    def transform(image, mask):
        return {"image": change(image), "mask": change(mask)}

    sampler = CropSampler(
        open_split(QUADRANTS), Preprocessing(), TrainConfig(crop_size=64, augment=False), transform
    )
    labels = sampler.sample_crop(0)[1]
    assert np.bincount(labels[labels >= 0]).tolist() == expected


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda image, mask: (image, mask), "must return a dict"),
        (lambda image, mask: {"image": image / 255, "mask": mask}, "Remove Normalize"),
        (lambda image, mask: {"image": image, "mask": mask + 1}, "class ids from 0 to 3"),
        (lambda image, mask: {"image": image, "mask": mask / 2}, "integer class ids"),
    ],
)
def test_invalid_transform_results_are_refused(transform, message):
    sampler = CropSampler(open_split(QUADRANTS), Preprocessing(), TrainConfig(crop_size=64), transform)
    with pytest.raises(UserError, match=message):
        sampler.sample_crop(0)


@pytest.mark.parametrize("shape", [(1, 1, 1), (4, 1, 1), (1, 2, 2), (384, 7, 5)], ids=str)
def test_float16_widens_exactly(shape):
    array = np.random.default_rng(0).normal(0, 1000, shape).astype(np.float16)[..., ::-1]
    np.testing.assert_array_equal(to_float32(array), array.astype(np.float32), strict=True)


def test_focus_windows_draw_a_class_by_the_square_root_of_its_frequency():
    labels, rng = np.full((200, 200), -1, np.int16), np.random.default_rng(0)
    labels[:60, :60], labels[-20:, -20:] = 0, 1
    windows = [labels[select_focus_window(labels, 16, rng)] for _ in range(400)]
    assert all(window.shape == (16, 16) and window.max() >= 0 for window in windows)
    assert np.mean([window.max() for window in windows]) == pytest.approx(20 / (20 + 60), abs=0.06)


def test_small_crops_of_a_large_data_set_share_each_decoded_image(monkeypatch):
    rng = np.random.default_rng(0)
    pairs = [
        (rng.integers(256, size=(256, 256, 3), dtype=np.uint8), np.tri(256, dtype=np.uint8))
        for _ in range(12)
    ]
    split, indices = open_dataset(pairs, DataOptions(val_fraction=0)).split("train"), []
    read_pair = type(split).__getitem__
    monkeypatch.setattr(
        type(split), "__getitem__", lambda self, index: indices.append(index) or read_pair(self, index)
    )
    monkeypatch.setattr(crop_sampler, "MAX_CACHED_BYTES", 8 * 256 * 256 * 5)
    sample_batch(
        CropSampler(split, Preprocessing(), TrainConfig(backbone="tiny", crop_size=32)), range(12 * 16)
    )
    assert sorted(indices) == list(range(12))


def create_rare_class_split():
    """Class 1 is in images 10 to 13, class 2 in image 19, and image 0 has no label."""
    masks = np.zeros((20, 64, 64), np.uint8)
    masks[0], masks[10:14, :32], masks[19, :32] = 255, 1, 2
    images = np.random.default_rng(0).integers(0, 256, (*masks.shape, 3), np.uint8)
    options = DataOptions(classes=tuple("abc"), val_fraction=0)
    return open_dataset(list(zip(images, masks, strict=True)), options).split("train")


def test_images_are_ordered_by_their_rarest_class():
    expected = [1, 10, 19, 2, 11, 3, 12, 4, 13, 5, 6, 7, 8, 9, 14, 15, 16, 17, 18, 0]
    assert interleave_classes(create_rare_class_split(), range(20)) == expected


@pytest.mark.parametrize("seed", range(3))
def test_the_first_views_contain_every_class(tmp_path, seed):
    config = TrainConfig(crop_size=64, epochs=1, augment=False, seed=seed)
    model = create_model("fcn", output_stride=32)
    with closing(ArrayStore(tmp_path, 1)) as store:
        cache = FeatureCache(model, select_backend("mxnet", "cpu"), store)
        sampler = ViewSampler(create_rare_class_split(), model, store, config, cache=cache)
        sampler.compute_views(Budget(None, 0), ProcessGroup())
        assert set(np.ravel([sampler.read_view(index, ())[0] for index in range(3)])) == {0, 1, 2}


@pytest.mark.parametrize(("max_minutes", "expected_side"), [(1, 288), (5, 448), (None, 448)])
def test_a_short_run_has_small_views_of_photos(tmp_path, max_minutes, expected_side):
    model = create_model("fcn", output_stride=32)
    model.spec = replace(model.spec, preprocessing=Preprocessing(resize="long", size=512))
    config = TrainConfig(crop_size=64, max_minutes=max_minutes)
    with closing(ArrayStore(tmp_path, 1)) as store:
        cache = FeatureCache(model, select_backend("mxnet", "cpu"), store)
        sampler = ViewSampler(open_split(QUADRANTS), model, store, config, cache=cache)
        sampler.compute_views(Budget(0, 0), ProcessGroup())
        assert sampler.read_view(0, ())[0].shape == (expected_side, expected_side)
