import numpy as np
import pytest
from scipy import ndimage

from gluonseg import UserError
from gluonseg.inference.writers import regions
from tests.inference.writers.label_maps import create_labels, create_prediction


@pytest.mark.parametrize("smoothing", [0, 1, 4])
def test_regions_are_valid_polygons_of_scipys_components(monkeypatch, smoothing):
    shapely = pytest.importorskip("shapely")
    monkeypatch.setattr(regions, "_STRIP_PIXELS", 200)
    monkeypatch.setattr(regions, "_BATCH_RUN_COUNT", 16)
    labels = create_labels(smoothing)
    rows, columns = np.indices(labels.shape) + 0.5
    traced = set()
    for class_id, pixel_count, (exterior, *holes) in regions.trace_objects(create_prediction(labels)):
        polygon = shapely.Polygon(exterior, holes)
        assert polygon.is_valid and polygon.area == pixel_count
        assert polygon.exterior.is_ccw and not any(hole.is_ccw for hole in polygon.interiors)
        traced.add((class_id, shapely.contains_xy(polygon, columns, rows).tobytes()))
    components = {class_id: ndimage.label(labels == class_id) for class_id in (1, 2)}
    assert traced == {
        (class_id, (ids == index + 1).tobytes())
        for class_id, (ids, count) in components.items()
        for index in range(count)
    }


def test_too_many_runs_are_refused(monkeypatch):
    monkeypatch.setattr(regions, "MAX_RUN_COUNT", 100)
    with pytest.raises(UserError, match="over 100 runs"):
        list(regions.trace_objects(create_prediction(create_labels(0))))
