"""Data sets: decoding, discovery, label inference, validation, splitting and augmentation."""

import importlib
from typing import Any

from gluonseg.data.catalog.named_datasets import NAMED_SETS, get_named_label_map
from gluonseg.data.dataset import Dataset, Split
from gluonseg.data.labels.label_map import LabelMap
from gluonseg.data.labels.palettes import create_default_palette
from gluonseg.data.loading import DatasetSource, inspect_dataset, open_dataset
from gluonseg.data.options import DataOptions
from gluonseg.data.problems import Problem
from gluonseg.data.readers.decoder import MAX_PIXELS
from gluonseg.data.readers.images import open_raster, read_image, read_image_size
from gluonseg.data.readers.paths import IMAGE_SUFFIXES, find_images
from gluonseg.data.readers.raster import Raster
from gluonseg.data.similarity.fingerprints import merge_fingerprints
from gluonseg.data.synthetic import draw_dataset
from gluonseg.data.transforms.augmentation import Augmentation

__all__ = [
    "IMAGE_SUFFIXES",
    "MAX_PIXELS",
    "NAMED_SETS",
    "Augmentation",
    "DataOptions",
    "Dataset",
    "DatasetSource",
    "LabelMap",
    "Problem",
    "Raster",
    "Split",
    "create_default_palette",
    "draw_dataset",
    "find_images",
    "get_named_label_map",
    "inspect_dataset",
    "merge_fingerprints",
    "open_dataset",
    "open_raster",
    "read_image",
    "read_image_size",
]


def __getattr__(name: str) -> Any:
    # The Gluon datasets import MXNet, which `gluonseg check` does not need.
    if name == "segbase":
        return importlib.import_module("gluonseg.data.segbase")
    if name == "ms_batchify_fn":
        return __getattr__("segbase").ms_batchify_fn
    if name.endswith("Segmentation") or name in ("SegmentationDataset", "get_segmentation_dataset"):
        return getattr(importlib.import_module("gluonseg.data.gluon_datasets"), name)
    raise AttributeError(f"module 'gluonseg.data' has no attribute {name!r}")
