"""The connected regions of a label map and their outlines.

Everything is computed from the map's row runs, so memory follows the length of the boundaries and not the
number of pixels.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gluonseg.data.labels.class_tables import is_background_name
from gluonseg.errors import UserError
from gluonseg.inference.prediction import Prediction

MAX_RUN_COUNT = 20_000_000
_STRIP_PIXELS = 1 << 22
_BATCH_RUN_COUNT = 1 << 16


class Region(NamedTuple):
    """A 4-connected set of pixels of one class."""

    class_id: int
    pixel_count: int
    rings: list[np.ndarray]
    """The exterior and then each hole, as Nx2 (x, y) pixel corners. No ring repeats a point.

    The exterior has a positive shoelace area, and a hole a negative one.
    """


class ClassRuns(NamedTuple):
    """The runs of one class in row-major order, as half-open ranges of ``row * stride + column``."""

    class_id: int
    starts: np.ndarray
    ends: np.ndarray
    stride: int

    def count_pixels(self) -> int:
        return int((self.ends - self.starts).sum())

    def label_regions(self) -> tuple[int, np.ndarray]:
        """Return the number of regions, and the region index of each run."""
        from scipy.sparse import csgraph, csr_array

        # The runs that a run touches in the row above are consecutive.
        first = np.searchsorted(self.ends, self.starts - self.stride, "right")
        counts = np.searchsorted(self.starts, self.ends - self.stride) - first
        offsets = np.concatenate([[0], counts.cumsum()])
        neighbors = np.arange(offsets[-1]) + np.repeat(first - offsets[:-1], counts)
        graph = csr_array((np.ones(len(neighbors)), neighbors, offsets), shape=(len(first), len(first)))
        return csgraph.connected_components(graph, directed=False)

    def trace_regions(self) -> Iterator[Region]:
        region_count, region_indices = self.label_regions()
        order = np.argsort(region_indices, kind="stable")
        offsets = np.concatenate([[0], np.bincount(region_indices).cumsum()])
        # Batches of whole regions bound the memory for tracing.
        batch_starts = np.unique(offsets[:-1] // _BATCH_RUN_COUNT, return_index=True)[1]
        for first, last in pairwise([*batch_starts, region_count]):
            runs = order[offsets[first] : offsets[last]]
            rows, lefts = np.divmod(self.starts[runs], self.stride)
            lengths, indices = self.ends[runs] - self.starts[runs], region_indices[runs] - first
            pixel_counts = np.bincount(indices, lengths).astype(int).tolist()
            regions = [Region(self.class_id, pixel_count, []) for pixel_count in pixel_counts]
            for index, ring in _trace_rings(indices, rows, lefts, lefts + lengths):
                regions[index].rings.append(ring)
            yield from regions


def find_background_id(classes: Sequence[str]) -> int | None:
    """Return the id of the class that annotation formats express by the absence of a shape."""
    return next((class_id for class_id, name in enumerate(classes) if is_background_name(name)), None)


def list_object_classes(classes: Sequence[str]) -> dict[int, str]:
    """Return the id and name of each class but the background."""
    background_id = find_background_id(classes)
    return {class_id: name for class_id, name in enumerate(classes) if class_id != background_id}


def trace_objects(prediction: Prediction) -> Iterator[Region]:
    """Yield the regions of every class but the background."""
    object_classes = list_object_classes(prediction.classes)
    for runs in encode_class_runs(prediction):
        if runs.class_id in object_classes:
            yield from runs.trace_regions()


def encode_class_runs(prediction: Prediction) -> Iterator[ClassRuns]:
    """Yield the runs of each class id that occurs, in ascending order, and last those of nodata."""
    width = prediction.labels.shape[1]
    stride, strips, run_count = width + 1, [], 0
    for top, strip in prediction.iterate_strips(max(_STRIP_PIXELS // width, 1)):
        is_boundary = np.ones((len(strip), stride), bool)
        np.not_equal(strip[:, 1:], strip[:, :-1], out=is_boundary[:, 1:-1])
        boundaries = np.flatnonzero(is_boundary)
        indices = np.flatnonzero(boundaries % stride != width)
        starts = boundaries[indices]
        lengths = (boundaries[indices + 1] - starts).astype(np.int32)
        strips.append((strip[np.divmod(starts, stride)], starts + top * stride, lengths))
        if (run_count := run_count + len(starts)) > MAX_RUN_COUNT:
            raise UserError(
                f"The label map has over {MAX_RUN_COUNT:,} runs of equal pixels, the limit for "
                "polygons and object counts. Predict on parts of the image."
            )
    values, starts, lengths = map(np.concatenate, zip(*strips, strict=True))
    del strips
    for class_id in np.unique(values).tolist():
        is_selected = values == class_id
        class_starts = starts[is_selected]
        yield ClassRuns(class_id, class_starts, class_starts + lengths[is_selected], stride)


def _trace_rings(
    region_indices: np.ndarray, rows: np.ndarray, lefts: np.ndarray, rights: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each ring with the index of its region. A region's exterior comes before its holes."""
    # Each run has an upward edge on its left (an even index) and a downward edge on its right.
    xs = np.stack([lefts, rights], axis=1).ravel()
    is_right = np.arange(len(xs)) % 2
    edge_regions, edge_rows = region_indices.repeat(2), rows.repeat(2)
    tails, heads = edge_rows + 1 - is_right, edge_rows + is_right
    # Along each grid line of a region, consecutive edge ends are joined by a horizontal edge. Where the
    # region touches itself at a corner, left edges sort first, so that no ring passes that corner twice.
    keys = [np.tile(is_right, 2), np.tile(xs, 2), np.concatenate([heads, tails]), np.tile(edge_regions, 2)]
    pairs = np.lexsort(keys).reshape(-1, 2)
    successors = np.empty(len(xs), int)
    successors[pairs.min(axis=1)] = pairs.max(axis=1) - len(xs)
    edges, ring_starts = _order_cycles(successors.tolist())
    turns = xs[edges] != xs[successors[edges]]
    corners = np.stack([xs[edges], heads[edges], xs[successors[edges]], heads[edges]], axis=1)[turns].reshape(
        -1, 2
    )
    offsets = (2 * np.concatenate([[0], turns.cumsum()]))[[*ring_starts, len(edges)]].tolist()
    for index, (start, end) in zip(edge_regions[edges[ring_starts]].tolist(), pairwise(offsets), strict=True):
        yield index, corners[start:end]


def _order_cycles(successors: list[int]) -> tuple[np.ndarray, list[int]]:
    """Return the elements of a permutation cycle by cycle, and the position at which each cycle starts."""
    order: list[int] = []
    cycle_starts = []
    for element in range(len(successors)):
        if successors[element] >= 0:
            cycle_starts.append(len(order))
            while (successor := successors[element]) >= 0:
                order.append(element)
                successors[element], element = -1, successor
    return np.array(order), cycle_starts
