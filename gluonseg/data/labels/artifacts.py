"""Separating class values from the artifacts of JPEG compression, anti-aliasing and interpolation."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import cv2
import numpy as np

from gluonseg.data.labels.edges import count_transitions
from gluonseg.data.labels.label_map import MAX_CLASSES
from gluonseg.data.labels.mask_statistics import MAX_ARTIFACT_VALUES, MaskHistogram, MaskStatistics
from gluonseg.data.naming import group_by
from gluonseg.data.readers.mask_values import COLOR_FLAG, unpack_color
from gluonseg.data.readers.masks import VOID_VALUES

MIN_GRAY_LEVEL = 32
"""Smaller values look black, so they are class ids and not grey levels chosen for display."""
MIN_CONTRAST = 10
_MIN_REGION_INTERIOR = 0.1
_MIN_PLATEAU_INTERIOR = 0.4
_RARE_FRACTION = 0.005


class ValueShape(NamedTuple):
    """The geometry of one value's pixels, in the mask that has most of them."""

    kind: Literal["region", "blend", "speckle", "line"]
    """A blend lies between lower and higher values. A line is thin and connected, and is no blend."""
    interior_fraction: float = 0
    is_id_ramp: bool = False
    """Whether it is a blend of two class ids, in a mask that also has most other ids between those."""


def has_contrast(value: int, others: Iterable[int], minimum: int = MIN_CONTRAST) -> bool:
    """Return whether ``value`` differs from each of ``others`` by at least ``minimum`` in some channel."""
    color = unpack_color(value)
    return all(
        max(abs(first - second) for first, second in zip(color, unpack_color(other), strict=True)) >= minimum
        for other in others
    )


def is_continuous_tone(histogram: MaskHistogram) -> bool:
    """Return whether most pixels differ from their neighbours, as in a photograph."""
    height, width = histogram.size
    return len(histogram.values) > 64 and histogram.run_count > 0.6 * height * width


def find_class_values(statistics: MaskStatistics) -> set[int]:
    """Return the values that were drawn as classes, as opposed to artifacts."""
    values, counts = set(statistics.values), statistics.pixel_counts
    has_artifacts = statistics.is_lossy or len(values) > MAX_CLASSES
    common = sorted(values, key=lambda value: -counts[value])[
        : MAX_ARTIFACT_VALUES if has_artifacts else None
    ]
    shapes = measure_shapes(statistics, common)
    regions = [value for value in common if shapes[value].kind == "region"]
    if not regions:
        is_noise = statistics.is_lossy or any(map(is_continuous_tone, statistics.histograms))
        return set(common[:2]) if is_noise else values
    if len(regions) == len(common) and not statistics.is_lossy:
        return values
    thin = values - set(regions)
    suspects = {value for value in thin if value not in shapes or shapes[value].kind != "line"}
    if statistics.is_lossy or (len(suspects) > max(len(regions), 4) and max(suspects) >= MIN_GRAY_LEVEL):
        return _find_values_among_artifacts(statistics, shapes, regions, common)
    rare = {value for value in suspects if counts[value] < _RARE_FRACTION * counts.total()}
    if max(values - VOID_VALUES, default=0) >= MIN_GRAY_LEVEL and len(_select_contrasting(regions)) == len(
        regions
    ):
        return values - {
            value
            for value in thin
            if value in rare or shapes[value].kind == "blend" or not has_contrast(value, regions)
        }
    # Among class ids, a speckle is an artifact only above the highest id, where JPEG overshoots.
    speckles = {value for value in rare if value not in shapes or shapes[value].kind == "speckle"}
    highest_id = max(values - speckles - VOID_VALUES, default=0)
    overshoots = {value for value in speckles - VOID_VALUES if value > highest_id}
    ramps = {value for value, shape in shapes.items() if shape.is_id_ramp}
    if ramps:  # interpolation blends most boundaries, whereas a thin object lies on few
        transitions = count_transitions(np.where(mask == 255, -1, mask) for mask in statistics.sample)
        ramps = ramps if transitions.blended >= 0.12 * transitions.gap else set()
    return values - overshoots - ramps


def _find_values_among_artifacts(
    statistics: MaskStatistics, shapes: dict[int, ValueShape], regions: list[int], common: list[int]
) -> set[int]:
    """JPEG shifts whole blocks by a few levels, so a region close to a larger one needs further evidence."""
    class_values, region_set = set(_select_contrasting(regions)), set(regions)
    if max(statistics.values) < MIN_GRAY_LEVEL:
        return region_set
    for histogram in statistics.histograms:
        values = statistics.values.intersection(histogram.get_values(statistics.by_color))
        if not histogram.is_lossy and values <= region_set:
            class_values |= values
    if not statistics.is_lossy:
        class_values.update(
            value
            for value in regions
            if shapes[value].interior_fraction >= _MIN_PLATEAU_INTERIOR and value < 256 - MIN_GRAY_LEVEL
        )
        # A thin class is a line, and far more common than any single artifact value.
        counts = statistics.pixel_counts
        artifact_count = max((counts[value] for value in common if shapes[value].kind == "blend"), default=0)
        for value in common:
            is_line = shapes[value].kind == "line" and counts[value] > 2 * artifact_count > 0
            if is_line and has_contrast(value, class_values, MIN_GRAY_LEVEL):
                class_values.add(value)
    if len(class_values) == 1:  # the foreground is too thin to have an interior
        if 256 - MIN_GRAY_LEVEL <= max(statistics.values) < 256 and max(class_values) < MIN_GRAY_LEVEL:
            return class_values | {255}
        class_values.update([value for value in common if has_contrast(value, class_values, 96)][:1])
    return class_values


def _select_contrasting(values: Sequence[int]) -> list[int]:
    """Return the values that contrast with every earlier one."""
    return [value for index, value in enumerate(values) if has_contrast(value, values[:index])]


def is_soft_matte(statistics: MaskStatistics) -> bool:
    """Return whether lossless masks run continuously from 0 to 255, with no third class between those."""
    if statistics.is_lossy or not statistics.values <= set(range(256)):
        return False
    midtones = [
        statistics.pixel_counts[value] for value in statistics.values if MIN_GRAY_LEVEL <= value < 224
    ]
    if not midtones or max(statistics.values) < 224 or any(map(is_continuous_tone, statistics.histograms)):
        return False
    if all(histogram.is_alpha or len(histogram.values) == 1 for histogram in statistics.histograms):
        return len(midtones) >= 16 or find_class_values(statistics) == {0, 255}
    # In a grey file, a few distinct midtones, or one that dominates, may be a thin class.
    is_gradual = len(midtones) >= 16 and max(midtones) < 0.25 * sum(midtones)
    return is_gradual and find_class_values(statistics) == {0, 255}


def measure_shapes(statistics: MaskStatistics, values: Sequence[int]) -> dict[int, ValueShape]:
    """Return the shape of each of ``values``. Each mask is decoded at most once."""
    largest = dict.fromkeys(values, (0, 0))
    for index, histogram in enumerate(statistics.histograms):
        for value, count in histogram.iterate_counts(statistics.by_color):
            if value in largest and count > largest[value][0]:
                largest[value] = count, index
    shapes: dict[int, ValueShape] = {}
    for index, mask_values in group_by(values, lambda value: largest[value][1]).items():
        shapes.update(_measure_mask(statistics.read_values(statistics.histograms[index]), mask_values))
    return shapes


def _measure_mask(pixels: np.ndarray, values: Sequence[int]) -> Iterator[tuple[int, ValueShape]]:
    padded = np.pad(pixels, 1, mode="edge")
    is_flat_row = (padded[:, :-2] == padded[:, 1:-1]) & (padded[:, 2:] == padded[:, 1:-1])
    is_interior = is_flat_row[:-2] & is_flat_row[1:-1] & is_flat_row[2:]
    is_interior &= (padded[:-2, 1:-1] == pixels) & (padded[2:, 1:-1] == pixels)
    areas, interior_areas = _count_values(pixels.ravel()), _count_values(pixels[is_interior])
    thin_count = 0
    for value in values:
        interior_fraction = interior_areas.get(value, 0) / areas.get(value, 1)
        if interior_fraction >= _MIN_REGION_INTERIOR:
            yield value, ValueShape("region", interior_fraction)
        elif (thin_count := thin_count + 1) > 64:  # each costs a pass over the mask
            yield value, ValueShape("speckle")
        else:
            yield value, _measure_thin_value(pixels, value, set(areas))


def _count_values(flat: np.ndarray) -> dict[int, int]:
    starts = np.flatnonzero(np.concatenate([[flat.size > 0], flat[1:] != flat[:-1]]))
    values, indices = np.unique(flat[starts], return_inverse=True)
    return dict(zip(values.tolist(), np.bincount(indices, np.diff(starts, append=flat.size)), strict=True))


def _measure_thin_value(pixels: np.ndarray, value: int, mask_values: set[int]) -> ValueShape:
    is_value = pixels == value
    indices = np.flatnonzero(is_value)
    rows, columns = np.divmod(indices[:: len(indices) // 500 + 1], pixels.shape[1])
    row_offsets, column_offsets = np.mgrid[-2:3, -2:3].reshape(2, -1, 1)
    neighbors = pixels[
        (rows + row_offsets).clip(0, pixels.shape[0] - 1),
        (columns + column_offsets).clip(0, pixels.shape[1] - 1),
    ].astype(np.int32)
    channels = np.where(neighbors >= COLOR_FLAG, neighbors >> [[[16]], [[8]], [[0]]] & 255, neighbors)
    color = np.reshape(unpack_color(value), (3, 1))
    is_between = (channels.min(axis=1) < color) == (channels.max(axis=1) > color)
    if (is_between.all(axis=0) & (neighbors != value).any(axis=0)).mean() > 0.5:
        low, high = int(np.median(neighbors.min(axis=0))), int(np.median(neighbors.max(axis=0)))
        ramp_size = sum(low < other < high for other in mask_values)
        return ValueShape("blend", is_id_ramp=high not in VOID_VALUES and 2 * ramp_size >= high - low - 1)
    component_count = cv2.connectedComponents(is_value.view(np.uint8))[0] - 1
    is_speckle = len(indices) < component_count * (3 if component_count < 10 else 12)
    return ValueShape("speckle" if is_speckle else "line")
