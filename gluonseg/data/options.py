"""The options for opening a data set."""

from dataclasses import dataclass

from gluonseg.data.discovery.options import DiscoveryOptions
from gluonseg.data.labels.options import LabelOptions
from gluonseg.data.readers.options import ImageOptions
from gluonseg.errors import UserError
from gluonseg.options import format_option, option

_LAYOUT_GROUP, _SPLIT_GROUP = "data layout", "held-out split"


@dataclass(frozen=True)
class SampleOptions(LabelOptions, ImageOptions, DiscoveryOptions):
    """How files are paired and read."""

    exif_masks: str = option(
        "auto",
        "whether masks match a rotated photo as shown or as stored",
        ("auto", "shown", "stored"),
        group=_LAYOUT_GROUP,
    )
    skip_bad: bool = option(
        False, "leave out files that are unpaired, unreadable, mismatched or duplicated", group=_LAYOUT_GROUP
    )


@dataclass(frozen=True)
class DataOptions(SampleOptions):
    """Where the files are, and how they are paired, read and split."""

    data_root: str | None = option(
        None, "directory of the named sets (else $GLUONSEG_DATA, ~/.mxnet/datasets)", group=_LAYOUT_GROUP
    )
    val_fraction: float = option(
        0.2, "fraction of the training pairs to hold out when there is no val split", group=_SPLIT_GROUP
    )
    split_seed: int = option(0, "seed for the choice of held-out pairs", group=_SPLIT_GROUP)
    group_similar: bool = option(
        True, "keep near copies on one side of the held-out split (default: yes)", group=_SPLIT_GROUP
    )

    def validate(self) -> None:
        super().validate()
        if not 0 <= self.val_fraction < 1:
            raise UserError(f"{format_option('val_fraction', self.val_fraction)} must be from 0 to below 1.")
