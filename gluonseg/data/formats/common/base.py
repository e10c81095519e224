"""The interface that each annotation format implements."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gluonseg.data.formats.common.classes import BACKGROUND
from gluonseg.data.formats.common.documents import Document
from gluonseg.data.formats.common.matching import ImageIndex
from gluonseg.data.problems import Problem


class Shape(NamedTuple):
    class_name: str
    geometry: Any
    """A :class:`Box`, or whatever the format's ``draw`` takes."""


class Box(NamedTuple):
    """The bounding box of an object that has no outline, in fractions of the image's width and height."""

    left: float
    top: float
    right: float
    bottom: float


class ImageAnnotation(NamedTuple):
    """The shapes that one file gives for one image. Later shapes cover earlier ones."""

    path: Path
    image_name: str
    """The image's name as the file gives it."""
    matches: Sequence[Path]
    """The images that fit ``image_name``. The annotation is usable if there is exactly one."""
    shapes: Sequence[Shape]
    size: tuple[Any, Any] = (None, None)
    """The image's height and width, if the file states them."""
    split: str | None = None


class AnnotationFormat(ABC):
    """An instance parses all files of one format in one data set."""

    name: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]]
    background_name: ClassVar[str | None] = BACKGROUND
    """The class of pixels outside every shape. None if they are unlabelled."""
    is_per_image: ClassVar[bool] = False
    """Whether each file is named after one image, so that its name says nothing about the split."""
    lists_all_images: ClassVar[bool] = False
    """Whether the files also list images without objects, so that any other image is not part of the set."""

    def __init__(self, images: ImageIndex, files: Sequence[Path]) -> None:
        self.images, self.files = images, files
        self.class_ranks: dict[str, float] = {}
        """The sort key of each class that the files declare. Other classes follow in natural order."""
        self.has_class_names = True
        self.auxiliary_files: set[Path] = set()
        """Files that belong to the annotations, besides those that :meth:`accepts`."""
        self.problems: list[Problem] = []

    @abstractmethod
    def accepts(self, document: Document) -> bool:
        """Return whether ``document``, which has one of ``suffixes``, is in this format."""

    @abstractmethod
    def parse(self, document: Document) -> Iterable[ImageAnnotation]:
        """Return the annotations in ``document``. Any exception is reported as a fault of that file."""

    def finalize(self, annotations: list[ImageAnnotation]) -> list[ImageAnnotation]:
        """Resolve whatever depends on the ``annotations`` of all files together."""
        return annotations

    def implies_background(self, image: Path) -> bool:
        """Return whether the format defines ``image``, for which there is no annotation, as background."""
        return False

    def get_split(self, image: Path) -> str | None:
        """Return the split that the format's configuration file assigns to ``image``."""
        return None

    @staticmethod
    @abstractmethod
    def draw(canvas: np.ndarray, shapes: Sequence[tuple[int, Any]]) -> None:
        """Draw each (value, geometry) of ``shapes`` on ``canvas`` in place."""

    def declare_classes(self, names: Iterable[str]) -> None:
        for name in names:
            self.class_ranks.setdefault(name, len(self.class_ranks))
