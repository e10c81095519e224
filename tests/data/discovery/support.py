"""Helpers that write layouts and read them back without decoding class ids."""

import re

import numpy as np

from gluonseg.data.discovery.options import DiscoveryOptions
from gluonseg.data.discovery.search import discover_layout
from gluonseg.data.readers.images import read_image
from tests.data.saving import SIZE, make_pairs

PAIRS = make_pairs(6)


def discover(root, **options):
    return discover_layout(root, DiscoveryOptions(**options))


def get_errors(layout):
    return "\n".join(problem.describe(None) for problem in layout.problems if problem.fatal)


def identify_pairs(layout, pairs=PAIRS):
    """Return the split of each of ``pairs`` by index, and check that each image has its own mask."""
    assert not get_errors(layout), get_errors(layout)
    splits = {}
    for sample in layout.samples:
        image = read_image(sample.image, frame=sample.frame).astype(int)
        index = int(np.argmin([np.abs(image - pixels).mean() for pixels, _ in pairs]))
        mask = sample.mask.read()
        values = mask.values if mask.palette_values is None else mask.palette_values[mask.values]
        assert index not in splits and np.array_equal(values, pairs[index][1])
        splits[index] = sample.split
    return splits


def find_choices(layout, option):
    """Return the values of ``option`` that the errors offer."""
    return re.findall(rf"^ +{option}='([^']*)'", get_errors(layout), re.MULTILINE)


def create_region(left, right, value=255):
    """Return a mask that has ``value`` in the columns from ``left`` up to ``right``."""
    mask = np.zeros(SIZE, np.uint8)
    mask[4:20, left:right] = value
    return mask
