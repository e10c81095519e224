"""Listing the files under a directory, and recognising image files by suffix."""

import os
from collections.abc import Iterator
from pathlib import Path

from gluonseg.errors import UserError
from gluonseg.files import PathLike

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".bmp", ".gif", ".webp", ".avif"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".j2k", ".j2c", ".jpx", ".jpf"),
    *(".tif", ".tiff", ".gtiff", ".btf", ".tf8", ".svs", ".lsm"),
)
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi"),
    *(".mpg", ".mpeg", ".mts", ".m2ts", ".wmv", ".flv", ".ogv"),
)
UNSUPPORTED_SUFFIXES = (
    *(".heic", ".heif", ".jxl", ".jxr", ".exr", ".pfm", ".tga", ".pcx", ".qoi", ".psd"),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2"),
    *(".dcm", ".dicom", ".nii", ".nii.gz", ".nrrd", ".mha", ".mhd", ".mrc", ".fits"),
    *(".czi", ".nd2", ".lif", ".ndpi", ".mrxs", ".img", ".ecw", ".sid", ".ntf", ".vrt"),
)
"""Image formats with no decoder here. They are listed so that they raise an error and are not skipped."""


def find_files(directory: PathLike) -> list[Path]:
    """Return every non-hidden file under ``directory``, sorted. Links are followed, except cycles."""

    def walk(parent: Path, ancestors: frozenset[tuple[int, int]]) -> Iterator[Path]:
        status = parent.stat()
        if (identity := (status.st_dev, status.st_ino)) in ancestors:
            return
        template = parent / "_"  # Paths made by `with_name` share their parent's strings, which saves memory.
        for entry in sorted(os.scandir(parent), key=lambda entry: entry.name):
            if entry.name.startswith(".") or entry.name == "__MACOSX":
                continue
            if entry.is_dir():
                yield from walk(template.with_name(entry.name), ancestors | {identity})
            elif entry.is_file() or entry.is_symlink():
                yield template.with_name(entry.name)

    if not Path(directory).is_dir():
        raise UserError(f"{directory} is not a directory. Check the path.")
    return list(walk(Path(directory), frozenset()))


def find_images(directory: PathLike) -> list[Path]:
    """Return every image, stack and video under ``directory``, including those in unsupported formats."""
    return [path for path in find_files(directory) if is_image(path) or is_unsupported_image(path)]


def is_image(path: Path) -> bool:
    """Return whether ``path`` has the suffix of a supported image, stack or video format."""
    return path.suffix.lower() in IMAGE_SUFFIXES or is_video(path)


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def is_unsupported_image(path: Path) -> bool:
    return path.name.lower().endswith(UNSUPPORTED_SUFFIXES)
