"""CVAT XML for images and for video, rasterised as CVAT's mask export does."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from gluonseg.data.formats.coco import draw_segmentation
from gluonseg.data.formats.common.base import AnnotationFormat, ImageAnnotation, Shape
from gluonseg.data.formats.common.classes import parse_class_name
from gluonseg.data.formats.common.documents import Document, convert_parse_errors
from gluonseg.data.formats.common.rasterization import (
    Size,
    decode_runs,
    parse_points,
    paste_patch,
    rotate_points,
)
from gluonseg.data.problems import report_note
from gluonseg.data.readers.decoder import check_size

_AREA_TAGS = ("polygon", "mask", "box", "ellipse")
_OTHER_TAGS = ("polyline", "points", "skeleton", "cuboid", "tag")


class Cvat(AnnotationFormat):
    name = "CVAT XML"
    suffixes = (".xml",)
    lists_all_images = True

    def accepts(self, document: Document) -> bool:
        return bool(re.search(r"<annotations[\s>]", document.head.replace("\0", "")))

    def parse(self, document: Document) -> Iterator[ImageAnnotation]:
        path, root = document.path, document.read_xml()
        labelled = [
            (parent.get("label"), element) for parent in root if parent.tag != "meta" for element in parent
        ]
        skipped, drawn = (
            {element.get("label", label) for label, element in labelled if element.tag in tags}
            for tags in (_OTHER_TAGS, _AREA_TAGS)
        )
        self.declare_classes(
            parse_class_name(name)
            for label in root.iterfind("meta//labels/label")
            if (name := label.findtext("name")) in drawn
            or not (name in skipped or label.findtext("type") in _OTHER_TAGS)
        )
        self.problems += report_note(
            f"Shapes without an area in {path} are not drawn. Their labels", sorted(map(repr, skipped))
        )
        for image in root.iterfind("image"):
            name, subset = image.attrib["name"], image.get("subset", "")
            split = self.images.get_split(path.parent / subset) if subset else None
            matches = self.images.find(f"{subset}/{name}", path, split)
            with convert_parse_errors(f"A shape of {name} in {path}"):
                shapes = _parse_shapes((element.get("label"), element) for element in image)
            yield ImageAnnotation(
                path, name, matches, shapes, (image.get("height"), image.get("width")), split
            )
        if root.find("track") is not None:
            yield from self._parse_tracks(path, root)

    def _parse_tracks(self, path: Path, root: Any) -> Iterator[ImageAnnotation]:
        """Yield the frames of a video task, which CVAT exports as ``frame_000000.PNG``."""
        frames = defaultdict(list)
        for track in root.iterfind("track"):
            for element in track.iterfind("*[@frame]"):
                frames[int(element.get("frame"))].append((track.get("label"), element))
        for frame in frames.keys() | range(
            min(int(root.findtext("meta//size") or 0), len(self.images.paths))
        ):
            name = f"frame_{frame:06d}"
            if (matches := self.images.find(name, path)) or frame in frames:
                yield ImageAnnotation(path, name, matches, _parse_shapes(frames.get(frame, ())))

    @staticmethod
    def draw(canvas: np.ndarray, shapes: Sequence[tuple[int, Any]]) -> None:
        for value, (tag, attributes) in shapes:
            if tag == "mask":
                left, top, width, height = (
                    int(float(attributes[key])) for key in ("left", "top", "width", "height")
                )
                check_size(height, width, "A CVAT mask")
                patch = decode_runs(attributes["rle"].split(","), (height, width)).reshape(height, width)
                paste_patch(canvas, patch, left, top, value)
            elif tag == "ellipse":
                numbers = parse_points([attributes[key] for key in ("cx", "cy", "rx", "ry")], canvas.shape)
                center, radii = numbers.round().astype(int).tolist()
                cv2.ellipse(
                    canvas, center, radii, float(attributes.get("rotation", 0)), 0, 360, value, cv2.FILLED
                )
            else:
                draw_segmentation(
                    canvas, [_get_outline(tag, attributes, canvas.shape).ravel().tolist()], value
                )


def _parse_shapes(elements: Iterable[tuple[str | None, Any]]) -> list[Shape]:
    visible = [pair for pair in elements if pair[1].tag in _AREA_TAGS and pair[1].get("outside") != "1"]
    visible.sort(key=lambda pair: int(pair[1].get("z_order", 0)))
    return [Shape(parse_class_name(label), (element.tag, element.attrib)) for label, element in visible]


def _get_outline(tag: str, attributes: dict[str, str], size: Size) -> np.ndarray:
    if tag == "polygon":
        return parse_points(re.split("[,;]", attributes["points"].strip("; ")), size)
    corners = parse_points([attributes[key] for key in "xtl ytl xbr ytl xbr ybr xtl ybr".split()], size)  # noqa: SIM905
    return parse_points(
        rotate_points(corners, corners.mean(axis=0), math.radians(float(attributes.get("rotation", 0)))), size
    )
