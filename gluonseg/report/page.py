"""The HTML report of one run or evaluation."""

import functools
from collections.abc import Mapping, Sequence
from types import MappingProxyType

import numpy as np
from PIL import Image

from gluonseg.data import LabelMap
from gluonseg.files import PathLike
from gluonseg.metrics import BoundaryIoU, ConfusionMatrix
from gluonseg.report import charts
from gluonseg.report.examples import Example, Examples
from gluonseg.report.rendering import create_data_url, write_page
from gluonseg.viz.overlays import create_color_table, palette_image

MAX_LEGEND_ENTRIES = 12


def write_report(
    path: PathLike,
    *,
    title: str,
    label_map: LabelMap,
    command: str,
    history: Sequence[charts.MetricsRow] = (),
    confusion: ConfusionMatrix | None = None,
    boundary: BoundaryIoU | None = None,
    examples: Examples | None = None,
    facts: Mapping[str, str] = MappingProxyType({}),
) -> None:
    """Write the report atomically, without the sections that have no data.

    ``history`` is the rows of ``metrics.jsonl``, and ``facts`` is metadata to show under the title.
    """
    colors = create_color_table(label_map.palette)

    def encode_labels(labels: np.ndarray) -> str:
        image = palette_image(labels, label_map.palette)
        return create_data_url(image if image.mode == "P" else Image.fromarray(colors[labels]), "png")

    @functools.cache  # An image may be both a class's example and one of the worst.
    def encode_panels(example: Example) -> dict[str, str]:
        return {
            "input": create_data_url(Image.fromarray(example.image), "jpeg"),
            "truth": encode_labels(example.truth),
            "prediction": encode_labels(example.prediction),
            "errors": create_data_url(Image.fromarray(example.render_errors()), "jpeg"),
        }

    write_page(
        path,
        "report.html",
        title=title,
        command=command,
        metadata=facts,
        label_map=label_map,
        class_names=[*label_map.classes, "ignored"],
        colors=["#" + color.tobytes().hex() for color in colors],
        training_charts=charts.create_training_charts(history),
        scores=confusion and confusion.scores(boundary),
        heatmap=confusion and charts.create_heatmap(confusion.counts),
        top_confusions=confusion and charts.find_top_confusions(confusion.counts),
        examples=examples,
        encode_panels=encode_panels,
        find_legend_ids=_find_legend_ids,
    )


def _find_legend_ids(example: Example) -> list[int]:
    """Return the class ids that cover most of an example's truth and prediction, largest first."""
    areas = np.bincount(np.concatenate([example.truth, example.prediction], axis=None) + 1)
    return (np.argsort(-areas)[: min(np.count_nonzero(areas), MAX_LEGEND_ENTRIES)] - 1).tolist()
