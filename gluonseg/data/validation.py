"""Checks on scanned samples: mask sizes and orientations, bands, and classes."""

from collections import Counter
from collections.abc import Sequence

import cv2
import numpy as np

from gluonseg.data.in_memory import load_sample
from gluonseg.data.layout import Sample
from gluonseg.data.problems import Problem, report_bad_files, report_error, report_note
from gluonseg.data.readers.decoder import apply_exif_orientation
from gluonseg.data.readers.images import read_image
from gluonseg.data.readers.raster import Raster
from gluonseg.data.scanning import ImageSummary, PixelFormat, Scan
from gluonseg.options import format_option

_EDGE_SAMPLE_COUNT, _EDGE_SIDE = 8, 192
_MIN_EDGE_RATIO = 1.3


def find_mask_orientations(
    image: ImageSummary | Raster, mask_size: tuple[int, ...], has_orientation: bool
) -> list[int]:
    """Return the EXIF orientations under which a mask fits ``image``: 1 (as shown), then the image's own."""
    orientations = [1] if mask_size == image.size else []
    stored_size = image.size[::-1] if image.orientation > 4 else image.size
    if image.orientation != 1 and not has_orientation and mask_size == stored_size:
        orientations.append(image.orientation)
    return orientations


def describe_size_mismatch(sample: Sample, image_size: tuple[int, ...], mask_size: tuple[int, ...]) -> str:
    mask = "its mask" if sample.mask.path == sample.image else sample.mask.path
    return f"{sample.image} is {image_size[1]}x{image_size[0]}, but {mask} is {mask_size[1]}x{mask_size[0]}"


def check_files(scans: Sequence[Scan], errors: Sequence[str]) -> tuple[list[Scan], list[Problem]]:
    """Return the scans whose mask fits their image, and the problems of the others and of ``errors``."""
    usable, mismatches = [], []
    for scan in scans:
        if _find_orientations(scan):
            usable.append(scan)
        else:
            mismatches.append(describe_size_mismatch(scan.sample, scan.image.size, scan.histogram.size))
    return usable, [
        *report_bad_files("Unreadable files", "Fix each cause", dict.fromkeys(errors)),
        *report_bad_files("Masks whose size differs from their image's", "Export them again", mismatches),
    ]


def infer_bands(scans: Sequence[Scan]) -> tuple[int, ...]:
    """Return all band numbers if a few files' last band was taken for alpha, or else an empty selection.

    GDAL tags the fourth band as alpha by default, and in an empty or saturated tile it looks like alpha.
    """
    formats = Counter(scan.image.format for scan in scans)
    if len(formats) < 2 or len({each.channel_count for each in formats}) > 1:
        return ()
    channel_count = next(iter(formats)).channel_count
    full_count = sum(count for each, count in formats.items() if each.band_count == channel_count)
    is_mixed = channel_count not in (1, 3) and len(scans) / 2 <= full_count < len(scans)
    return tuple(range(1, channel_count + 1)) if is_mixed else ()


def needs_8bit_conversion(scans: Sequence[Scan]) -> bool:
    """Whether a data set of 8-bit images has some deeper grey or RGB files, which can be scaled to match."""
    band_counts = [scan.image.format.band_count for scan in scans if not scan.image.format.is_8bit_rgb]
    return 0 < len(band_counts) <= len(scans) / 2 and set(band_counts) <= {1, 3}


def check_bands(scans: Sequence[Scan]) -> tuple[list[Scan], list[Problem]]:
    """Return the scans that have the most common bands, and the problem of any others."""
    has_integer_images = any(scan.image.format.dtype.kind != "f" for scan in scans)
    kinds = [
        _describe_bands(image.format)
        + " of floats from 0 to 1" * (has_integer_images and _has_unit_range(image))
        for image in (scan.image for scan in scans)
    ]
    if len(set(kinds)) < 2 or needs_8bit_conversion(scans):
        return list(scans), []
    [(expected, _)] = Counter(kinds).most_common(1)
    pairs = list(zip(scans, kinds, strict=True))
    return [scan for scan, kind in pairs if kind == expected], report_bad_files(
        f"Images whose bands differ from the {expected} of the others",
        "Export all images with the same bands and bit depth",
        dict.fromkeys(f"{scan.sample.image} has {kind}" for scan, kind in pairs if kind != expected),
    )


def check_val_bands(train: Raster, val: Raster) -> list[Problem]:
    """Compare the bands of an image of ``val_dataset`` with those of a training image."""
    expected, actual = map(_describe_bands, (train, val))
    return [Problem(f"val_dataset has {actual}, but the training images have {expected}.")] * (
        actual != expected
    )


def infer_masks_as_stored(scans: Sequence[Scan], exif_masks: str) -> tuple[bool, list[Problem]]:
    """Decide whether the masks that fit a rotated photo both ways match its stored pixels."""
    rotated = [scan for scan in scans if scan.image.orientation != 1]
    ambiguous = [scan for scan in rotated if len(_find_orientations(scan)) == 2]
    if exif_masks != "auto" or not ambiguous:
        return exif_masks == "stored", []
    evidence = {
        orientations != [1]
        for scan in rotated
        if scan.image.orientation > 4 and len(orientations := _find_orientations(scan)) == 1
    }
    paths = [scan.sample.image for scan in ambiguous]
    shown, stored = (format_option("exif_masks", value) for value in ("shown", "stored"))
    if not evidence:
        votes = map(_vote_as_stored, ambiguous[:: len(ambiguous) // _EDGE_SAMPLE_COUNT + 1])
        evidence = {vote for vote in votes if vote is not None}
    if len(evidence) == 1:
        return evidence.pop(), []
    if evidence:
        cause = "Masks fit these rotated photos both as shown and as stored, and the data set has both kinds"
        return False, report_error(cause, f"Compare them, then pass {shown} or {stored}", paths)
    return False, report_note(f"Masks are read as matching these rotated photos as shown ({shown})", paths)


def check_classes(pixels: dict[str, list[int]], classes: Sequence[str], is_training: bool) -> list[Problem]:
    """Report the classes that each split lacks, given its pixel count for each class."""
    problems = []
    for split, counts in pixels.items():
        present = [name for name, count in zip(classes, counts, strict=False) if count]
        if not present:
            summary = f"Every pixel of {split} is ignored, so it has no labels."
            problems.append(Problem(summary, fatal=split != "test"))
        elif is_training and split == "train" and len(present) == 1:
            summary = f"The masks of train hold one class only, {present[0]!r}. Training needs at least two."
            problems.append(Problem(summary))
        else:
            missing = (name for name, count in zip(classes, counts, strict=False) if not count)
            problems += report_note(f"Classes missing from {split}", missing)
    return problems


def _find_orientations(scan: Scan) -> list[int]:
    return find_mask_orientations(scan.image, scan.histogram.size, scan.histogram.has_orientation)


def _describe_bands(image: PixelFormat | Raster) -> str:
    if image.is_8bit_rgb:
        return "8-bit RGB or grey"
    bands = "1 band" if image.band_count == 1 else f"{image.band_count} bands"
    return f"{bands} of 8 bits" if image.dtype == np.uint8 else bands


def _has_unit_range(image: ImageSummary) -> bool:
    return image.format.dtype.kind == "f" and 0 < image.peak < 2


def _vote_as_stored(scan: Scan) -> bool | None:
    """Return whether the mask's boundaries follow the photo's edges as stored, or None if that is unclear."""
    source, mask = load_sample(scan.sample)
    size, kernel = (
        tuple(min(length, _EDGE_SIDE) for length in scan.image.size[::-1]),
        np.ones((3, 3), np.uint8),
    )
    image = np.nan_to_num(read_image(source, frame=scan.sample.frame))
    gradient = cv2.morphologyEx(
        cv2.resize(image, size, interpolation=cv2.INTER_AREA), cv2.MORPH_GRADIENT, kernel
    )
    values, strengths = mask.read().values, []
    for orientation in (1, scan.image.orientation):
        upright = apply_exif_orientation(values, orientation).astype(np.float32)
        resized = cv2.resize(upright, size, interpolation=cv2.INTER_NEAREST_EXACT)
        boundary = cv2.morphologyEx(resized, cv2.MORPH_GRADIENT, kernel) > 0
        strengths.append(float(gradient[boundary].mean()) if boundary.any() else 0)
    return strengths[1] > strengths[0] if max(strengths) > _MIN_EDGE_RATIO * min(strengths) else None
