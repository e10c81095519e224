"""Atomic file writes: a crash or a full disk leaves the previous file intact."""

import fcntl
import functools
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PathLike = str | os.PathLike[str]

_PARTIAL_NAME = re.compile(r"\..*\.[0-9a-f]+\.partial(\.[^.]*)?", re.DOTALL)


@contextmanager
def write_atomically(path: PathLike, sync: bool = True) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces ``path`` if the block succeeds.

    ``sync=False`` skips the flush to disk, for files that are cheap to write again after a power failure.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_stale_partial_files(os.path.abspath(path.parent))
    partial = path.with_name(f".{path.stem[:48]}.{secrets.token_hex(4)}.partial{path.suffix}")
    with _lock_directory(path.parent, fcntl.LOCK_SH):
        try:
            yield partial
            if sync:
                with partial.open("rb") as file:
                    os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


@functools.cache  # One scan per process, so that writing N files stays linear.
def _remove_stale_partial_files(directory: str) -> None:
    """Remove what killed writers left. Live writers hold a shared lock, which prevents the exclusive one."""
    with _lock_directory(directory, fcntl.LOCK_EX | fcntl.LOCK_NB) as is_locked:
        for name in filter(_PARTIAL_NAME.fullmatch, os.listdir(directory) if is_locked else ()):
            with suppress(OSError):  # It may belong to another user.
                os.unlink(os.path.join(directory, name))


@contextmanager
def _lock_directory(directory: PathLike, operation: int) -> Iterator[bool]:
    """Yield whether the lock is held. Some network file systems cannot lock a directory."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        is_locked = False
        with suppress(OSError):
            fcntl.flock(descriptor, operation)
            is_locked = True
        yield is_locked
    finally:
        os.close(descriptor)
