"""Drawing primitives that several formats use. Each draws ``value`` on an HxW ``canvas`` in place."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from gluonseg.data.readers.decoder import check_size

type Size = tuple[int, int]


def parse_points(numbers: Any, size: Size) -> np.ndarray:
    """Return ``numbers`` as Nx2 coordinates for an image of ``size``."""
    points = np.array(numbers, float).reshape(-1, 2)
    # Rasterisers need time and memory for the whole outline, also where it is outside the image.
    if not (abs(points) <= 4 * max(size) + 1000).all():
        raise ValueError("a point is far outside the image, or is not a number")
    return points


def rotate_points(points: Any, center: Any, radians: float) -> np.ndarray:
    """Rotate Nx2 ``points`` clockwise on the screen."""
    cosine, sine = np.cos(radians), np.sin(radians)
    return (np.asarray(points) - center) @ np.array([[cosine, sine], [-sine, cosine]]) + center


def compute_area(points: np.ndarray) -> float:
    """Return the signed area of a polygon, by the shoelace formula."""
    x, y = points.T
    return (x[:-1] @ y[1:] - x[1:] @ y[:-1] + x[-1] * y[0] - x[0] * y[-1]) / 2


def fill_rings(canvas: np.ndarray, rings: Sequence[np.ndarray], value: int) -> None:
    """Fill the pixels whose centres are inside an odd number of ``rings``, as GDAL does."""
    height, width = canvas.shape
    starts = np.concatenate(rings)
    ends = np.concatenate([part for ring in rings for part in (ring[1:], ring[:1])])
    start_rows, end_rows = (
        np.ceil(points[:, 1] - 0.5).clip(0, height).astype(int) for points in (starts, ends)
    )
    # One crossing for each edge and each row whose centre line the edge intersects.
    counts = abs(end_rows - start_rows)
    edges = np.repeat(np.arange(len(counts)), counts)
    if not len(edges):
        return
    rows = np.arange(len(edges)) + (np.minimum(start_rows, end_rows) - counts.cumsum() + counts)[edges]
    (x0, y0), (x1, y1) = starts[edges].T, ends[edges].T
    columns = np.floor(x0 + (rows + 0.5 - y0) * (x1 - x0) / (y1 - y0) + 0.5).clip(0, width).astype(int)
    top, left = rows.min(), columns.min()
    parity = np.zeros((rows.max() + 1 - top, columns.max() + 1 - left), np.uint8)
    np.bitwise_xor.at(parity, (rows - top, columns - left), np.uint8(1))
    np.bitwise_xor.accumulate(parity, axis=1, out=parity)
    paste_patch(canvas, parity.view(bool), left, top, value)


def paste_patch(canvas: np.ndarray, patch: np.ndarray, left: int, top: int, value: int) -> None:
    """Fill the pixels that are true in ``patch``, which may extend beyond ``canvas``."""
    patch = patch[max(-top, 0) :, max(-left, 0) :]
    region = canvas[max(top, 0) :, max(left, 0) :][: patch.shape[0], : patch.shape[1]]
    region[patch[: region.shape[0], : region.shape[1]]] = value


def decode_runs(runs: Any, size: Size) -> np.ndarray:
    """Return the flat boolean array of ``runs`` that are alternately outside and inside."""
    runs = np.array(runs, np.int64)
    if runs.ndim != 1 or runs.min() < 0 or runs.sum(dtype=float) != size[0] * size[1]:
        raise ValueError(f"run lengths do not add up to {size[1]}x{size[0]} pixels")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs)


def paint_segments(canvas: np.ndarray, ids: np.ndarray, values: Mapping[int, int], path: Path) -> None:
    """Draw the value for each pixel's id in the image at ``path``. Id 0 needs no entry in ``values``."""
    if ids.shape != canvas.shape:
        height, width = canvas.shape
        raise ValueError(f"{path} has {ids.shape[1]}x{ids.shape[0]} pixels, and its image {width}x{height}")
    known_ids, known_values = np.array(sorted({0: canvas[0, 0], **values}.items()), np.int64).T
    indices = np.searchsorted(known_ids, ids).clip(max=len(known_ids) - 1)
    if (is_unknown := known_ids[indices] != ids).any():
        raise ValueError(f"{path} holds the id {ids[is_unknown][0]}, which is not listed")
    canvas[:] = known_values[indices]


def decode_png(data: bytes, name: object = "an embedded mask") -> Image.Image:
    try:
        image = Image.open(io.BytesIO(data), formats=["PNG"])
    except Image.UnidentifiedImageError:
        raise ValueError(f"{name} is not a PNG") from None
    check_size(image.height, image.width, name)
    return image
