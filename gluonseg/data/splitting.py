"""Keeping training images apart from scored ones: the search for leaks, and the held-out split."""

import os
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import replace

import numpy as np
import xxhash

from gluonseg.data.dataset import Dataset, Split
from gluonseg.data.labels.mask_statistics import count_class_pixels
from gluonseg.data.layout import Sample
from gluonseg.data.naming import group_by, normalize_name
from gluonseg.data.options import DataOptions
from gluonseg.data.problems import apply_skip_bad, report_bad_files, report_note
from gluonseg.data.scanning import map_samples, read_thumbnail
from gluonseg.data.similarity.copies import confirm_copy, select_copies
from gluonseg.data.similarity.search import estimate_typical_distance, find_neighbors, label_components
from gluonseg.data.similarity.sequences import (
    exclude_neighboring_frames,
    get_roboflow_source,
    get_sequence_position,
    link_frames,
)

_NEAR_DISTANCE_RANGE = (0.1, 0.3)
"""Images are near copies below 0.4 of the typical distance in their data set, clipped to this range."""


def check_leaks(dataset: Dataset, options: DataOptions, is_fatal: bool) -> Dataset:
    """Report the training images that have a copy in val or test. If that ``is_fatal``, remove them."""
    if (train := dataset.splits.get("train")) is None:
        return dataset
    duplicates, relatives = {}, []
    for name, scored in dataset.splits.items():
        if name == "train" or not (train.scans or scored.scans):
            continue
        for index, copy in find_leaks(train, scored).items():
            duplicates[index] = (
                f"{train.describe_sample(index)} (train) is {scored.describe_sample(copy)} ({name})"
            )
        paths = {source: path for path in scored.paths if (source := get_roboflow_source(path))}
        relatives += [
            f"{path} and {paths[source]}"
            for index, path in enumerate(train.paths)
            if index not in duplicates and (source := get_roboflow_source(path)) in paths
        ]
    cause = "Duplicate images in train and a scored split"
    problems = report_note(
        "Roboflow's names suggest copies of one photo in train and a scored split", relatives
    )
    if is_fatal and duplicates:
        train = train.exclude(duplicates)
        problems += report_bad_files(cause, "Remove them from train", duplicates.values())
    else:
        problems += report_note(cause, duplicates.values())
    problems = apply_skip_bad(problems, options.skip_bad, len(train))
    return replace(dataset, splits={**dataset.splits, "train": train}, problems=dataset.problems + problems)


def hold_out(dataset: Dataset, options: DataOptions) -> Dataset:
    """Hold a val split out of train, unless there is one."""
    pairs = dataset.splits.get("train")
    if not pairs or "val" in dataset.splits or not options.val_fraction:
        return dataset
    indices = select_held_out(pairs, options)
    train = pairs.exclude(indices)
    if np.count_nonzero(train.pixel_counts[:-1]) < 2 <= np.count_nonzero(pairs.pixel_counts[:-1]):
        # With few labelled objects, val can take all of them. Keep an image of each class for training.
        counts = np.array([count_class_pixels([scan.histogram], pairs.label_map) for scan in pairs.scans])
        indices = select_held_out(pairs, options, required=set(counts.argmax(axis=0)[:-1].tolist()))
        train = pairs.exclude(indices)
    if not indices:
        return dataset
    splits = {**dataset.splits, "train": train.shorten_names(), "val": pairs.subset(indices).shorten_names()}
    return replace(dataset, splits=splits, held_out=True)


def undo_hold_out(dataset: Dataset) -> Dataset:
    """Return a held-out val split to train."""
    if not dataset.held_out:
        return dataset
    splits = {name: split for name, split in dataset.splits.items() if name != "val"}
    return replace(dataset, splits={**splits, "train": dataset.split("trainval")}, held_out=False)


def find_leaks(train: Split, scored: Split) -> dict[int, int]:
    """Map the index of each image in ``train`` that has a copy in ``scored`` to the index of that copy."""
    samples = train.samples + scored.samples
    fingerprints = np.concatenate([train.fingerprint_array, scored.fingerprint_array])
    indices = np.arange(len(samples))
    matches = find_neighbors(fingerprints, indices[: len(train)], indices[len(train) :])
    typical_distance = estimate_typical_distance(fingerprints, indices)
    # The tolerance is wide because the pixels of each candidate are compared afterwards.
    candidates = select_copies(fingerprints, matches, typical_distance, tolerance_factor=2)
    if not len(candidates.queries):
        return {}
    candidates = exclude_neighboring_frames(candidates, fingerprints, link_frames(samples, fingerprints))
    rows = sorted(zip(*(column.tolist() for column in candidates), strict=True), key=lambda row: -row[2])
    nearest = sorted({query: reference for query, reference, _ in rows}.items())

    def is_copy(pair: tuple[int, int]) -> bool:
        first_digest, second_digest = fingerprints["digest"][list(pair)]
        return first_digest == second_digest or confirm_copy(
            lambda side: [read_thumbnail(samples[index], train.bands, side) for index in pair],
            fingerprints["size"][list(pair)],
        )

    leaks, _ = map_samples(lambda pair: pair if is_copy(pair) else None, nearest, "Comparing copies")
    return {query: reference - len(train) for query, reference in filter(None, leaks)}


def select_held_out(split: Split, options: DataOptions, required: Collection[int] = ()) -> list[int]:
    """Return the sorted indices to hold out of ``split``. The ``required`` indices stay in training."""
    samples, fingerprints, fraction = split.samples, split.fingerprint_array, options.val_fraction
    names = [
        normalize_name(get_roboflow_source(sample.image) or name)
        for sample, name in zip(samples, split.shorten_names().names, strict=True)
    ]
    copy_links, near_links = _link_related_samples(samples, names, fingerprints, options.group_similar)
    copy_ids = label_components(len(samples), copy_links)
    group_ids = label_components(len(samples), copy_links + near_links)
    groups = group_by(range(len(samples)), group_ids.__getitem__)

    held_out: list[int] = []
    whole_groups = []
    for group in groups.values():
        # One sequence may be most of the data. Its end is then held out, which interleaves nothing.
        is_dominant = len(group) > max(0.4 * len(samples), min(len(samples) / 2, 10))
        if is_dominant and len({copy_ids[index] for index in group}) > 1:
            group.sort(key=lambda index: get_sequence_position(samples[index]))
            copies = list(group_by(group, copy_ids.__getitem__).values())
            held_out += _take_groups(copies[::-1], max(round(fraction * len(group)), 1), required)
        else:
            whole_groups.append(group)

    count = max(round(fraction * sum(map(len, whole_groups))), not held_out)

    def rank_group(group: list[int]) -> tuple[int, int]:
        # A hash of the name moves few images across when images are added.
        name = min(names[index] for index in group)
        is_oversized = options.group_similar and len(group) > 2 * count
        return is_oversized, xxhash.xxh3_64_intdigest(os.fsencode(f"{options.split_seed} {name}"))

    flat = np.flatnonzero(fingerprints["digest"] == 0).tolist()
    if options.group_similar and 2 <= len(flat) <= len(samples) - 2:
        # Flat tiles are alike and measure nothing, so they all stay in training.
        required = {*required, *(index for index in flat if samples[index].frame is None)}
    return sorted(held_out + _take_groups(sorted(whole_groups, key=rank_group), count, required))


def _take_groups(groups: list[list[int]], count: int, required: Collection[int]) -> list[int]:
    """Concatenate ``groups`` until there are ``count`` indices. At least one group is left."""
    indices: list[int] = []
    available = [group for group in groups if not any(index in required for index in group)]
    for group in available[: len(groups) - 1]:
        if len(indices) < count:
            indices += group
    return indices


def _link_related_samples(
    samples: Sequence[Sample], names: Sequence[str], fingerprints: np.ndarray, group_similar: bool
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return the links between copies, and those between near copies or frames, as 2 x N index arrays."""
    digests = [digest or None for digest in fingerprints["digest"].tolist()]
    copy_links = [_link_equal_keys(names), _link_equal_keys(digests)]
    near_links = [_link_equal_keys(None if sample.frame is None else sample.image for sample in samples)]
    if group_similar:
        indices = np.arange(len(samples))
        matches = find_neighbors(fingerprints, indices, indices)
        typical_distance = estimate_typical_distance(fingerprints, indices)
        frames = link_frames(samples, fingerprints)
        copies = select_copies(fingerprints, matches, typical_distance)
        candidates = select_copies(fingerprints, matches, typical_distance, tolerance_factor=2)
        near_copies = matches.select(
            matches.distances < np.clip(0.4 * typical_distance, *_NEAR_DISTANCE_RANGE)
        )
        copy_links.append(np.stack(exclude_neighboring_frames(copies, fingerprints, frames)[:2]))
        near_links += [np.stack(pairs[:2]) for pairs in (candidates, near_copies, frames)]
    return copy_links, near_links


def _link_equal_keys(keys: Iterable[Hashable]) -> np.ndarray:
    """Link each index to the first one that has the same key. A key of None links nothing."""
    first_indices: dict[Hashable, int] = {}
    links = [
        (index, first_indices.setdefault(key, index)) for index, key in enumerate(keys) if key is not None
    ]
    return np.array(links, int).reshape(-1, 2).T
