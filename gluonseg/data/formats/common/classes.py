"""The classes that annotations name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gluonseg.errors import UserError
from gluonseg.options import format_option

BACKGROUND, FOREGROUND = "background", "foreground"


@dataclass(frozen=True)
class AnnotationClasses:
    names: tuple[str, ...]
    """The class names in the tool's order. The first is the background, if ``has_background``."""
    has_background: bool = True
    """If false, pixels outside every shape are unlabelled."""
    is_named: bool = True
    """If false, the files give only class ids, from which ``names`` were generated."""
    box_only_names: tuple[str, ...] = ()
    """Classes whose objects have bounding boxes and no outlines."""

    def require_outlines(self, is_ignored: Callable[[str], bool]) -> None:
        """Raise a UserError if a class that is not ignored has only bounding boxes."""
        if names := [name for name in self.box_only_names if not is_ignored(name)]:
            raise UserError(
                f"The objects of {', '.join(map(repr, names[:20]))} have a box but no segmentation. Outline "
                f"them, or pass {format_option('ignore', names)} to ignore the pixels in the boxes."
            )


def parse_class_name(label: Any) -> str:
    if isinstance(label, bool) or not isinstance(label, str | int) or not str(label).strip():
        raise ValueError(f"the label {label!r} is not a class name")
    return str(label).strip()


def format_class_id(class_id: object) -> str:
    """Return the name of a class that has only an id."""
    return f"class {class_id}"
