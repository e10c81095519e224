"""Downloading, verifying and extracting the named data sets."""

from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from gluonseg.data.catalog.archives import extract_directory
from gluonseg.data.catalog.named_datasets import Archive, get_data_root, get_named_dataset
from gluonseg.errors import UserError
from gluonseg.files import PathLike
from gluonseg.options import format_option
from gluonseg.runtime.download import DownloadError, download_file, has_checksum
from gluonseg.runtime.logging import logger


def prepare_dataset(
    name: str,
    data_root: PathLike | None = None,
    archive_paths: Sequence[PathLike] = (),
    mirror: str | None = None,
    verify: bool = True,
) -> Path:
    """Add the missing parts of a named data set to its directory, from ``archive_paths`` or by download."""
    dataset, root = get_named_dataset(name), get_data_root(data_root)
    directory, download_directory = root / dataset.directory, root / "downloads"
    local_paths = _identify_archives([Path(path).expanduser() for path in archive_paths], dataset.archives)
    if dataset.license_notice:
        logger.warning(dataset.license_notice)

    def find_missing_archives() -> list[Archive]:
        return [archive for archive in dataset.archives if not any((directory / archive.target).glob("*"))]

    if not find_missing_archives():
        logger.info(f"{directory} already exists and is left unchanged.")
        return directory
    download_directory.mkdir(parents=True, exist_ok=True)
    with FileLock(download_directory / f".{dataset.directory}.lock"):
        archives = find_missing_archives()  # Another process may have extracted some while holding the lock.
        for archive in archives:
            if (download_directory / archive.name).is_file():
                local_paths.setdefault(archive, download_directory / archive.name)
        restricted = [archive for archive in archives if archive.needs_login and archive not in local_paths]
        if restricted and not mirror:
            raise UserError(
                f"{name} needs a login. Download {' and '.join(archive.name for archive in restricted)} from "
                f"{restricted[0].url.rpartition('/')[0]}, then pass them with {format_option('archive')}."
            )
        for archive in archives:
            path = local_paths.get(archive) or _download_archive(archive, download_directory, mirror)
            try:
                _verify_archive(path, archive, verify)
            except UserError:
                if archive not in local_paths:
                    path.unlink()
                raise
            extract_directory(path, archive.member_directory, directory / archive.target)
            if archive not in local_paths:
                path.unlink()
    return directory


def _identify_archives(paths: list[Path], archives: Sequence[Archive]) -> dict[Archive, Path]:
    """Match the user's files with ``archives`` by name or, if they were renamed, by checksum."""
    identified = {}
    for path in paths:
        if not path.is_file():
            raise UserError(f"{format_option('archive', path)}: there is no such file.")
        matches = [archive for archive in archives if archive.name == path.name or len(archives) == 1]
        matches = matches or [archive for archive in archives if has_checksum(path, archive.checksum)]
        if not matches:
            names = ", ".join(archive.name for archive in archives)
            raise UserError(f"{format_option('archive', path)} is none of {names}.")
        identified[matches[0]] = path
    return identified


def _download_archive(archive: Archive, directory: Path, mirror: str | None) -> Path:
    url, path = f"{mirror.rstrip('/')}/{archive.name}" if mirror else archive.url, directory / archive.name
    try:
        download_file(url, path)
    except DownloadError as error:
        raise UserError(
            f"{error} Try again, use {format_option('mirror')}, "
            f"or download it yourself and pass {format_option('archive')}."
        ) from error
    return path


def _verify_archive(path: Path, archive: Archive, verify: bool) -> None:
    if not (verify and archive.checksum):
        logger.info(f"{archive.name} is not verified against a checksum.")
    elif not has_checksum(path, archive.checksum):
        raise UserError(
            f"{path} does not have the published checksum {archive.checksum}: it is damaged or another file. "
            f"Download it again, or pass {format_option('verify', False)} if you trust it."
        )
