"""LabelMe's export of one image: a directory with ``img.png``, ``label.png`` and its own class ids."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gluonseg.data.formats.common.base import AnnotationFormat, ImageAnnotation, Shape
from gluonseg.data.formats.common.documents import Document
from gluonseg.data.formats.common.rasterization import decode_png, paint_segments


class LabelMeExport(AnnotationFormat):
    name = "LabelMe export directories"
    suffixes = (".txt",)
    background_name = "_background_"
    is_per_image = True

    def accepts(self, document: Document) -> bool:
        return document.path.name == "label_names.txt" and document.path.with_name("label.png").is_file()

    def parse(self, document: Document) -> list[ImageAnnotation]:
        directory = document.path.parent
        image, id_map = directory / "img.png", directory / "label.png"
        self.auxiliary_files.update((id_map, directory / "label_viz.png"))
        if directory.with_name(directory.name.removesuffix("_json") + ".json").is_file():
            self.auxiliary_files.add(image)  # The export is a copy of that annotation and its image.
            return []
        names = [line.strip() for line in document.read_text().splitlines() if line.strip()]
        if not names:
            raise ValueError("it lists no class")
        shapes = [Shape(name, (id_map, index)) for index, name in enumerate(names)]
        return [ImageAnnotation(document.path, image.name, [image] * image.is_file(), shapes)]

    @staticmethod
    def draw(canvas: np.ndarray, shapes: Sequence[tuple[int, Any]]) -> None:
        path = shapes[0][1][0]
        ids = np.asarray(decode_png(path.read_bytes(), path))
        if ids.ndim != 2:
            raise ValueError(f"{path} holds colours, expected class ids")
        paint_segments(canvas, ids, {index: value for value, (_, index) in shapes}, path)
