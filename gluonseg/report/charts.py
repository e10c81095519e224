"""The geometry of the charts, which the templates render as SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

type MetricsRow = Mapping[str, Any]

PLOT_WIDTH, PLOT_HEIGHT = 460, 210
MAX_POINTS = 200
MAX_ANNOTATED_CLASSES = 30
"""A confusion matrix with more classes has no room for a number in each cell."""


@dataclass(frozen=True)
class LineChart:
    """Lines and ticks, in the coordinates of a ``PLOT_WIDTH`` by ``PLOT_HEIGHT`` plot."""

    title: str
    x_label: str
    lines: dict[str, list[list[float]]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def create_training_charts(history: Sequence[MetricsRow]) -> list[LineChart]:
    """Return the charts of loss and mIoU against steps, for those of them that ``history`` has."""
    charts = [
        create_line_chart(
            title,
            "step",
            {
                name: extract_points(history, "step", f"{prefix}_{key}") * (1, scale)
                for name, prefix in (("training", "train"), ("validation", "val"))
            },
        )
        for title, key, scale in (("Loss", "loss", 1), ("mIoU (%)", "miou", 100))
    ]
    return [chart for chart in charts if chart]


def create_line_chart(
    title: str, x_label: str, series: Mapping[str, np.ndarray], from_zero: bool = True
) -> LineChart | None:
    """Return the chart of the named Nx2 ``series``, or None if they have no point."""
    if not (points := [each for each in series.values() if len(each)]):
        return None
    max_x, max_y = np.concatenate(points).max(0)
    min_y = 0 if from_zero else np.concatenate(points)[:, 1].min()
    xs, ys = _compute_ticks(0, max(max_x, 5)), _compute_ticks(min_y, max_y if max_y > min_y else min_y + 1)
    scale = np.array([PLOT_WIDTH / xs[-1], -PLOT_HEIGHT / (ys[-1] - ys[0])])
    offset = np.array([0, PLOT_HEIGHT - ys[0] * scale[1]])
    return LineChart(
        title,
        x_label,
        {name: (each * scale + offset).round(1).tolist() for name, each in series.items() if len(each)},
        [(float(x * scale[0]), f"{x:,.0f}") for x in xs],
        [(float(y * scale[1] + offset[1]), f"{y:g}") for y in ys],
    )


def extract_points(history: Sequence[MetricsRow], x_key: str, y_key: str) -> np.ndarray:
    """Return the finite points, with neighbours averaged if there are more than ``MAX_POINTS``."""
    points = np.array([(row[x_key], row[y_key]) for row in history if y_key in row], float).reshape(-1, 2)
    points = points[np.isfinite(points[:, 1])]
    if len(points) > MAX_POINTS:
        points = np.array([group.mean(0) for group in np.array_split(points, MAX_POINTS)])
    return points


def _compute_ticks(low: float, high: float) -> list[float]:
    """Return evenly spaced round numbers that span ``low`` to ``high``."""
    unit = 10 ** math.floor(math.log10((high - low) / 6))
    step = next(factor * unit for factor in (1, 2, 5, 10, 20) if high - low <= 6 * factor * unit)
    return [index * step for index in range(math.floor(low / step), math.ceil(high / step) + 1)]


@dataclass(frozen=True)
class Heatmap:
    """A confusion matrix over the classes that occur. A cell is (row, column, fraction of its row)."""

    class_ids: list[int]
    cells: list[tuple[int, int, float]]
    cell_size: int
    is_annotated: bool


def create_heatmap(counts: np.ndarray) -> Heatmap:
    class_ids = np.flatnonzero(counts.sum(0) + counts.sum(1))
    fractions = (counts / counts.sum(1, keepdims=True).clip(1))[np.ix_(class_ids, class_ids)]
    is_annotated = len(class_ids) <= MAX_ANNOTATED_CLASSES
    is_visible = fractions > (0 if is_annotated else 0.01)  # A large matrix then has at most 100 cells a row.
    cells = [(row, column, float(fractions[row, column])) for row, column in np.argwhere(is_visible).tolist()]
    cell_size = int(np.clip(700 // max(len(class_ids), 1), 11, 56))
    return Heatmap(class_ids.tolist(), cells, cell_size, is_annotated)


def find_top_confusions(counts: np.ndarray) -> dict[int, tuple[int, float]]:
    """Return each true class's most frequent wrong prediction, and its fraction of the class's pixels."""
    error_counts = counts - np.diag(counts.diagonal())
    return {
        class_id: (int(row.argmax()), row.max() / counts[class_id].sum())
        for class_id, row in enumerate(error_counts)
        if row.any()
    }
