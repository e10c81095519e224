"""File downloads with GluonCV's signatures."""

import os
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from gluonseg.errors import UserError
from gluonseg.files import PathLike
from gluonseg.runtime.download import download_file, has_checksum


def check_sha1(filename: PathLike, sha1_hash: str) -> bool:
    """Return whether the file's SHA-1 digest starts with ``sha1_hash``."""
    return has_checksum(Path(filename), f"sha1:{sha1_hash}")


def download(
    url: str, path: PathLike | None = None, overwrite: bool = False, sha1_hash: str | None = None
) -> str:
    """Download ``url`` to ``path``, a file or a directory, and return the file's path.

    An existing file is reused, unless ``overwrite`` is set or it does not match ``sha1_hash``.
    """
    target = Path(path or ".").expanduser()
    if target.is_dir() or str(path).endswith(os.sep):
        if (name := PurePosixPath(urlsplit(url).path).name) in ("", ".."):
            raise UserError(f"url={url!r} has no file name. Give a file as path.")
        target /= name
    if overwrite or not target.exists() or (sha1_hash and not check_sha1(target, sha1_hash)):
        target.parent.mkdir(parents=True, exist_ok=True)
        download_file(url, target, sha1_hash and f"sha1:{sha1_hash}")
    return str(target)
