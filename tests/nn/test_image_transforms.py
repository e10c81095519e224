import numpy as np
import pytest
from PIL import Image

from gluonseg.nn.image_transforms import resize_image


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_resizing_matches_pillow_on_floats(dtype):
    rng = np.random.default_rng(0)
    for height, width, band_count, *size in rng.integers(1, [90, 90, 6, 40, 200], (100, 5)).tolist():
        image = rng.uniform(0, 255, (height, width, band_count)).astype(dtype)[::-1]
        planes = (Image.fromarray(plane.astype(np.float32)) for plane in np.moveaxis(image, 2, 0))
        expected = np.dstack([plane.resize(size[::-1], Image.Resampling.BILINEAR) for plane in planes])
        np.testing.assert_allclose(resize_image(image, tuple(size)), expected, atol=1e-3)
