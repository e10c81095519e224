"""GeoJSON polygons, in any CRS for a georeferenced image and in pixel coordinates for any other."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gluonseg.data.formats.common.attributes import assign_class_names
from gluonseg.data.formats.common.base import AnnotationFormat, ImageAnnotation, Shape
from gluonseg.data.formats.common.documents import Document, convert_parse_errors
from gluonseg.data.formats.common.rasterization import Size, fill_rings
from gluonseg.data.problems import report_note
from gluonseg.data.readers.images import open_raster
from gluonseg.errors import UserError

WGS84 = "OGC:CRS84"


class _Layer:
    """The polygons of one file. All points share one array, so that one call reprojects them."""

    def __init__(self, document: Document) -> None:
        self.path = document.path
        self.crs_name = _get_crs_name(document.json.get("crs"))
        self.skipped_count = 0
        self._polygons: list[tuple[dict[str, Any], list[slice]]] = []
        points: list[list[float]] = []
        for feature in _get_features(document):
            polygons = list(_iterate_polygons(feature["geometry"]))
            self.skipped_count += bool(feature["geometry"]) and not polygons
            for polygon in polygons:
                spans = []
                for ring in filter(None, polygon):
                    spans.append(slice(len(points), len(points) + len(ring)))
                    points += [point[:2] for point in ring]
                if spans:
                    self._polygons.append((dict(feature.get("properties") or {}), spans))
        if self.skipped_count and not self._polygons:
            raise ValueError("it holds only points or lines, which have no area; buffer them into polygons")
        self.points = np.array(points, float).reshape(len(points), 2)
        if not np.isfinite(self.points).all():
            raise ValueError("a coordinate is not a finite number")
        self._projections: dict[object, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    def project(self, crs: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the points in ``crs``, or as written for None, and each polygon's lower and upper bounds."""
        if (key := crs and crs.wkt) not in self._projections:
            points = self.points
            # Without a "crs" member, coordinates are longitude and latitude unless they cannot be.
            if crs and (self.crs_name or (abs(points) <= (360, 90)).all()):
                from rasterio.warp import transform

                points = np.array(transform(self.crs_name or WGS84, crs, *points.T)).T
            starts = [spans[0].start for _, spans in self._polygons]
            self._projections[key] = (
                points,
                np.minimum.reduceat(points, starts),
                np.maximum.reduceat(points, starts),
            )
        return self._projections[key]

    def get_bounds(self, crs: Any) -> np.ndarray:
        _, lower, upper = self.project(crs)
        return np.array([lower.min(axis=0), upper.max(axis=0)])

    def select_shapes(self, crs: Any, matrix: np.ndarray, size: Size) -> list[Shape]:
        """Return the polygons that overlap an image, in pixels. ``matrix`` maps its pixels to ``crs``."""
        points, lower, upper = self.project(crs)
        inverse = np.linalg.inv(matrix[:, :2]).T
        return [
            Shape("", (properties, [(points[span] - matrix[:, 2]) @ inverse for span in spans]))
            for index in np.flatnonzero(_overlaps(lower, upper, _get_image_bounds(matrix, size)))
            for properties, spans in [self._polygons[index]]
        ]


class GeoJson(AnnotationFormat):
    name = "GeoJSON"
    suffixes = (".geojson", ".json")
    is_per_image = True

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._unmatched_layers: list[_Layer] = []

    def accepts(self, document: Document) -> bool:
        content = document.json_value
        first = content[0] if isinstance(content, list) and content else content
        is_geojson = isinstance(first, dict) and first.get("type") in ("FeatureCollection", "Feature")
        return is_geojson or document.path.suffix.lower() == ".geojson"

    def parse(self, document: Document) -> list[ImageAnnotation]:
        path, layer = document.path, _Layer(document)
        if layer.skipped_count:
            self.problems += report_note("Files whose points and lines are not drawn", [path])
        matches = self.images.find_counterpart(path)
        if not len(layer.points) or len(matches) > 1:
            return [ImageAnnotation(path, path.stem, matches, [])] if matches else []
        if not matches:
            self._unmatched_layers.append(layer)
            return []
        with open_raster(matches[0]) as raster:
            size, georeference = raster.size, raster.georeference
        if georeference and (georeference.crs or not _is_in_pixels(layer.points, size)):
            shapes = layer.select_shapes(georeference.crs, _get_matrix(georeference), size)
        elif np.ptp(layer.points, axis=0).max() < 1:
            raise ValueError(f"its coordinates are geographic, and {matches[0]} is not georeferenced")
        else:
            # QGIS shows an image without a georeference below the x axis.
            y_direction = -1 if layer.points[:, 1].mean() < 0 else 1
            shapes = layer.select_shapes(None, np.array([[1, 0, 0], [0, y_direction, 0]]), size)
        if not shapes:
            raise ValueError(f"all of its polygons are outside {matches[0]}; check the CRS of both files")
        return [ImageAnnotation(path, path.stem, matches, shapes)]

    def finalize(self, annotations: list[ImageAnnotation]) -> list[ImageAnnotation]:
        if self._unmatched_layers:
            annotations = annotations + self._match_by_location(
                {image for item in annotations for image in item.matches}
            )
        for annotation in annotations:
            for _, (properties, _) in annotation.shapes:
                if isinstance(properties.get("class_id"), int) and "class_name" in properties:
                    self.class_ranks.setdefault(str(properties["class_name"]), properties["class_id"])
        return assign_class_names(annotations, are_user_defined=False)

    def _match_by_location(self, annotated_images: set[Path]) -> list[ImageAnnotation]:
        """Give each other georeferenced image the polygons of all layers whose extent overlaps it."""
        layers, annotations = self._unmatched_layers, []
        used_paths: set[Path] = set()
        extents: dict[str, np.ndarray] = {}
        for image in self.images.paths:
            if image in annotated_images or not (location := _read_location(image)):
                continue
            crs, matrix, size = location
            if crs.wkt not in extents:
                extents[crs.wkt] = np.array([_get_extent(layer, crs) for layer in layers]).swapaxes(0, 1)
            lower, upper = extents[crs.wkt]
            if overlapping := [
                layers[index]
                for index in np.flatnonzero(_overlaps(lower, upper, _get_image_bounds(matrix, size)))
            ]:
                shapes = [shape for layer in overlapping for shape in layer.select_shapes(*location)]
                annotations.append(ImageAnnotation(overlapping[0].path, image.name, [image], shapes))
                used_paths.update(layer.path for layer in overlapping)
        unused_paths = [layer.path for layer in layers if layer.path not in used_paths]
        return annotations + [
            ImageAnnotation(path, "any image of its name or location", [], []) for path in unused_paths
        ]

    @staticmethod
    def draw(canvas: np.ndarray, shapes: Sequence[tuple[int, Any]]) -> None:
        for value, rings in shapes:
            fill_rings(canvas, rings, value)


def _get_features(document: Document) -> list[Any]:
    content = document.json_value
    if isinstance(content, list):  # QuPath writes a bare list of features.
        return content
    return [content] if content["type"] == "Feature" else content["features"]


def _get_crs_name(member: Any) -> str | None:
    if not member:
        return None
    properties = member["properties"]
    name = properties["name"] if "name" in properties else f"EPSG:{properties['code']}"
    if re.match(r"\+proj=|(PROJ|GEOG)CR?S\[", name):
        return name
    # GDAL would also open a file or fetch a URL that is given as a CRS.
    if not (
        match := re.search(
            r"(?i)\b(EPSG|OGC|ESRI|IGNF)(?:[:/][\d.]*)?[:/]+(\w+)$", name.removeprefix("urn:ogc:")
        )
    ):
        raise ValueError(f"the CRS {name[:60]!r} is not WKT, PROJ or an authority code such as EPSG:32616")
    return f"{match[1]}:{match[2]}".upper()


def _iterate_polygons(geometry: Any) -> Iterator[Any]:
    if not geometry:
        return
    if geometry["type"] == "Polygon":
        yield geometry["coordinates"]
    elif geometry["type"] == "MultiPolygon":
        yield from geometry["coordinates"]
    elif geometry["type"] == "GeometryCollection":
        for member in geometry["geometries"]:
            yield from _iterate_polygons(member)
    elif geometry["type"].removeprefix("Multi") not in ("Point", "LineString"):
        raise ValueError(f"the geometry type {geometry['type']!r} is unknown")


def _read_location(image: Path) -> tuple[Any, np.ndarray, Size] | None:
    """Return the CRS, the affine matrix and the size of ``image``, if it is readable and has a CRS."""
    try:
        raster = open_raster(image)
    except UserError:
        return None
    with raster:
        georeference = raster.georeference
        return (
            (georeference.crs, _get_matrix(georeference), raster.size)
            if georeference and georeference.crs
            else None
        )


def _get_extent(layer: _Layer, crs: Any) -> np.ndarray:
    with convert_parse_errors(layer.path):
        return layer.get_bounds(crs)


def _get_matrix(georeference: Any) -> np.ndarray:
    return np.reshape(tuple(georeference.transform)[:6], (2, 3))


def _get_image_bounds(matrix: np.ndarray, size: Size) -> np.ndarray:
    """Return the lower and upper bounds of the image's pixel centres."""
    corners = np.array([(x, y, 1) for x in (0.5, size[1] - 0.5) for y in (0.5, size[0] - 0.5)]) @ matrix.T
    return np.array([corners.min(axis=0), corners.max(axis=0)])


def _overlaps(lower: np.ndarray, upper: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    return ((lower <= bounds[1]) & (upper >= bounds[0])).all(axis=1)


def _is_in_pixels(points: np.ndarray, size: Size) -> bool:
    return bool(((points >= 0) & (points <= size[::-1])).all())
