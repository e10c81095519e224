"""Test images, and writers that are independent of the code under test."""

import warnings

import numpy as np
import pytest
from PIL import Image

RGB = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)
RGB.flags.writeable = False
GREY = np.repeat(RGB[..., :1], 3, axis=2)


def create_samples(shape, dtype, seed=0):
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "f":
        return rng.normal(0, 1000, shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def save_image(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)
    return path


def create_exif(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def open_with_gdal(path, *arguments, **options):
    rasterio = pytest.importorskip("rasterio")
    with warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning):
        return rasterio.open(path, *arguments, **options)


def save_with_gdal(path, samples, descriptions=None, validity=None, **options):
    height, width, count = np.atleast_3d(samples).shape
    options = {"driver": "GTiff", "dtype": samples.dtype} | options
    with open_with_gdal(path, "w", height=height, width=width, count=count, **options) as dataset:
        dataset.write(np.atleast_3d(samples).transpose(2, 0, 1))
        if descriptions:
            dataset.descriptions = descriptions
        if validity is not None:
            dataset.write_mask(validity)
    return path


def create_placement(crs="EPSG:32633", pixel_size=10, origin=(500_000, 5_000_000)):
    affine = pytest.importorskip("rasterio").Affine
    return {"crs": crs, "transform": affine(pixel_size, 0, origin[0], 0, -pixel_size, origin[1])}
