"""GeoJSON with a feature for each region: RFC 7946 for a georeferenced input, else pixel coordinates."""

from collections.abc import Iterator, Sequence
from itertools import batched, islice
from typing import Any

import numpy as np

from gluonseg.data.formats.common.rasterization import compute_area
from gluonseg.data.formats.geojson import WGS84
from gluonseg.data.readers.georeference import Georeference
from gluonseg.inference.prediction import Prediction
from gluonseg.inference.writers.base import Writer
from gluonseg.inference.writers.polygons.base import encode_json, write_json
from gluonseg.inference.writers.regions import Region, trace_objects

_BATCH_SIZE = 1024
_DEGREE_DECIMALS = 9
# A straight edge is a curve in longitude and latitude, so a longer one gets intermediate points.
_MAX_EDGE_PIXELS = 256


class GeoJsonWriter(Writer):
    suffix = ".geojson"

    def write(self, prediction: Prediction) -> None:
        write_json(self.path, {"type": "FeatureCollection"}, "features", _encode_features(prediction))


def _encode_features(prediction: Prediction) -> Iterator[str]:
    georeference = prediction.source.georeference
    pixel_area = georeference.pixel_area if georeference else None
    for regions in batched(trace_objects(prediction), _BATCH_SIZE):  # noqa: B911  (Python 3.12 has no strict)
        if georeference and pixel_area:
            geometries = _project_regions(regions, georeference)
        else:
            geometries = (_create_polygon([_close_ring(ring) for ring in region.rings]) for region in regions)
        for (class_id, pixel_count, _), geometry in zip(regions, geometries, strict=True):
            area = round(pixel_count * pixel_area, 6) if pixel_area else pixel_count
            properties = {"class_id": class_id, "class_name": prediction.classes[class_id], "area": area}
            yield encode_json({"type": "Feature", "properties": properties, "geometry": geometry})


def _project_regions(regions: Sequence[Region], georeference: Georeference) -> Iterator[dict[str, Any]]:
    """Yield each region's geometry in longitude and latitude."""
    from rasterio import warp

    rings = [_subdivide_edges(_close_ring(ring)) for region in regions for ring in region.rings]
    matrix = np.reshape(georeference.transform, (3, 3))[:2]
    map_points = np.concatenate(rings) @ matrix[:, :2].T + matrix[:, 2]
    points = np.transpose(warp.transform(georeference.crs, WGS84, *map_points.T))
    points[points[:, 0] > 180, 0] -= 360  # Some geographic grids run from 0 to 360.
    offsets = np.cumsum([len(ring) for ring in rings])[:-1]
    projected = iter(np.split(points.round(_DEGREE_DECIMALS), offsets))
    for region in regions:
        polygon = list(islice(projected, len(region.rings)))
        if abs(np.diff(polygon[0][:, 0])).max() > 180:
            yield _cut_at_antimeridian(polygon)
        else:
            yield _create_polygon(_orient_rings(polygon))


def _cut_at_antimeridian(rings: list[np.ndarray]) -> dict[str, Any]:
    from rasterio import warp

    # GDAL cuts a polygon when it leaves a CRS that is continuous there.
    pacific = "+proj=eqc +lon_0=180 +datum=WGS84"
    planar = [np.transpose(warp.transform(WGS84, pacific, *ring.T)) for ring in rings]
    geometry = warp.transform_geom(pacific, WGS84, _create_polygon(planar), precision=_DEGREE_DECIMALS)
    parts = geometry["coordinates"] if geometry["type"] == "MultiPolygon" else [geometry["coordinates"]]
    polygons = [[ring.tolist() for ring in _orient_rings(list(map(np.array, part)))] for part in parts]
    return {"type": "MultiPolygon", "coordinates": polygons}


def _orient_rings(rings: list[np.ndarray]) -> list[np.ndarray]:
    """Make the exterior counterclockwise. The holes run the other way round already."""
    return rings if compute_area(rings[0] - rings[0][0]) > 0 else [ring[::-1] for ring in rings]


def _create_polygon(rings: list[np.ndarray]) -> dict[str, Any]:
    return {"type": "Polygon", "coordinates": [ring.tolist() for ring in rings]}


def _close_ring(ring: np.ndarray) -> np.ndarray:
    return np.concatenate([ring, ring[:1]])


def _subdivide_edges(ring: np.ndarray) -> np.ndarray:
    edges = ring[1:] - ring[:-1]
    if abs(edges).max() <= _MAX_EDGE_PIXELS:
        return ring
    counts = -(-abs(edges).sum(axis=1) // _MAX_EDGE_PIXELS)
    steps = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    offsets = np.sign(edges).repeat(counts, axis=0) * steps[:, None] * _MAX_EDGE_PIXELS
    return _close_ring(ring[:-1].repeat(counts, axis=0) + offsets)
