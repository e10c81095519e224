"""Printing scores to standard output."""

import json

from rich import box
from rich.console import Console
from rich.table import Column, Table

from gluonseg.errors import escape_unprintable
from gluonseg.metrics import Scores, percent


def print_scores(scores: Scores, as_json: bool) -> None:
    """Print one JSON value with fractions, or tables with percentages."""
    if as_json:
        print(json.dumps(scores.to_dict(), indent=2, allow_nan=False))
        return
    fields = {"IoU": "iou", "Dice": "dice", "Precision": "precision", "Recall": "recall"}
    if scores.boundary_iou is not None:
        fields["Boundary"] = "boundary_iou"
    columns = (Column(header, justify="right") for header in (*fields, "Pixels"))
    table = Table(Column("Class", overflow="fold"), *columns, box=box.SIMPLE_HEAD, show_edge=False)
    for row in scores.per_class:
        percentages = (percent(getattr(row, field)) for field in fields.values())
        table.add_row(escape_unprintable(row.name), *percentages, f"{row.pixels:,}")
    Console(markup=False, emoji=False, highlight=False).print(table)
    print()
    for name, value in scores.get_summary().items():
        print(f" {name:<24}{percent(value):>5}")
