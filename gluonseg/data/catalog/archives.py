"""Safe, atomic extraction of zip and tar archives."""

import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from gluonseg.errors import UserError
from gluonseg.options import format_option
from gluonseg.runtime.logging import logger
from gluonseg.runtime.progress import track_progress


def extract_directory(archive: Path, member_directory: str, output_directory: Path) -> None:
    """Extract the regular files under ``member_directory`` atomically, as ``output_directory``."""
    output_directory.parent.mkdir(parents=True, exist_ok=True)
    logger.info(f"Extracting {archive.name} into {output_directory}")
    with tempfile.TemporaryDirectory(
        prefix=".extracting-", dir=output_directory.parent
    ) as temporary_directory:
        staging_directory = Path(temporary_directory, "files")
        try:
            for name, size, content in track_progress(_iterate_members(archive), "Extracting"):
                member = PurePosixPath(name.replace("\\", "/"))
                if member.is_absolute() or ".." in member.parts or content is None:
                    raise UserError(f"{archive} is unsafe: {name!r} is a link or a path outside the archive.")
                if not member.is_relative_to(member_directory):
                    continue
                if size > shutil.disk_usage(temporary_directory).free:
                    raise UserError(
                        f"{output_directory.parent} has too little disk space for {archive}. "
                        f"Choose another {format_option('data_root')}."
                    )
                path = staging_directory / member.relative_to(member_directory)
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as file:
                    shutil.copyfileobj(content, file)
        except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise UserError(
                f"{archive} is not a complete zip or tar archive. Delete it and download it again."
            ) from error
        if not staging_directory.is_dir():
            raise UserError(
                f"{archive} has no directory {member_directory}. Check that it is the right file."
            )
        staging_directory.rename(output_directory)


def _iterate_members(archive: Path) -> Iterator[tuple[str, int, IO[bytes] | None]]:
    """Yield the name, size and content of every member but directories. Links and devices have no content."""
    if tarfile.is_tarfile(archive):
        with tarfile.open(archive) as tar_file:
            for member in tar_file:
                if not member.isdir():
                    yield member.name, member.size, tar_file.extractfile(member) if member.isfile() else None
        return
    with zipfile.ZipFile(archive) as zip_file:
        for entry in zip_file.infolist():
            if not entry.is_dir():
                with zip_file.open(entry) as content:
                    yield entry.filename, entry.file_size, content
