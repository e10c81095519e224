"""HTTP downloads with checksum verification."""

from dataclasses import dataclass
from pathlib import Path

from rich.progress import Progress, TaskID

from gluonseg.errors import UserError
from gluonseg.files import write_atomically
from gluonseg.runtime.logging import logger
from gluonseg.runtime.progress import create_progress_bar

TIMEOUT_SECONDS = 60
_CHUNK_BYTES = 1 << 20


class DownloadError(UserError):
    """A failed request or a checksum mismatch. Callers append a hint to the message."""


def has_checksum(path: Path, checksum: str) -> bool:
    """Return whether the file exists and matches ``algorithm:digits``, where the digits may be a prefix."""
    import pooch

    algorithm, _, digits = checksum.partition(":")
    return path.is_file() and pooch.file_hash(str(path), algorithm).startswith(digits)


def download_file(url: str, path: Path, checksum: str | None = None) -> None:
    """Download ``url`` to ``path``, which is replaced only by a complete file that matches ``checksum``."""
    import pooch

    logger.info(f"Downloading {url}")
    with write_atomically(path) as temporary_path, create_progress_bar() as bar:
        adapter = _ProgressAdapter(bar, bar.add_task(path.name, total=None))
        download = pooch.HTTPDownloader(adapter, _CHUNK_BYTES, timeout=TIMEOUT_SECONDS)
        try:
            download(url, str(temporary_path), None)
        except OSError as error:  # The base class of requests' exceptions.
            raise DownloadError(f"Could not download {url} ({error}).") from error
        if checksum and not has_checksum(temporary_path, checksum):
            raise DownloadError(f"Could not download {url} (its checksum is not {checksum}).")


@dataclass
class _ProgressAdapter:
    """The part of tqdm's interface that pooch calls."""

    bar: Progress
    task: TaskID
    total: int = 0

    def update(self, byte_count: int) -> None:
        self.bar.update(self.task, total=self.total or None, advance=byte_count)

    def reset(self) -> None:
        self.bar.reset(self.task)

    def close(self) -> None:
        self.bar.remove_task(self.task)
