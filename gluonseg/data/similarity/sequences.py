"""Recognising the frames of a sequence, which resemble each other without being copies."""

import os
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from gluonseg.data.layout import Sample
from gluonseg.data.naming import group_by
from gluonseg.data.similarity.search import Matches, compute_distances, label_components

_MIN_FRAME_COUNT = 3
_STATIC_STEP = 0.1
"""Consecutive images that are closer than this are frames, even if distant ones are as close."""


def get_roboflow_source(path: Path) -> str | None:
    """Return the name that Roboflow's augmented copies of one photo share, or None for other files."""
    match = re.fullmatch(r"(.+)\.rf\.[0-9a-zA-Z]+", path.stem)
    return match[1] if match else None


def get_sequence_position(sample: Sample) -> tuple[str, str, int]:
    """Return the directory, the name without its last number, and that number or the frame index."""
    directory = os.path.dirname(sample.image)
    if sample.frame is not None:
        return directory, os.fspath(sample.image), sample.frame
    name = get_roboflow_source(sample.image) or sample.image.stem
    match = re.fullmatch(r"(.*?)([0-9]+)([^0-9]*)", name, re.DOTALL)
    return (directory, f"{match[1]}/{match[3]}", int(match[2])) if match else (directory, name, 0)


def link_frames(samples: Sequence[Sample], fingerprints: np.ndarray) -> Matches:
    """Link the consecutive frames of videos, stacks, and numbered files that were extracted from one."""
    positions = list(map(get_sequence_position, samples))
    indices = sorted(np.flatnonzero(fingerprints["digest"]).tolist(), key=lambda index: positions[index][2])
    links = [link_series(np.zeros(0, int), fingerprints)]
    for series in group_by(indices, lambda index: positions[index][1]).values():
        # A numbering that never repeats may continue from one split's directory to the next.
        is_unique = all(positions[first][2] != positions[second][2] for first, second in pairwise(series))
        for part in [series] if is_unique else group_by(series, lambda index: positions[index][0]).values():
            one_per_number = [group[0] for group in group_by(part, positions.__getitem__).values()]
            if len(one_per_number) >= _MIN_FRAME_COUNT:
                is_one_file = samples[part[0]].frame is not None
                links.append(link_series(np.array(one_per_number), fingerprints, is_one_file))
    return Matches.concatenate(links)


def link_series(series: np.ndarray, fingerprints: np.ndarray, link_all: bool = False) -> Matches:
    """Link consecutive images of ``series``, if most are closer than distant ones or ``link_all`` is set."""
    first, second = series[:-1], series[1:]
    steps = compute_distances(fingerprints, first, second, any_orientation=False)
    threshold = _STATIC_STEP
    if len(series) >= 6:
        distant = compute_distances(fingerprints, series, np.roll(series, len(series) // 2), False)
        threshold = max(threshold, 0.7 * float(np.median(distant)))
    is_close = steps < threshold
    is_sequence = len(series) >= _MIN_FRAME_COUNT and is_close.mean() > 0.7
    return Matches(first, second, steps).select((is_close & is_sequence) | link_all)


def exclude_neighboring_frames(matches: Matches, fingerprints: np.ndarray, frames: Matches) -> Matches:
    """Drop the matches within one sequence, and those no closer than the consecutive ``frames`` of one.

    Matches with identical pixels are kept.
    """
    sequence_ids = np.array(label_components(len(fingerprints), [np.stack(frames[:2])]))
    min_steps = np.full(len(fingerprints), np.inf)
    np.minimum.at(min_steps, sequence_ids[frames.queries], frames.distances)
    first, second, distances = matches
    min_step = np.minimum(min_steps[sequence_ids[first]], min_steps[sequence_ids[second]])
    is_unflipped = compute_distances(fingerprints, first, second, any_orientation=False) <= distances + 1e-3
    is_same_size = (fingerprints["size"][first] == fingerprints["size"][second]).all(axis=1)
    are_frames = (sequence_ids[first] == sequence_ids[second]) | (
        (min_step <= 2 * distances + 1e-3) & is_unflipped & is_same_size
    )
    return matches.select(~are_frames | (fingerprints["digest"][first] == fingerprints["digest"][second]))
