"""The base class of the writers, and the protection of the files that they replace."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from enum import Enum, auto
from pathlib import Path
from typing import ClassVar, NamedTuple

from gluonseg.data import LabelMap
from gluonseg.data.formats import is_unedited_prediction, mark_prediction
from gluonseg.errors import UserError
from gluonseg.files import write_atomically
from gluonseg.inference.prediction import Prediction, SourceInfo
from gluonseg.options import format_option


class Scope(Enum):
    """The predictions that one file holds."""

    FRAME = auto()
    """One image or frame: ``<stem><suffix>``, or ``<stem>_<frame><suffix>``."""
    SOURCE = auto()
    """All frames of one input, in order: ``<stem><suffix>``."""
    RUN = auto()
    """All inputs, in any order. ``suffix`` is the whole file name."""


class Writer:
    """Writes one file to the temporary ``path``, which then replaces ``destination``."""

    suffix: ClassVar[str]
    scope: ClassVar[Scope] = Scope.FRAME

    def __init__(self, path: Path, destination: Path, label_map: LabelMap) -> None:
        self.path, self.destination, self.label_map = path, destination, label_map

    @classmethod
    def check_source(cls, source: SourceInfo, label_map: LabelMap) -> None:
        """Raise UserError, before the network runs, if this format cannot hold the prediction."""

    def write(self, prediction: Prediction) -> None:
        raise NotImplementedError

    def close(self) -> None:
        """Finish the file. It is also called after an error."""


class Output(NamedTuple):
    path: Path
    writer: type[Writer]
    source_id: str | None
    """Identifies the input, so that another input's prediction is not replaced. None matches any input."""

    def check_replaceable(self) -> None:
        check_replaceable(self.path, self.source_id)


def check_replaceable(path: Path, source_id: str | None = None) -> None:
    """Raise UserError unless ``path`` is absent, empty, or an unedited output for ``source_id``."""
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    if not is_unedited_prediction(path, source_id):
        cause = (
            "is the output for another input"
            if is_unedited_prediction(path)
            else ("exists, and has been edited or was not written by this command")
        )
        raise UserError(
            f"{path} {cause}. Choose another path, or replace it with {format_option('overwrite', True)}."
        )


@contextmanager
def open_writer(output: Output, label_map: LabelMap) -> Iterator[Writer]:
    """Yield the writer of ``output``. If the block succeeds, the file appears with the prediction mark."""
    with write_atomically(output.path, sync=False) as partial:
        with closing(output.writer(partial, output.path, label_map)) as writer:
            yield writer
        mark_prediction(partial, output.source_id or "")
