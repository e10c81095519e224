"""Recognising masks whose values number objects instead of classes."""

from collections.abc import Set
from typing import NamedTuple

import cv2
import numpy as np

from gluonseg.data.labels.mask_statistics import MaskStatistics
from gluonseg.data.naming import group_by
from gluonseg.data.readers.mask_values import COLOR_FLAG
from gluonseg.data.readers.masks import VOID_VALUES

# Cityscapes and KITTI store class * 1000 + object, and Mapillary Vistas class * 256 + object.
_CLASS_MULTIPLIERS = (1000, 256)


class _Objects(NamedTuple):
    """One element for each non-zero value of a mask."""

    areas: list[int]
    is_connected: list[bool]
    background_area: int
    background_contact: float
    """The fraction of all boundaries that lie between an object and value 0."""


def find_void_values(values: Set[int]) -> set[int]:
    """Return the members of ``VOID_VALUES`` that are far above the object numbers in ``values``."""
    numbers = values - VOID_VALUES - {0}
    is_dense = bool(numbers) and max(numbers) <= 2 * len(numbers)
    return {value for value in VOID_VALUES & values if is_dense and value > max(numbers) + 1}


def find_class_ranges(values: Set[int]) -> list[range]:
    """Return the range of each class if ``values`` are class * multiplier + object number, else nothing."""
    return next(filter(None, (_find_ranges(values, multiplier) for multiplier in _CLASS_MULTIPLIERS)), [])


def _find_ranges(values: Set[int], multiplier: int) -> list[range]:
    encoded = sorted(value for value in values - VOID_VALUES if multiplier <= value < COLOR_FLAG)
    groups = group_by(encoded, lambda value: value // multiplier)
    is_numbered = all(group[-1] % multiplier <= len(group) < multiplier - 1 for group in groups.values())
    if is_numbered and len(encoded) > len(groups) and encoded[0] - 1 not in values:
        return [range(index * multiplier, (index + 1) * multiplier) for index in groups]
    return []


def has_instance_ids(statistics: MaskStatistics) -> bool:
    """Return whether each value is one connected object, and the values are numbered as objects are."""
    void_values = find_void_values(statistics.values) | {0, -1}
    if len(statistics.values - void_values) < 3 or statistics.is_lossy:
        return False
    id_sets = [
        set(histogram.get_values(statistics.by_color)) - void_values for histogram in statistics.histograms
    ]
    id_sets = [ids for ids in id_sets if ids]
    object_counts = list(map(len, id_sets))
    median_count = np.median(object_counts)
    # Classes are absent in any order, but objects are numbered from 1 to a count that varies by mask.
    is_enumerated = np.mean([max(ids) == len(ids) for ids in id_sets]) >= 0.9 and len(set(object_counts)) > 2
    is_crowded = median_count >= 10 or (median_count >= 3 and len(statistics.values) > 32)
    # A small set of ids that recurs in every mask is a set of classes, even if each is one object.
    highest_ids = list(map(max, id_sets))
    is_crowded &= not (len(id_sets) > 2 and 0.75 * max(highest_ids) <= min(highest_ids) <= 48)
    is_class_encoded = bool(find_class_ranges(statistics.values))
    if not (is_enumerated or is_crowded or is_class_encoded):
        return False
    masks = [
        objects for values in statistics.sample if (objects := _measure_objects(values, void_values)).areas
    ]
    if is_class_encoded:
        return True
    if not masks or np.mean([flag for objects in masks for flag in objects.is_connected]) < 0.8:
        return False
    # Nested classes, such as an organ and its lesion, are enumerated too, but border on each other.
    is_isolated = np.mean([objects.background_contact for objects in masks]) > 0.85
    if is_enumerated and (is_isolated or max(object_counts) >= 6):
        return True
    size_ratio = np.median([max(objects.areas) / np.median(objects.areas) for objects in masks])
    background_ratio = np.median([objects.background_area / max(objects.areas) for objects in masks])
    return bool(is_crowded and size_ratio <= 6 and background_ratio > 2)


def _measure_objects(values: np.ndarray, void_values: Set[int]) -> _Objects:
    from scipy import ndimage

    ids = np.unique(values[:, 1:][values[:, 1:] != values[:, :-1]].tolist() + values[:, 0].tolist())
    indices = np.searchsorted(ids, values) + 1
    areas, is_connected = [], []
    for index, box in enumerate(ndimage.find_objects(indices)[:500]):
        if ids[index] not in void_values:
            is_object = (indices[box] == index + 1).view(np.uint8)
            component_areas = cv2.connectedComponentsWithStats(is_object)[2][1:, cv2.CC_STAT_AREA]
            areas.append(int(component_areas.sum()))
            is_connected.append(bool(component_areas.max() >= 0.9 * areas[-1]))
    is_background = np.isin(values, list(void_values))
    is_boundary = (values[:, 1:] != values[:, :-1]) & ~(is_background[:, 1:] & is_background[:, :-1])
    contact_count = np.count_nonzero(is_background[:, 1:] != is_background[:, :-1])
    return _Objects(areas, is_connected, int((values == 0).sum()), contact_count / max(is_boundary.sum(), 1))
