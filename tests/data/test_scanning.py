import numpy as np
import pytest
import tifffile

from gluonseg import UserError
from gluonseg.data import inspect_dataset, read_image, scanning
from gluonseg.data.layout import Sample
from gluonseg.data.readers.masks import MaskFile
from tests.data.photos import add_masks, create_photo
from tests.data.saving import write_pairs


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_an_image_passes_the_check_exactly_if_it_can_be_read(tmp_path, suffix):
    write_pairs(tmp_path, add_masks([create_photo(0, (264, 280))] * 12), f"images/{{i}}.{suffix}")
    rng, unreadable = np.random.default_rng(0), set()
    for index, path in enumerate(sorted((tmp_path / "images").iterdir())):
        data = path.read_bytes()
        start = rng.integers(len(data))
        # Truncation that keeps the end marker, or a damaged segment in the middle.
        path.write_bytes(
            data[:start] + (data[-2:] if index % 2 else b"\xff\xc4\x00\x01" * 8 + data[start + 32 :])
        )
        try:
            read_image(path)
        except UserError:
            unreadable.add(path)
    usable = {path for split in inspect_dataset(tmp_path).splits.values() for path in split.paths}
    assert unreadable and usable == set((tmp_path / "images").iterdir()) - unreadable


def test_a_scene_that_is_read_in_strips_gives_the_same_thumbnail(tmp_path, monkeypatch):
    path = tmp_path / "scene.tif"
    tifffile.imwrite(path, create_photo(0).astype(np.uint16) * 9, tile=(32, 32))
    sample = Sample(path, MaskFile(path))
    expected = scanning.read_thumbnail(sample, (), 16)
    monkeypatch.setattr(scanning, "_STRIP_VALUE_COUNT", 128 * 3 * 7)
    assert scanning.read_thumbnail(sample, (), 16) == pytest.approx(expected)


def test_map_samples_keeps_the_order_and_collects_user_errors():
    def reject_sevens(number):
        if number % 7 == 0:
            raise UserError(str(number))
        return number

    results, errors = scanning.map_samples(reject_sevens, range(100), "Testing", thread_count=3)
    assert results == [number for number in range(100) if number % 7]
    assert errors == list(map(str, range(0, 100, 7)))
