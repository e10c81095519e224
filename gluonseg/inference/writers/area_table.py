"""One CSV for a run, with each class's area and object count in each image."""

import csv
import os
import re
from typing import Any

from gluonseg.inference.prediction import Prediction
from gluonseg.inference.writers.base import Scope, Writer
from gluonseg.inference.writers.regions import encode_class_runs

# The prediction mark goes into the last cell of the file.
COLUMNS = (
    "image",
    "frame",
    "class_id",
    "class_name",
    "pixel_count",
    "fraction",
    "area_m2",
    "object_count",
    "checksum",
)
# Text that a spreadsheet would evaluate as a formula, or convert to a number, a date or a truth value.
_NOT_TEXT = re.compile(r"\s*[=+\-@＝＋－＠].*|[\t\r\n].*|[\s.$(]*\d[\d\s.,:/%e+\-)]*|true|false", re.I | re.S)


class AreaTableWriter(Writer):
    suffix = "areas.csv"
    scope = Scope.RUN

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._measurements: list[tuple[str, int | None, float | None, dict[int, tuple[int, int]]]] = []

    def write(self, prediction: Prediction) -> None:
        source = prediction.source
        counts = {
            runs.class_id: (runs.count_pixels(), runs.label_regions()[0])
            for runs in encode_class_runs(prediction)
            if runs.class_id != prediction.nodata
        }
        pixel_area = source.georeference.pixel_area if source.georeference else None
        self._measurements.append(
            (os.path.abspath(source.path) if source.path else "", prediction.frame, pixel_area, counts)
        )

    def close(self) -> None:
        self._measurements.sort(key=lambda measurement: (measurement[0], measurement[1] or 0))
        paths = [path for path, *_ in self._measurements]
        prefix_length = len(os.path.commonpath([os.path.dirname(path) for path in paths] or [""]))
        class_names = list(map(protect_text, self.label_map.classes))
        # Excel reads UTF-8 only after a byte order mark, which other programs may not expect.
        encoding = "ascii" if all(map(str.isascii, paths + class_names)) else "utf-8-sig"
        with self.path.open("w", encoding=encoding, errors="backslashreplace", newline="") as file:
            table = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_STRINGS)
            file.write(",".join(COLUMNS) + "\n")
            for path, frame, pixel_area, counts in self._measurements:
                image_name = protect_text(path[prefix_length:].lstrip(os.sep))
                total_count = sum(pixel_count for pixel_count, _ in counts.values()) or 1
                for class_id, class_name in enumerate(class_names):
                    pixel_count, object_count = counts.get(class_id, (0, 0))
                    area = pixel_area and round(pixel_count * pixel_area, 6)
                    fraction = round(pixel_count / total_count, 6)
                    table.writerow(
                        [
                            image_name,
                            frame,
                            class_id,
                            class_name,
                            pixel_count,
                            fraction,
                            area,
                            object_count,
                            None,
                        ]
                    )


def protect_text(text: str) -> str:
    """Return ``text``, after an apostrophe if a spreadsheet would otherwise not keep it as text."""
    return f"'{text}" if _NOT_TEXT.fullmatch(text) else text
