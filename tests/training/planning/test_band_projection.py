import numpy as np

from gluonseg.data import DataOptions, open_dataset
from gluonseg.data.transforms.preprocessing import Preprocessing
from gluonseg.training.planning.band_projection import compute_band_projection


def test_a_class_difference_that_is_no_principal_component_becomes_a_hue():
    rng, pairs = np.random.default_rng(0), []
    for _ in range(3):
        mask = np.kron(rng.integers(2, size=(8, 8)), np.ones((8, 8))).astype(np.uint8)
        # Bands 0 and 3 share a strong signal, and the classes differ only in their difference.
        image = rng.normal(1000, 100, (64, 64, 6))
        image[..., 3] = image[..., 0] + 100 * mask + rng.normal(0, 5, mask.shape)
        pairs.append((image.astype(np.float32), mask))
    dataset = open_dataset(pairs, DataOptions(val_fraction=0))
    preprocessing = Preprocessing().with_band_statistics(dataset.band_statistics)
    projection = compute_band_projection(dataset.split("train"), preprocessing)
    red, green, blue = np.tensordot(projection, preprocessing.normalise(pairs[0][0]), 1).reshape(3, -1)
    assert abs(np.corrcoef(2 * red - green - blue, pairs[0][1].ravel())[0, 1]) > 0.95
    assert all(0.7 < channel.std() < 1.3 for channel in (red, green, blue))
