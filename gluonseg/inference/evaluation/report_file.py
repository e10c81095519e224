"""The file of an evaluation's report, which replaces only an earlier, unedited one."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gluonseg.data.formats import mark_prediction
from gluonseg.errors import UserError
from gluonseg.files import PathLike, write_atomically
from gluonseg.inference.writers.base import check_replaceable
from gluonseg.options import format_option


def check_report_path(path: PathLike, overwrite: bool) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise UserError(f"{format_option('report', path)} must end in .html.")
    if not overwrite:
        check_replaceable(Path(path))


@contextmanager
def write_marked_report(path: PathLike) -> Iterator[Path]:
    """Yield the temporary path for the report, and mark it as generated."""
    with write_atomically(path) as partial:
        yield partial
        mark_prediction(partial)
