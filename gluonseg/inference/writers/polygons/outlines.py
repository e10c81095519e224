"""Converting a region's rings to the single polygon that labelling tools take, with the same pixels."""

import cv2
import numpy as np

# No pixel centre is closer than 0.35 to the line through the midpoints of the boundary's pixel edges, and
# pycocotools rounds coordinates by up to 0.1.
_TOLERANCE = 0.25


def merge_rings(rings: list[np.ndarray]) -> np.ndarray:
    """Return one polygon around the same pixel centres as ``rings``. A cut of no width leads to each hole."""
    exterior, *holes = map(_simplify_ring, rings)
    if not holes:
        return exterior
    from scipy.spatial import KDTree

    anchors = KDTree(exterior).query([hole[0] for hole in holes])[1]
    parts, start = [], 0
    for index in np.argsort(anchors):
        parts += [exterior[start : anchors[index] + 1], holes[index], holes[index][:1]]
        start = anchors[index]
    return np.concatenate([*parts, exterior[start:]])


def inset_ring(exterior: np.ndarray) -> np.ndarray:
    """Return the polygon through a region's outermost pixels, for a rasteriser that fills the outline."""
    edges = _shift(exterior, 1) - exterior
    outgoing, lengths = np.sign(edges), abs(edges).sum(axis=1)
    incoming = _shift(outgoing, -1)
    points = exterior + ((incoming + outgoing)[:, ::-1] * (-1, 1) - 1) // 2
    # A staircase of single steps becomes one diagonal.
    is_concave = incoming[:, 0] * outgoing[:, 1] < incoming[:, 1] * outgoing[:, 0]
    is_step = (lengths == 1) & (is_concave != _shift(is_concave, 1))
    points = points[~(is_concave & is_step & _shift(is_step, -1))]
    steps = np.sign(_shift(points, 1) - points)
    is_corner = (steps != _shift(steps, -1)).any(axis=1)
    return points[is_corner] if is_corner.sum() >= 3 else points


def _simplify_ring(ring: np.ndarray) -> np.ndarray:
    """Replace the staircases in ``ring`` by slopes, which leaves far fewer points to drag."""
    if len(ring) == 4:
        return ring.astype(float)
    edges = _shift(ring, 1) - ring
    outgoing, is_long = np.sign(edges) / 2, abs(edges).sum(axis=1) > 1
    # A corner between two long edges stays. Any other is cut off between the adjacent midpoints.
    is_cut = ~(is_long & _shift(is_long, -1))[:, None]
    points = np.stack([ring - _shift(outgoing, -1) * is_cut, ring + outgoing * is_cut], axis=1)
    return cv2.approxPolyDP(points.reshape(-1, 2).astype(np.float32), _TOLERANCE, True)[:, 0].astype(float)


def _shift(array: np.ndarray, offset: int) -> np.ndarray:
    """Return ``np.roll(array, -offset, axis=0)`` with less overhead, which matters for small rings."""
    return np.concatenate([array[offset:], array[:offset]])
