import json

import numpy as np
import pytest

from gluonseg import UserError
from gluonseg.data import DataOptions, merge_fingerprints, open_dataset
from gluonseg.data.similarity.search import compute_distances, find_neighbors
from tests.data.photos import COPY_EDITS, add_masks, create_fixed_camera_frames, create_photo
from tests.data.saving import write_pairs

PHOTOS = [create_photo(seed) for seed in range(8)]


def open_images(images):
    return open_dataset(add_masks(images), DataOptions(val_fraction=0)).split("train")


@pytest.mark.parametrize("edit", COPY_EDITS)
def test_a_record_excludes_copies_under_any_name_and_nothing_else(tmp_path, edit):
    record = json.loads(json.dumps(open_images(PHOTOS[:5]).get_fingerprints()))
    write_pairs(tmp_path, add_masks(map(COPY_EDITS[edit], PHOTOS[::-1])))
    split = open_dataset(tmp_path, DataOptions(val_fraction=0)).split("train")
    assert split.exclude_fingerprints(record).names == ["0", "1", "2"]


def test_a_record_keeps_other_frames_of_a_fixed_camera_and_flat_tiles():
    frames, flat = create_fixed_camera_frames(12), np.zeros_like(PHOTOS[0])
    record = open_images([*frames[::2], flat]).get_fingerprints()
    remaining = open_images([*frames, flat]).exclude_fingerprints(record)
    assert remaining.names == [f"dataset[{index}]" for index in (1, 3, 5, 7, 9, 11, 12)]


def test_a_record_matches_deep_images_with_nodata():
    images = [np.dstack([photo, photo[..., :2]]).astype(np.float32) / 1000 for photo in PHOTOS]
    for image in images:
        image[:9] = np.nan
    record = open_images(images[:6]).get_fingerprints()
    assert len(open_images([image[:, ::-1] for image in images]).exclude_fingerprints(record)) == 2


def test_merged_records_hold_each_image_once():
    first, second, both = (open_images(part).get_fingerprints() for part in (PHOTOS[:4], PHOTOS[2:], PHOTOS))
    assert merge_fingerprints(first, None, second) == both


@pytest.mark.parametrize(
    "record", [{}, [], {"version": 2, "data": ""}, {"version": 1, "data": "AAAA"}, {"version": 1, "data": 3}]
)
def test_an_invalid_record_is_a_user_error(record):
    with pytest.raises(UserError, match="Invalid record"):
        open_images(PHOTOS[:2]).exclude_fingerprints(record)


def test_the_tree_search_finds_the_nearest_image_that_a_full_search_does():
    photos = [create_photo(seed, (48, 48)) for seed in range(300)]
    copies = [COPY_EDITS["upside down"](np.rot90(photo)) for photo in photos[::10]]
    fingerprints = open_images(photos + copies).fingerprint_array
    queries, references = np.arange(300, 330), np.arange(300)
    matches = find_neighbors(fingerprints, queries, references)
    assert len(matches.queries) < 15 * len(queries)
    for query in queries:
        distances = compute_distances(fingerprints, np.full(300, query), references)
        own = matches.select(matches.queries == query)
        assert own.references[own.distances.argmin()] == distances.argmin() == (query - 300) * 10
