import numpy as np
import pytest
import tifffile
from PIL import Image

from gluonseg import UserError
from gluonseg.data import DataOptions, inspect_dataset, open_dataset
from tests.data.photos import add_masks, create_photo
from tests.data.saving import (
    create_exif,
    make_pairs,
    save_image,
    serialize_dataset,
    serialize_pairs,
    write_pairs,
)

PAIRS = make_pairs(6)
INVERSE_TRANSPOSES = {
    6: Image.Transpose.ROTATE_90,
    3: Image.Transpose.ROTATE_180,
    2: Image.Transpose.FLIP_LEFT_RIGHT,
}


def write_rotated_pair(root, name, pair, orientation, mask_form):
    transpose, tags = INVERSE_TRANSPOSES[orientation], {"exif": create_exif(orientation)}
    image, mask = map(Image.fromarray, pair)
    save_image(root / f"images/{name}.png", image.transpose(transpose), **tags)
    mask = mask if mask_form == "shown" else mask.transpose(transpose)
    save_image(root / f"masks/{name}.png", mask, **(tags if "EXIF" in mask_form else {}))


def test_all_bad_files_are_reported_together_and_skip_bad_leaves_them_out(tmp_path):
    write_pairs(tmp_path, PAIRS)
    save_image(tmp_path / "masks/0.png", PAIRS[0][1][:20])
    (tmp_path / "images/1.png").write_bytes(b"")
    (tmp_path / "masks/2.png").write_bytes(b"not an image")
    with pytest.raises(UserError) as error:
        open_dataset(tmp_path)
    for text in ("masks/0.png is 32x20", "images/1.png cannot", "masks/2.png cannot", "skip_bad=True"):
        assert text in str(error.value)
    assert serialize_dataset(open_dataset(tmp_path, DataOptions(skip_bad=True))) == serialize_pairs(PAIRS[3:])


def test_skip_bad_is_not_offered_if_no_pair_would_remain():
    with pytest.raises(UserError, match="size differs") as error:
        open_dataset([(image, mask[:20]) for image, mask in PAIRS])
    assert "skip_bad" not in str(error.value)


@pytest.mark.parametrize("mask_form", ["shown", "stored", "stored with EXIF"])
def test_mask_sizes_decide_the_orientation_of_ambiguous_masks(tmp_path, mask_form):
    for pair, orientation in zip(PAIRS, INVERSE_TRANSPOSES, strict=False):
        write_rotated_pair(tmp_path, orientation, pair, orientation, mask_form)
    assert serialize_dataset(open_dataset(tmp_path)) == serialize_pairs(PAIRS[:3])


@pytest.mark.parametrize("mask_forms", [["shown"] * 2, ["stored"] * 2, ["shown", "stored"]])
def test_image_edges_decide_the_orientation_if_sizes_cannot(tmp_path, mask_forms):
    pairs = []
    for index, mask_form in enumerate(mask_forms):
        mask = np.zeros((96, 128), np.uint8)
        mask[10:40, 10 + 9 * index : 50] = 1
        pairs.append((create_photo(index) // 2 + 100 * mask[..., None], mask))
        write_rotated_pair(tmp_path, index, pairs[-1], 3, mask_form)
    dataset = inspect_dataset(tmp_path)
    if len(set(mask_forms)) == 1:
        assert dataset.problems == [] and serialize_dataset(dataset) == serialize_pairs(pairs)
    else:
        assert not dataset.is_usable and "exif_masks" in dataset.problems[0].summary


@pytest.mark.parametrize(
    ("band_count", "factor"), [(6, np.uint16(1)), (3, np.uint8(1)), (5, np.uint8(1)), (5, 1 / 255)]
)
def test_mixed_bands_or_units_are_an_error_that_names_the_minority(band_count, factor):
    images = [np.tile(image, 2)[..., :5].astype(np.uint16) for image, _ in PAIRS]
    images[2] = np.tile(PAIRS[2][0], 2)[..., :band_count] * factor
    dataset = inspect_dataset(add_masks(images))
    [problem] = dataset.problems
    assert problem.fatal and "5 bands" in problem.summary and problem.items[0].startswith("dataset[2] has")
    assert len(open_dataset(add_masks(images), DataOptions(skip_bad=True)).split("trainval")) == 5


def test_a_saturated_fourth_band_is_not_alpha_among_four_band_images(tmp_path):
    pairs = [(np.dstack([image, image[::-1, :, 0]]), mask) for image, mask in PAIRS]
    pairs[0][0][..., 3] = 255
    dataset = open_dataset(write_pairs(tmp_path, pairs, "images/{i}.tif"))
    assert serialize_dataset(dataset) == serialize_pairs(
        (image.astype(np.float32), mask) for image, mask in pairs
    )


def test_a_16_bit_file_among_8_bit_ones_reads_as_8_bit(tmp_path):
    write_pairs(tmp_path, PAIRS, "images/{i}.tif")
    tifffile.imwrite(tmp_path / "images/0.tif", PAIRS[0][0] * np.uint16(257))
    dataset = open_dataset(tmp_path)
    assert serialize_dataset(dataset) == serialize_pairs(PAIRS) and dataset.band_statistics is None


def test_training_needs_two_classes():
    with pytest.raises(UserError, match="one class only, 'road'"):
        open_dataset([(image, 0 * mask) for image, mask in PAIRS], DataOptions(classes=("road", "car")))
