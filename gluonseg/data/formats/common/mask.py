"""A mask that is drawn from an annotation on demand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from gluonseg.data.formats.common.base import AnnotationFormat, Box, Shape
from gluonseg.data.formats.common.documents import convert_parse_errors
from gluonseg.data.readers.decoder import check_size
from gluonseg.data.readers.images import read_image_size
from gluonseg.data.readers.masks import IGNORE, Mask


@dataclass(frozen=True, slots=True)
class AnnotationMask:
    """The ``MaskSource`` of one annotated image."""

    path: Path
    image: Path
    annotation_format: type[AnnotationFormat]
    shapes: Sequence[Shape] = field(hash=False, repr=False)
    size: tuple[Any, Any] = field(hash=False)
    """The height and width that the annotation states, or None for each."""
    values: Mapping[str, int] = field(hash=False, repr=False)
    """The pixel value of each class name."""

    def with_values(self, values: Mapping[str, int]) -> AnnotationMask:
        return replace(self, values=values)

    def read(self) -> Mask:
        with convert_parse_errors(f"The annotation of {self.image.name} in {self.path}"):
            height, width = self._get_size()
            check_size(height, width, f"The mask that {self.path} draws for {self.image.name}")
            background_name = self.annotation_format.background_name
            background = IGNORE if background_name is None else self.values[background_name]
            canvas = np.full((height, width), background, np.int16)
            outlines = []
            for class_name, geometry in self.shapes:
                if isinstance(geometry, Box):
                    # Boxes go underneath, because an outline that overlaps one is still a valid label.
                    left, top, right, bottom = (
                        round(min(max(edge, 0), 1) * side)
                        for edge, side in zip(geometry, (width, height) * 2, strict=True)
                    )
                    canvas[top:bottom, left:right] = self.values[class_name]
                else:
                    outlines.append((self.values[class_name], geometry))
            if outlines:
                self.annotation_format.draw(canvas, outlines)
            return Mask(canvas)

    def _get_size(self) -> tuple[int, int]:
        """Return the stated size, which is transposed if the tool ignored the image's EXIF rotation."""
        image_size = read_image_size(self.image)
        if not all(self.size):
            return image_size
        height, width = (int(float(side)) for side in self.size)
        if sorted((height, width)) != sorted(image_size):
            raise ValueError(
                f"it is for {width}x{height} pixels, and the image has {image_size[1]}x{image_size[0]}"
            )
        return height, width
