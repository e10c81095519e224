"""Intricate label maps as predictions, for the writers of polygons and areas."""

import numpy as np
from scipy import ndimage

from gluonseg.data import LabelMap
from gluonseg.data.readers.images import open_raster
from gluonseg.inference.prediction import Prediction, SourceInfo
from gluonseg.inference.writers.base import Output, open_writer

CLASSES = ("background", "tree", "car")


def create_labels(smoothing, seed=0, size=(40, 56)):
    """Return three classes, with holes, islands and corner contacts that multiply as ``smoothing`` falls."""
    noise = np.random.default_rng(seed).normal(size=(3, *size))
    labels = ndimage.gaussian_filter(noise, (0, smoothing, smoothing)).argmax(axis=0).astype(np.uint8)
    for depth, class_id in enumerate([1, 0, 2, 1, 0]):
        labels[depth : 11 - depth, depth : 11 - depth] = class_id
    return labels


def create_prediction(labels, image_path=None, classes=CLASSES):
    if image_path is None:
        return Prediction(labels, LabelMap.of_classes(classes), SourceInfo(None, labels.shape))
    with open_raster(image_path) as raster:
        return Prediction(labels, LabelMap.of_classes(classes), SourceInfo.from_raster(raster))


def write_predictions(writer_type, path, *predictions):
    with open_writer(Output(path, writer_type, None), predictions[0].label_map) as writer:
        for prediction in predictions:
            writer.write(prediction)
    return path


def write_geotiff(path, size, crs, transform):
    import rasterio

    with rasterio.open(
        path,
        "w",
        height=size[0],
        width=size[1],
        count=1,
        dtype="uint8",
        crs=crs,
        transform=rasterio.Affine(*transform),
    ) as file:
        file.write(np.ones((1, *size), np.uint8))
    return path
