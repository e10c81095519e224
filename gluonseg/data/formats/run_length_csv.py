"""Kaggle's run-length CSV: a row for each object or class, with pairs of a start pixel and a length."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gluonseg.data.formats.common.base import AnnotationFormat, ImageAnnotation, Shape
from gluonseg.data.formats.common.classes import FOREGROUND, format_class_id
from gluonseg.data.formats.common.documents import Document
from gluonseg.data.formats.common.rasterization import Size
from gluonseg.data.naming import group_by
from gluonseg.data.readers.images import read_image
from gluonseg.errors import UserError

_COLUMNS = {
    "runs": "encodedpixels|rlemask|maskrle|rle|rleencoding|runlength|encoding|segmentation|annotation",
    "image_and_class": "imageidclassid|imagelabel",
    "image": "imageid|imagename|image|img|imgid|filename|file|imagepath|path|id|name",
    "class": "classname|class|label|category|classid|categoryid|celltype|organ",
    "height": "height|imgheight|imageheight",
    "width": "width|imgwidth|imagewidth",
}
_MAX_PROBE_COUNT = 12
_EXCEL_CELL_LENGTH = 32767


class _Runs(NamedTuple):
    starts: np.ndarray
    lengths: np.ndarray
    order: str = "F"
    """NumPy's name for the pixel order: ``F`` is down each column, and ``C`` along each row."""


class _Row(NamedTuple):
    image_name: str
    class_name: str
    numbers: np.ndarray
    size: tuple[str | None, str | None]


class RunLengthCsv(AnnotationFormat):
    name = "run-length CSV"
    suffixes = (".csv", ".tsv")

    def accepts(self, document: Document) -> bool:
        if "submission" in document.path.name.lower() or not document.find_header(_COLUMNS["runs"]):
            return False
        # Column names such as "annotation" are also common in tables of other things.
        return bool(re.search(r"(?i)pixels|rle|\d +\d+ +\d+ +\d", document.head))

    def parse(self, document: Document) -> Iterator[ImageAnnotation]:
        rows = document.read_table(_COLUMNS, _parse_row)
        names = {row.class_name for row in rows if row.class_name}
        self.has_class_names &= not all(name.isdecimal() for name in names)
        if names and (row := next((row for row in rows if len(row.numbers) and not row.class_name), None)):
            raise ValueError(f"a row of {row.image_name} has runs but no class")
        encoded = [row.numbers for row in rows if len(row.numbers)]
        # Some competitions give each start as the gap after the previous run, and some count pixels from 0.
        are_relative = 2 * sum(map(_has_overlapping_runs, encoded)) > len(encoded)
        first_index = min([1, *(numbers[:, 0].min() for numbers in encoded)])
        for image_name, image_rows in group_by(rows, lambda row: row.image_name).items():
            shapes = []
            for _, class_name, numbers, _ in image_rows:
                if len(numbers):
                    starts = numbers.cumsum()[::2] if are_relative else numbers[:, 0] - first_index
                    name = format_class_id(class_name) if class_name.isdecimal() else class_name or FOREGROUND
                    shapes.append(Shape(name, _Runs(starts, numbers[:, 1])))
            yield ImageAnnotation(
                document.path,
                image_name,
                self.images.find(image_name, document.path),
                shapes,
                image_rows[0].size,
            )

    def finalize(self, annotations: list[ImageAnnotation]) -> list[ImageAnnotation]:
        if not _is_row_major([item for item in annotations if item.shapes and len(item.matches) == 1]):
            return annotations
        return [
            item._replace(shapes=[Shape(name, runs._replace(order="C")) for name, runs in item.shapes])
            for item in annotations
        ]

    @staticmethod
    def draw(canvas: np.ndarray, shapes: Sequence[tuple[int, Any]]) -> None:
        for value, runs in shapes:
            canvas[_decode(runs, canvas.shape)] = value


def _parse_row(cells: dict[str, str]) -> _Row:
    if "image_and_class" in cells:
        image_name, _, class_name = cells["image_and_class"].rpartition("_")
    elif "image" in cells:
        image_name, class_name = cells["image"], cells.get("class", "")
    else:
        raise ValueError("no column names the image; call it ImageId")
    text = cells["runs"]
    if text.casefold() in ("-1", "nan", "na", "n/a", "null", "none", "-"):
        text = ""
    if len(text) == _EXCEL_CELL_LENGTH:
        raise ValueError(f"the runs have {len(text)} characters, so a spreadsheet has truncated them")
    words = text.strip("[]").replace(",", " ").split()
    if len(words) % 2 or not all(map(str.isdecimal, words)):
        raise ValueError(f"expected pairs of a start pixel and a length, found {text[:40]!r}")
    numbers = np.array(words, np.int32).reshape(-1, 2).astype(np.int64)
    return _Row(
        image_name,
        re.sub(r"^(\d+)[.,]0+$", r"\1", class_name),
        numbers[numbers[:, 1] > 0],
        (cells.get("height"), cells.get("width")),
    )


def _has_overlapping_runs(numbers: np.ndarray) -> bool:
    starts, lengths = numbers[np.argsort(numbers[:, 0])].T
    return bool((np.diff(starts) < lengths[:-1]).any())


def _decode(runs: _Runs, size: Size) -> np.ndarray:
    ends, pixel_count = runs.starts + runs.lengths, size[0] * size[1]
    if ends.max() > pixel_count:
        raise ValueError(f"a run ends at pixel {ends.max()}, and the image has {size[1]}x{size[0]} pixels")
    first = runs.starts.min()
    steps = np.bincount(runs.starts - first, minlength=ends.max() + 1 - first) - np.bincount(ends - first)
    is_inside = np.zeros(pixel_count, bool)
    is_inside[first : ends.max()] = steps.cumsum()[:-1] > 0
    return is_inside.reshape(size, order=runs.order)  # type: ignore[call-overload]


def _is_row_major(annotations: Sequence[ImageAnnotation]) -> bool:
    """Infer the pixel order, which the file does not state, from a sample of ``annotations``.

    The wrong order shreds the objects of a non-square image, which lengthens their boundaries. On a square
    image it transposes them, which moves their boundaries off the image's edges.
    """
    lengths, contrasts = np.zeros(2), np.zeros(2)
    for annotation in annotations[:: len(annotations) // _MAX_PROBE_COUNT + 1]:
        try:
            image = np.nan_to_num(read_image(annotation.matches[0])).astype(np.float32)
            masks = [
                np.logical_or.reduce(
                    [
                        _decode(runs._replace(order=order), image.shape[:2])
                        for _, runs in annotation.shapes[:50]
                    ]
                )
                for order in "FC"
            ]
        except UserError, ValueError:
            continue  # Reading the mask reports the fault.
        for index, mask in enumerate(masks):
            for pixels, is_inside in ((image, mask), (image.swapaxes(0, 1), mask.T)):
                rows, columns = np.nonzero(is_inside[1:] != is_inside[:-1])
                lengths[index] += len(rows)
                before, after = (
                    pixels[(rows - 1).clip(0), columns],
                    pixels[(rows + 2).clip(max=len(pixels) - 1), columns],
                )
                contrasts[index] += abs(after - before).sum()
    if lengths.max() > 1.1 * lengths.min():
        return bool(lengths[1] < lengths[0])
    return bool(contrasts[1] > 1.25 * contrasts[0])
