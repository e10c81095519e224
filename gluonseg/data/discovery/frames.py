"""Pairing the frames of stacks and videos with mask stacks or with numbered mask files."""

import heapq
from collections.abc import Iterable, Sequence
from pathlib import Path

from gluonseg.data.discovery.content import get_file_size
from gluonseg.data.discovery.linking import Link
from gluonseg.data.naming import group_by
from gluonseg.data.problems import Problem, report_bad_files, report_error
from gluonseg.data.readers.images import read_header
from gluonseg.data.readers.paths import is_video
from gluonseg.errors import UserError
from gluonseg.options import format_option

_STACK_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8", ".lsm", ".gif", ".apng")
_PROBED_FILE_COUNT = 64


def count_frames(images: Iterable[Path]) -> dict[Path, int]:
    """Return the frame count of each stack and video among ``images``.

    Opening every TIFF of a large data set is slow, so all are opened only if one of the largest is a stack.
    """
    paths = list(filter(_may_be_stack, images))
    if len(paths) > _PROBED_FILE_COUNT:
        largest = heapq.nlargest(_PROBED_FILE_COUNT, paths, key=get_file_size)
        if all(_read_frame_count(path) == 1 for path in largest):
            paths = list(filter(is_video, paths))
    return {path: count for path in paths if (count := _read_frame_count(path)) > 1}


def expand_frames(links: list[Link], first_frame: int | None) -> tuple[list[Link], list[Problem]]:
    """Return ``links`` with one link for each labelled frame of a stack or video."""
    if not (frame_counts := count_frames({link.image for link in links})):
        return links, []
    expanded, numbered, mismatches = [], [], []
    for link in links:
        frame_count = frame_counts.get(link.image, 1)
        mask_frame_count = _read_frame_count(link.mask) if frame_count > 1 and _may_be_stack(link.mask) else 1
        if frame_count == mask_frame_count > 1:
            expanded += [link._replace(frame=frame, mask_frame=frame) for frame in range(frame_count)]
        elif mask_frame_count > 1:
            mismatches.append(
                f"{link.image} has {frame_count} frames, and {link.mask} has {mask_frame_count}"
            )
        elif frame_count > 1 and link.index.isdecimal():
            numbered.append(link)
        else:
            expanded.append(link)  # With one mask, the pages may be bands. Reading the image decides that.
    frame_links, problems = _number_frames(numbered, frame_counts, first_frame)
    cause = "Stacks or videos whose masks have another frame count"
    return expanded + frame_links, problems + report_bad_files(cause, "Export them again", mismatches)


def _number_frames(
    links: Sequence[Link], frame_counts: dict[Path, int], first_frame: int | None
) -> tuple[list[Link], list[Problem]]:
    """Assign each mask the frame that the number in its name gives."""
    sequences = group_by(links, lambda link: link.image)
    offsets = {
        image: _infer_first_frame({int(link.index) for link in members}, frame_counts[image])
        for image, members in sequences.items()
    }
    known_offsets = set(offsets.values()) - {None}
    common_offset = known_offsets.pop() if known_offsets in ({0}, {1}) else None
    frame_links, unknown, out_of_range = [], [], []
    for image, members in sequences.items():
        offset = next(
            (each for each in (first_frame, offsets[image], common_offset) if each is not None), None
        )
        if offset is None:
            unknown.append(f"{image}, with {members[0].mask}")
            continue
        for link in members:
            if 0 <= (frame := int(link.index) - offset) < frame_counts[image]:
                frame_links.append(link._replace(index="", frame=frame))
            else:
                out_of_range.append(f"{link.mask}, for the {frame_counts[image]} frames of {image}")
    choices = f"{format_option('first_frame', 0)} or {format_option('first_frame', 1)}"
    return frame_links, [
        *report_error("Sequences whose masks may count frames from 0 or from 1", f"Pass {choices}", unknown),
        *report_error("Masks whose frame number is out of range", "Rename or remove them", out_of_range),
    ]


def _infer_first_frame(numbers: set[int], frame_count: int) -> int | None:
    if min(numbers) == 0 or max(numbers) - min(numbers) + 1 == frame_count:
        return min(numbers)
    return 1 if max(numbers) == frame_count else None


def _may_be_stack(path: Path) -> bool:
    return path.suffix.lower() in _STACK_SUFFIXES or is_video(path)


def _read_frame_count(path: Path) -> int:
    try:
        return read_header(path).frame_count
    except UserError:
        return 1  # The scan of the data set reports the file.
