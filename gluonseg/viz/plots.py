"""Contact sheets and comparison figures."""

from __future__ import annotations  # Without it, help() fails on names that only type checkers import.

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageDraw

from gluonseg.errors import UserError
from gluonseg.metrics import to_numpy, validate_class_ids
from gluonseg.viz.display import ImageLike, render_rgb
from gluonseg.viz.legend import Legend, LegendEntry, Palette
from gluonseg.viz.overlays import create_color_table, create_thumbnail, resize_labels
from gluonseg.viz.text import load_font, truncate_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

THUMBNAIL_SIDE, MARGIN, FONT_SIZE, MAX_COLUMNS = 240, 12, 13, 3


def contact_sheet(
    pairs: Iterable[tuple[str, ImageLike, np.ndarray]], classes: Sequence[str], palette: Palette
) -> Image.Image:
    """Draw each named image beside its labels, under a legend. Only thumbnails stay in memory."""
    cells, present_ids = [], set()
    for name, image, labels in pairs:
        thumbnail = create_thumbnail(image, THUMBNAIL_SIDE)
        ids = resize_labels(validate_class_ids(labels, len(classes), f"mask of {name}"), thumbnail.size)
        present_ids.update(np.unique(ids).tolist())
        cells.append((name, thumbnail, Image.fromarray(create_color_table(palette)[ids])))
    if not cells:
        raise UserError("pairs is empty: a contact sheet needs at least one image.")

    legend = Legend(_create_legend_entries(present_ids, classes, palette), FONT_SIZE)
    column_count = min(len(cells), MAX_COLUMNS)
    row_count = -(-len(cells) // column_count)
    cell_width = 2 * THUMBNAIL_SIDE + MARGIN
    cell_height = max(thumbnail.height for _, thumbnail, _ in cells) + legend.line_height + MARGIN
    width = column_count * cell_width - MARGIN
    legend_height = legend.measure_height(width)
    grid_top = legend_height + 2 * MARGIN
    sheet = Image.new("RGB", (width + 2 * MARGIN, grid_top + row_count * cell_height), "white")
    legend.draw(sheet, (MARGIN, MARGIN), width, legend_height)
    drawing = ImageDraw.Draw(sheet)
    for index, (name, thumbnail, mask) in enumerate(cells):
        x, y = MARGIN + index % column_count * cell_width, grid_top + index // column_count * cell_height
        drawing.text(
            (x, y), truncate_text(name, FONT_SIZE, 2 * THUMBNAIL_SIDE), "black", load_font(FONT_SIZE)
        )
        sheet.paste(thumbnail, (x, y + legend.line_height))
        sheet.paste(mask, (x + thumbnail.width, y + legend.line_height))
    return sheet


def plot_comparison(
    image: ImageLike, truth: np.ndarray, prediction: np.ndarray, classes: Sequence[str], palette: Palette
) -> Figure:
    """Return a pyplot figure of the input, the truth and the prediction, with a legend."""
    from matplotlib import patches, pyplot

    panels, present_ids = {"Input": render_rgb(image)}, set()
    height, width = panels["Input"].shape[:2]
    for title, labels in {"Truth": truth, "Prediction": prediction}.items():
        ids = validate_class_ids(to_numpy(labels), len(classes), title.lower()).astype(np.int32)
        if ids.shape != (height, width):
            raise UserError(f"image has shape {(height, width)}, but {title.lower()} has shape {ids.shape}.")
        present_ids.update(np.unique(ids).tolist())
        panels[title] = create_color_table(palette)[ids]

    entries = _create_legend_entries(present_ids, classes, palette)
    height_inches = min(4 * height / width, 8) + 0.6 + 0.21 * -(-len(entries) // 6)
    figure, row = pyplot.subplots(1, 3, figsize=(12, height_inches), layout="constrained")
    for axes, (title, pixels) in zip(row, panels.items(), strict=True):
        axes.imshow(pixels, interpolation=None if title == "Input" else "nearest")
        axes.set(title=title, xticks=[], yticks=[])
    swatches = [patches.Patch(facecolor="#" + bytes(rgb).hex(), edgecolor="grey") for _, rgb in entries]
    legend = figure.legend(swatches, [""] * len(entries), loc="outside lower center", ncols=6, frameon=False)
    for text, (name, _) in zip(legend.get_texts(), entries, strict=True):
        # Set afterwards, because matplotlib hides a label with a leading underscore and parses dollar signs.
        text.set(text=truncate_text(name, 10, 100), parse_math=False)
    return figure


def _create_legend_entries(ids: set[int], classes: Sequence[str], palette: Palette) -> list[LegendEntry]:
    names, colors = [*classes, "ignored"], create_color_table(palette).tolist()
    return [(names[index], colors[index]) for index in sorted(ids, key=lambda index: index % len(names))]
