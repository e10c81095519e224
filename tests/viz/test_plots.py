import io

import numpy as np
import pytest
from matplotlib import pyplot

from gluonseg import UserError
from gluonseg.viz.plots import contact_sheet, plot_comparison

CLASSES = ["_background_", r"$\nope$", "absent"]
PALETTE = [(255, 0, 0), (0, 255, 0), (0, 0, 255)]


def test_contact_sheet_shows_every_image_and_mask():
    shapes = [(480, 960), (60, 40), (32, 32), (100, 100)]
    pairs = (
        ("x" * 999, np.full((*s, 3), (9, 9, i), np.uint8), np.full(s, i % 2)) for i, s in enumerate(shapes)
    )
    areas = {color: area for area, color in contact_sheet(pairs, CLASSES, PALETTE).getcolors(1 << 16)}
    assert [areas[9, 9, index] for index in range(4)] == [120 * 240, 60 * 40, 32 * 32, 100 * 100]
    assert areas[PALETTE[0]] == pytest.approx(120 * 240 + 32 * 32, abs=200)  # Plus its swatch.
    assert PALETTE[2] not in areas


def test_comparison_has_three_panels_and_names_as_text():
    truth, prediction = np.array([[0, 1, -1]]), np.array([[1, 1, 0]])
    figure = plot_comparison(np.zeros((1, 3, 3), np.uint8), truth, prediction, CLASSES, PALETTE)
    figure.savefig(io.BytesIO())
    pyplot.close(figure)
    assert [axes.get_title() for axes in figure.axes] == ["Input", "Truth", "Prediction"]
    assert (figure.axes[2].images[0].get_array() == [[PALETTE[1], PALETTE[1], PALETTE[0]]]).all()
    assert [text.get_text() for text in figure.legends[0].get_texts()] == [*CLASSES[:2], "ignored"]


def test_comparison_refuses_a_mask_of_another_size():
    with pytest.raises(UserError, match="prediction"):
        plot_comparison(np.zeros((2, 3, 3), np.uint8), np.zeros((2, 3)), np.zeros((3, 2)), CLASSES, PALETTE)
