import pickle

import numpy as np
import pytest
import tifffile

from gluonseg import UserError
from gluonseg.data import DataOptions, open_dataset
from gluonseg.data.readers import decoder
from tests.data.saving import make_pairs, save_image, serialize_pairs, write_pairs

NODATA = 65535


def write_scene(root, seed, offset=0, mask_suffix="tif"):
    """Write a five-band scene with a margin of nodata. Return the pair that it should read as."""
    rng = np.random.default_rng(seed)
    image = (rng.integers(0, 1000, (64, 80, 5)) + 1000 * np.arange(5) + offset).astype(np.uint16)
    mask = np.kron(rng.integers(0, 2, (8, 10)), np.ones((8, 8))).astype(np.uint8)
    image[:5] = NODATA
    (root / "images").mkdir(parents=True, exist_ok=True)
    tags = [(42113, "s", 0, str(NODATA), True)]
    tifffile.imwrite(
        root / f"images/{seed}.tif",
        image,
        photometric="minisblack",
        planarconfig="contig",
        tile=(16, 16),
        extratags=tags,
    )
    save_image(root / f"masks/{seed}.{mask_suffix}", mask)
    return np.where(image == NODATA, np.nan, image), np.where(image[..., 0] == NODATA, -1, mask.astype(int))


@pytest.mark.parametrize("bands", [(), (5, 1)])
def test_bands_keep_their_depth_and_nodata_is_ignored(tmp_path, bands):
    expected_image, expected_labels = write_scene(tmp_path, 0)
    image, labels = open_dataset(tmp_path, DataOptions(bands=bands)).split("train")[0]
    np.testing.assert_array_equal(image, expected_image[..., np.array(bands or range(1, 6)) - 1])
    np.testing.assert_array_equal(labels, expected_labels)
    assert (image.dtype, labels.dtype) == (np.float32, np.int16)


def test_band_statistics_come_from_the_training_split_only(tmp_path):
    images = np.stack([write_scene(tmp_path / "train", seed)[0] for seed in range(2)])
    write_scene(tmp_path / "val", 2, offset=20000)
    dataset = open_dataset(tmp_path)
    assert dataset.band_statistics.mean == pytest.approx(np.nanmean(images, axis=(0, 1, 2)))
    assert [band["std"] for band in dataset.to_dict()["bands"]] == pytest.approx(np.nanstd(images, (0, 1, 2)))


@pytest.mark.parametrize("mask_suffix", ["tif", "png"])
def test_a_window_is_read_without_decoding_the_whole_scene(tmp_path, monkeypatch, mask_suffix):
    expected = write_scene(tmp_path, 0, mask_suffix=mask_suffix)
    split = open_dataset(tmp_path).split("train")
    if mask_suffix == "png":
        split.read_window(0, np.s_[:8, :8])[1][:] = 7  # Fills the label cache, which must not be aliased.
    monkeypatch.setattr(decoder, "MAX_PIXELS", 1000)
    for window in (np.s_[2:20, 3:40], np.s_[50:99, 70:99]):
        for actual, whole in zip(split.read_window(0, window), expected, strict=True):
            np.testing.assert_array_equal(actual, whole[window])
    with pytest.raises(UserError, match="over the limit"):
        split[0]


def test_subsets_keep_their_names_and_can_be_pickled(tmp_path):
    pairs = make_pairs(4)
    write_pairs(tmp_path, pairs, "day{i}/images/a.png", "day{i}/masks/a.png")
    split = open_dataset(tmp_path, DataOptions(val_fraction=0)).split("train")
    subset = pickle.loads(pickle.dumps(split.subset([3, 1])))
    assert subset.names == ["day3/images/a", "day1/images/a"] and subset.get_size(0) == (24, 32)
    assert serialize_pairs(subset) == serialize_pairs([pairs[3], pairs[1]])
    assert split.filter_by_name("day[02]/*").paths == split.paths[::2]
    with pytest.raises(UserError, match="No image name matches only='x'"):
        split.filter_by_name("x")


def test_a_mask_that_is_resized_after_the_check_is_an_error(tmp_path):
    split = open_dataset(write_pairs(tmp_path, make_pairs(1))).split("train")
    save_image(tmp_path / "masks/0.png", np.zeros((5, 6), np.uint8))
    with pytest.raises(UserError, match="0.png is 6x5"):
        split[0]
