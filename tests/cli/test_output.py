import json

import numpy as np
import pytest

from gluonseg.cli.output import print_scores
from gluonseg.metrics import BoundaryIoU, ConfusionMatrix


@pytest.fixture
def scores():
    confusion = ConfusionMatrix(["[bold]a:smile:", "b\x1b[2J", "absent"])
    confusion.update(np.array([0, 0, 1, 1]), np.array([0, 1, 1, 1]))
    return confusion.scores()


def test_json_is_one_value_of_fractions(scores, capsys):
    print_scores(scores, True)
    output = json.loads(capsys.readouterr().out)
    assert output["pixel_accuracy"] == 0.75
    assert [row["iou"] for row in output["per_class"]] == [1 / 2, 2 / 3, None]


def test_the_table_keeps_names_as_text(scores, capsys):
    print_scores(scores, False)
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["[bold]a:smile:", "50.0", "66.7", "100.0", "50.0", "2"] in rows
    assert [r"b\x1b[2J", "66.7", "80.0", "66.7", "100.0", "2"] in rows
    assert ["absent", "n/a", "n/a", "n/a", "n/a", "0"] in rows
    assert ["mIoU", "58.3"] in rows


def test_boundary_iou_is_printed_if_it_was_measured(capsys):
    truth, prediction = np.array([[0, 0, 1, 1]]), np.array([[0, 0, 0, 1]])
    confusion, boundary = ConfusionMatrix(["a", "b"]), BoundaryIoU(2)
    confusion.update(truth, prediction)
    boundary.update(truth, prediction)
    print_scores(confusion.scores(boundary), False)
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["b", "50.0", "66.7", "100.0", "50.0", "0.0", "2"] in rows
    assert ["Boundary", "IoU", "0.0"] in rows
