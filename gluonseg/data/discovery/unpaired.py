"""The images and masks that pair with nothing: which of them matter, and what to tell the user."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path

from gluonseg.data.discovery.composite_masks import BackgroundMask
from gluonseg.data.discovery.content import sample_evenly
from gluonseg.data.discovery.directory_names import find_derived_words
from gluonseg.data.discovery.frames import count_frames
from gluonseg.data.discovery.linking import Directory
from gluonseg.data.discovery.selectors import suggest_value
from gluonseg.data.layout import Sample
from gluonseg.data.naming import group_by, tokenize_name
from gluonseg.data.problems import Problem, report_bad_files, report_error, report_note
from gluonseg.data.readers.paths import is_unsupported_image, is_video
from gluonseg.options import format_option

_NEGATIVE_WORD = re.compile("good|ok|normal|negatives?|healthy|free|backgrounds?|empty")
_UNLABELED_WORD = re.compile("un(label+ed|annotated|supervised)")
_MAX_LISTED_DIRECTORIES = 12


def partition_unpaired(
    directories: Sequence[Directory], paired: set[Path]
) -> tuple[list[tuple[Path, Directory]], list[str]]:
    """Return the files that lack their partner, and descriptions of those that are no part of the data set.

    A file lacks its partner if it is of the same kind as paired files, in a directory like theirs.
    """
    paired_directories = {directory for directory in directories if not paired.isdisjoint(directory.files)}
    positions = set(map(_get_position, paired_directories))
    paired_kinds = {
        _get_kind(path, directory)
        for directory in sample_evenly(list(paired_directories), 64)
        for path in sample_evenly([path for path in directory.files if path in paired], 16)
    }
    lacking, unrelated = [], []
    for directory in directories:
        if not (paths := [path for path in directory.files if path not in paired]):
            continue
        words = [word for part in directory.parts for word in tokenize_name(part)]
        is_peer = _get_position(directory) in positions or any(map(_NEGATIVE_WORD.fullmatch, words))
        is_relevant = directory in paired_directories or (
            is_peer and not any(map(_UNLABELED_WORD.fullmatch, words))
        )
        groups = group_by(paths, lambda path, each=directory: _get_kind(path, each) in {(), *paired_kinds})  # type: ignore[misc]
        lacking += [(path, directory) for path in groups.get(True, []) if is_relevant]
        if others := groups.get(False) if is_relevant else paths:
            unrelated.append(f"{others[0]}" + f" and {len(others) - 1} more" * (len(others) > 1))
    return lacking, unrelated


def _get_position(directory: Directory) -> Hashable:
    return directory.info.role, directory.info.split is None, len(directory.parts)


def _get_kind(path: Path, directory: Directory) -> tuple[str, ...]:
    """Return what sets ``path`` apart from plain images and masks, such as being a video or an overlay."""
    if is_video(path) or is_unsupported_image(path):
        return (path.suffix.lower(),)
    return tuple(sorted(find_derived_words([*directory.parts, *re.findall(r"[^\W\d_]{3,}", path.stem)])))


def resolve_missing_masks(
    samples: list[Sample],
    orphan_masks: Sequence[Path],
    predicted_images: set[Path],
    is_background: bool,
    is_exhaustive: bool,
) -> tuple[list[Sample], list[Problem]]:
    """Keep or report the samples that have a ``BackgroundMask``.

    ``is_exhaustive`` means that split lists name all the images to use, so other masks are of no concern.
    """
    labeled_splits = {sample.split for sample in samples if not isinstance(sample.mask, BackgroundMask)}
    withheld_splits = {"val", "test"} - labeled_splits  # As in a competition.
    kept, missing, withheld, predicted = [], [], [], []
    for sample in samples:
        if not isinstance(sample.mask, BackgroundMask):
            kept.append(sample)
        elif sample.split in withheld_splits:
            withheld.append(sample)
        elif sample.image in predicted_images:
            predicted.append(sample)
        else:
            missing.append(sample)
    directories = dict.fromkeys(sample.image.parent for sample in withheld)
    problems = report_note("Directories of a split that has no masks are not used", directories)
    problems += report_bad_files(
        "Images whose only mask is an unedited prediction",
        f"Correct the masks, accept them by selecting them with {format_option('masks')}",
        (sample.image for sample in predicted),
    )
    images = [sample.image for sample in missing]
    if missing and is_background:
        cause = "Masks with no image. They may be misnamed masks of images that would become background"
        problems += report_error(cause, "Rename or remove them", orphan_masks)
        problems += report_note("Images with no mask are background", images)
        frame_counts = count_frames(images)
        for sample in missing:
            frames = range(frame_counts[sample.image]) if sample.image in frame_counts else [None]
            kept += [sample._replace(frame=frame) for frame in frames]
        if "train" not in labeled_splits and None not in labeled_splits and "test" in labeled_splits:
            # Sets for anomaly detection keep every defect in `test`, which leaves nothing to learn from.
            kept = [sample._replace(split=None) for sample in kept]
            problems.append(
                Problem("No train image has a mask, so the splits are pooled and drawn again.", fatal=False)
            )
        return kept, problems
    hint = "Add their masks"
    if not orphan_masks:
        hint += f", pass {format_option('missing_masks', 'background')} if they show no object"
    problems += report_bad_files("Images with no mask", hint, _interleave_directories(images))
    problems += report_bad_files(
        "Masks with no image", "Add their images", [] if is_exhaustive else orphan_masks
    )
    return kept, problems


def _interleave_directories(paths: Sequence[Path]) -> list[Path]:
    """Put one path of each directory first, because a message shows only the first few."""
    groups = group_by(paths, lambda path: path.parent).values()
    return [group[0] for group in groups] + [path for group in groups for path in group[1:]]


def report_ambiguous_masks(root: Path, ambiguous: Mapping[Path, list[Path]]) -> list[Problem]:
    """Report the masks that match several images."""
    kinds = group_by(ambiguous.items(), lambda item: len({path.with_suffix("") for path in item[1]}) == 1)
    duplicates = (", ".join(map(str, [*images, mask])) for mask, images in kinds.get(True, []))
    problems = report_bad_files("Images that differ only in extension", "Keep one of each", duplicates)
    if rivals := kinds.get(False):
        mask, images = rivals[0]
        values = {
            image: suggest_value(root, [image], [*set(images) - {image}, mask]) for image in images[:16]
        }
        choices = [f"{format_option('images', value)}  (such as {image})" for image, value in values.items()]
        hint = "Choose one. If they are bands or channels, save them as one TIFF file"
        problems += report_error(f"Several images match the same masks, such as {mask}", hint, choices)
    return problems


def describe_contents(root: Path, files: Sequence[Path], masks: Iterable[Path]) -> Problem:
    """Return the error for a directory with no pair, which lists what it holds."""
    mask_directories = {path.parent for path in masks}
    directories = sorted(group_by(files, lambda path: path.parent).items(), key=lambda item: -len(item[1]))
    lines = []
    for directory, paths in sorted(directories[:_MAX_LISTED_DIRECTORIES]):
        counts = Counter(path.suffix.lower() or "other" for path in paths).most_common(4)
        name = directory.relative_to(root) if directory.is_relative_to(root) else directory
        lines.append(
            f"{name}/: {', '.join(f'{count} {suffix}' for suffix, count in counts)}, such as {paths[0].name}"
            + " (masks whose names match no image)" * (directory in mask_directories)
        )
    if omitted_count := len(directories) - len(lines):
        lines.append(f"and {omitted_count} more directories")
    summary = f"No image and mask pairs were found in {root}. "
    if not files:
        return Problem(summary + "It has no files.")
    if any(path.suffix.lower() in (".zip", ".tar", ".tgz", ".gz", ".7z", ".rar") for path in files[:100]):
        summary += "Extract its archives, if they hold the data. "
    options = f"{format_option('images')} and {format_option('masks')}"
    return Problem(
        f"{summary}A mask must have its image's name, with any affix; {options} select the files. It has:",
        lines,
    )
