"""The catalogue: one JSON card for each pretrained model. See docs/models.md for the fields."""

import json
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from gluonseg.files import PathLike
from gluonseg.weights.download import RemoteFile

_INSTALLED_DIRECTORY = Path(__file__).parents[2] / "cards"
# An editable install runs from the checkout, where the cards are outside the package.
CARD_DIRECTORY = (
    _INSTALLED_DIRECTORY if _INSTALLED_DIRECTORY.is_dir() else Path(__file__).parents[3] / "model_zoo"
)
SAMPLE_STEP = 20
"""A bundled card's ``sample_miou``, which the tests reproduce, is scored on one in this many images."""


@dataclass(frozen=True)
class Card:
    """``source`` is a file beside the card, a URL or a hub id. ``dataset`` determines the classes."""

    name: str
    model: str
    backbone: str
    dataset: str
    source: str
    licence: str
    measured_by: str
    protocol: str
    hash: str | None = None
    command: str | None = None
    preprocessing: dict[str, Any] = field(default_factory=dict)
    score: dict[str, float] = field(default_factory=dict)

    @property
    def is_bundled(self) -> bool:
        return "/" not in self.source

    def fetch_weights(self, root: PathLike | None = None) -> str:
        """Return the path of the weights, downloaded into ``root`` if necessary, or their hub id."""
        if "://" in self.source:
            return str(RemoteFile(self.source, self.hash or "").fetch(root))
        return str(CARD_DIRECTORY / self.source) if self.is_bundled else self.source


@cache
def get_cards() -> dict[str, Card]:
    paths = sorted(CARD_DIRECTORY.glob("*.json"))
    return {path.stem: Card(path.stem, **json.loads(path.read_bytes())) for path in paths}
