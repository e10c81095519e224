import csv

import numpy as np
import pytest
from scipy import ndimage

from gluonseg.inference.writers.area_table import AreaTableWriter
from tests.data.formats.support import write_file
from tests.inference.writers.label_maps import (
    create_labels,
    create_prediction,
    write_geotiff,
    write_predictions,
)


def write_table(directory, *predictions):
    path = write_predictions(AreaTableWriter, directory / "areas.csv", *predictions)
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_areas_and_counts_leave_out_nodata(tmp_path):
    pytest.importorskip("rasterio")
    labels = create_labels(1)
    labels[30:] = 255
    tile = write_geotiff(tmp_path / "b.tif", labels.shape, "EPSG:32616", (2, 0, 500000, 0, -2, 3700000))
    photo = write_file(tmp_path / "a/b.png", labels)
    rows = write_table(tmp_path, create_prediction(labels, tile), create_prediction(0 * labels, photo))
    assert [row["image"] for row in rows] == ["a/b.png"] * 3 + ["b.tif"] * 3
    assert [(row["area_m2"], row["object_count"]) for row in rows[:3]] == [("", "1"), ("", "0"), ("", "0")]
    for class_id, row in enumerate(rows[3:]):
        is_class = labels == class_id
        assert float(row["area_m2"]) == 4 * int(row["pixel_count"]) == 4 * is_class.sum()
        assert float(row["fraction"]) == pytest.approx(is_class[:30].mean(), abs=1e-6)
        assert int(row["object_count"]) == ndimage.label(is_class)[1]


def test_names_stay_text(tmp_path):
    labels = np.zeros((2, 2), np.uint8)
    unsafe, safe = ("=1+1", " @A1", "-x", "007", "1/2", "TRUE"), ('a,"b"\nc', "Straße", "3d model")
    rows = write_table(
        tmp_path, create_prediction(labels, write_file(tmp_path / "+a.png", labels), unsafe + safe)
    )
    assert [row["class_name"] for row in rows] == [*(f"'{name}" for name in unsafe), *safe]
    assert rows[0]["image"] == "'+a.png"
