"""The options that select the images and the masks in a directory."""

from dataclasses import dataclass

from gluonseg.options import option

NO_LISTS = "none"
_GROUP = "data layout"


@dataclass(frozen=True)
class DiscoveryOptions:
    """Which files are the images, masks and split lists, where the directory is ambiguous."""

    images: str | None = option(
        None, "the images: a directory, its name in every split, a name suffix or a pattern", group=_GROUP
    )
    masks: str | None = option(
        None,
        "the labels: a directory, its name in every split, an annotation file, a name suffix or a pattern",
        group=_GROUP,
    )
    missing_masks: str = option(
        "error", "what an image without a mask means", ("error", "background"), group=_GROUP
    )
    split_lists: str | None = option(
        None, "the split lists: a directory, a file, a name suffix, a pattern, or 'none'", group=_GROUP
    )
    first_frame: int | None = option(
        None, "the number of a video's or stack's first frame in its masks' names", group=_GROUP
    )
