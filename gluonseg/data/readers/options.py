"""Options that control how images are read."""

from collections.abc import Sequence
from dataclasses import dataclass

from gluonseg.errors import UserError
from gluonseg.options import format_option, option


@dataclass(frozen=True)
class ImageOptions:
    """How image files are read."""

    bands: tuple[int, ...] = option(
        (), "the bands to use, in order and numbered from 1, such as 4 3 2; by default all", group="Images"
    )

    def __post_init__(self) -> None:
        check_bands(self.bands)


def check_bands(bands: Sequence[int]) -> None:
    if not all(isinstance(band, int) and band >= 1 for band in bands):
        raise UserError(f"{format_option('bands', bands)} is invalid: bands are integers numbered from 1.")
