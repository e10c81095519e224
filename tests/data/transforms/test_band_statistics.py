import numpy as np
import pytest

from gluonseg import UserError
from gluonseg.data.readers.images import open_raster
from gluonseg.data.transforms.band_statistics import compute_band_statistics

IMAGES = np.random.default_rng(0).normal((300, -0.2), (40, 0.01), (4, 40, 50, 2)).astype(np.float32)


def compute_statistics(images):
    return compute_band_statistics(map(open_raster, images))


def test_clean_data_gives_its_plain_mean_and_std():
    statistics = compute_statistics(IMAGES)
    assert np.allclose(statistics.mean, IMAGES.mean(axis=(0, 1, 2), dtype=float))
    assert np.allclose(statistics.std, IMAGES.std(axis=(0, 1, 2), dtype=float))
    assert (statistics.low < IMAGES).all() and (statistics.high > IMAGES).all()
    assert [band["name"] for band in statistics.describe_bands()] == ["band 1", "band 2"]


@pytest.mark.parametrize(
    ("index", "value"),
    [(np.s_[0, 0, 0], 1e9), (np.s_[:, :10], np.nan), (np.s_[:, :10], -9999), (np.s_[:, :10], -3.4e38)],
)
def test_hot_pixels_and_fill_values_are_left_out(index, value):
    images = IMAGES.copy()
    images[index] = value
    statistics, expected = compute_statistics(images), compute_statistics(IMAGES)
    assert np.allclose(statistics.mean, expected.mean, rtol=0.01)
    assert np.allclose(statistics.std, expected.std, rtol=0.03)


def test_rare_signal_on_a_constant_background_is_not_clipped():
    image = np.zeros((100, 100), np.uint16)
    image[0, :3] = 900
    assert compute_statistics([image]).high[0] >= 900


def test_different_band_counts_are_refused():
    with pytest.raises(UserError, match="has 1 bands, but other images have 2"):
        compute_statistics([IMAGES[0], IMAGES[1, ..., :1]])
