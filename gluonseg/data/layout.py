"""The result of data set discovery: which mask belongs to which image, and in which split."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from gluonseg.data.formats import AnnotationClasses
from gluonseg.data.problems import Problem
from gluonseg.data.readers.masks import MaskSource


class Sample(NamedTuple):
    image: Path
    mask: MaskSource
    split: str | None = None
    """``train``, ``val``, ``test``, or None if the layout assigns no split."""
    frame: int | None = None
    """The frame index if ``image`` is a stack or a video. ``mask`` then reads that frame's labels."""


@dataclass
class Layout:
    description: str
    samples: list[Sample] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    annotation_classes: AnnotationClasses | None = None
    """Set if the masks are drawn from named classes. Each mask then has a ``with_values`` method."""
    is_recognized: bool = True
    """False if nothing in the directory pairs an image with labels, as opposed to being ambiguous."""
    files: list[Path] = field(default_factory=list)
    """The files that are neither images nor annotations, for the search for class tables."""
