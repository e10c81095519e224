import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gluonseg.report import charts


@given(st.floats(1e-6, 1e9), st.integers(1, 10**6))
def test_a_point_reads_back_from_the_axes(loss, step):
    (chart,) = charts.create_training_charts([{"step": step, "val_loss": loss}])
    (point,) = chart.lines["validation"]
    for position, ticks, value in zip(point, (chart.x_ticks, chart.y_ticks), (step, loss), strict=True):
        positions, labels = zip(*sorted(ticks), strict=True)
        values = [float(label.replace(",", "")) for label in labels]
        assert np.interp(position, positions, values) == pytest.approx(value, rel=0.01)
        assert 2 <= len(ticks) <= 8


def test_gaps_are_skipped_and_long_runs_downsampled():
    history = [{"step": step, "train_loss": [1, None, math.nan, math.inf][step % 4]} for step in range(9000)]
    (chart,) = charts.create_training_charts(history)
    assert list(chart.lines) == ["training"]
    assert len(chart.lines["training"]) == charts.MAX_POINTS
    assert {y for _, y in chart.lines["training"]} == {0}


def test_the_heatmap_has_fractions_of_each_true_class():
    counts = np.array([[3, 0, 1], [0, 0, 0], [1, 0, 999]])
    heatmap = charts.create_heatmap(counts)
    assert (heatmap.class_ids, heatmap.cells) == (
        [0, 2],
        [(0, 0, 0.75), (0, 1, 0.25), (1, 0, 0.001), (1, 1, 0.999)],
    )
    assert charts.find_top_confusions(counts) == {0: (2, 0.25), 2: (0, 0.001)}
