import numpy as np
import pytest

from gluonseg.data import DataOptions, open_dataset
from tests.data.discovery.support import (
    PAIRS,
    create_region,
    discover,
    find_choices,
    get_errors,
    identify_pairs,
)
from tests.data.saving import save_image, write_pairs

LEFT, RIGHT = create_region(2, 10), create_region(14, 30)
UNSPLIT = dict.fromkeys(range(6))


def write_regions(root, image, regions, count=6):
    """Write ``count`` images, each with a mask for every template in ``regions``."""
    for index in range(count):
        save_image(root / image.format(i=index), PAIRS[index % 6][0] + index // 6)
        for template, region in regions.items():
            save_image(root / template.format(i=index), region)


@pytest.mark.parametrize(
    ("image", "first", "second", "expected_choices"),
    [
        ("images/{i}.png", "masks/{i}.png", "labels/{i}.png", {"masks", "labels"}),
        ("images/{i}.png", "masks/{i}.png", "masks_v2/{i}.png", {"masks", "masks_v2"}),
        ("images/{i}.png", "masks/{i}.png", "expert/{i}.png", {"masks", "expert"}),
        ("images/{i}.png", "masks/alice/{i}.png", "masks/bob/{i}.png", {"alice", "bob"}),
        (
            "images/{i}_training.png",
            "1st_manual/{i}_manual1.png",
            "mask/{i}_training_mask.png",
            {"1st_manual", "mask"},
        ),
        ("Image_0{i}L.jpg", "Image_0{i}L_1stHO.png", "Image_0{i}L_2ndHO.png", {"_1stHO", "_2ndHO"}),
        ("images/{i}.png", "gt/{i}_manual1.png", "gt/{i}_manual2.png", {"_manual1", "_manual2"}),
        ("images/{i}.png", "gt/{i}.png", "gt/{i}.tif", {"*.png", "*.tif"}),
        ("im/{i}.png", "gt/fine_{i}.png", "gt/coarse_{i}.png", {"fine_*", "coarse_*"}),
        ("images/{i}.png", "masks/{i}.png", "masks/corrected/{i}.png", None),
        ("{i}.png", "{i}_mask.png", "{i}_mask_2.png", None),
        ("case{i}/ct.png", "case{i}/rater1.png", "case{i}/rater2.png", None),
    ],
)
def test_rivals_are_listed_with_the_value_that_selects_each(tmp_path, image, first, second, expected_choices):
    other_pairs = [(pixels, np.roll(ids, 1, 0)) for pixels, ids in PAIRS]
    write_pairs(tmp_path, PAIRS, image, first)
    write_pairs(tmp_path, other_pairs, image, second)
    layout = discover(tmp_path)
    choices = find_choices(layout, "masks")
    assert not layout.samples and len(choices) == 2 and set(choices) == (expected_choices or set(choices))
    selected = set()
    for choice in choices:
        layout = discover(tmp_path, masks=choice)
        is_first = layout.samples[0].mask.path == tmp_path / first.format(i=0)
        assert identify_pairs(layout, PAIRS if is_first else other_pairs) == UNSPLIT
        selected.add(is_first)
    assert selected == {True, False}


def test_one_value_selects_a_rival_in_every_split(tmp_path):
    for split, pairs in (("train", PAIRS[:3]), ("val", PAIRS[3:])):
        write_pairs(tmp_path, pairs, "{s}/{i}.png", "{s}_outlines/{i}.png", s=split)
        write_pairs(tmp_path, pairs, "{s}/{i}.png", "{s}_masks/{i}.png", lambda ids: 2 - ids, s=split)
    choice = next(value for value in find_choices(discover(tmp_path), "masks") if "outlines" in value)
    assert list(identify_pairs(discover(tmp_path, masks=choice)).values()) == ["train"] * 3 + ["val"] * 3


@pytest.mark.parametrize(
    ("mask", "variant"),
    [
        ("labels/{i}.png", "instances/{i}.png"),
        ("labels/masks/{i}.png", "labels/colormaps/{i}.png"),
        ("SegmentationClass/{i}.png", "SegmentationObject/{i}.png"),
        ("masks/{i}.png", "predictions/{i}.png"),
        ("masks/{i}.png", "edges/{i}.png"),
        ("gtFine/{i}_gtFine_labelIds.png", "gtFine/{i}_gtFine_labelTrainIds.png"),
        ("gtFine/{i}_gtFine_labelTrainIds.png", "gtFine/{i}_gtFine_color.png"),
        ("truth/{i}_segmentation.png", "images/{i}_superpixels.png"),
    ],
)
def test_variants_of_the_class_masks_are_not_rivals(tmp_path, mask, variant):
    write_pairs(tmp_path, PAIRS, mask=variant, encode=lambda ids: 2 - ids)
    write_pairs(tmp_path, PAIRS, mask=mask)
    assert identify_pairs(discover(tmp_path)) == UNSPLIT
    (tmp_path / mask.format(i=3)).unlink()
    assert "images/3.png" in get_errors(discover(tmp_path))


@pytest.mark.parametrize(
    ("image", "first", "second"),
    [
        ("benign ({i}).png", "benign ({i})_mask.png", "benign ({i})_mask_1.png"),
        ("images/{i}.png", "masks/{i}_0.png", "masks/{i}_1.png"),
        ("images/a{i}.png", "masks/a{i}.png", "masks/a{i} (2).png"),
        ("images/{i}.png", "masks/{i}_obj1.png", "masks/{i}_obj2.png"),
        ("images/a{i}.png", "masks/a{i}_1_mask.png", "masks/a{i}_2_mask.png"),
        ("images/{i}.png", "masks/{i}/0.png", "masks/{i}/1.png"),
        ("images/img_{i}.png", "masks/img_{i}/mask_0.png", "masks/img_{i}/mask_1.png"),
        ("f{i}e/images/f{i}e.png", "f{i}e/masks/07a{i}bc.png", "f{i}e/masks/e{i}d3f1.png"),
        ("case{i}/image.png", "case{i}/mask_1.png", "case{i}/mask_2.png"),
    ],
)
@pytest.mark.parametrize("options", [{}, {"skip_bad": True}])
def test_a_file_for_each_object(tmp_path, image, first, second, options):
    write_regions(tmp_path, image, {first: LEFT, second: RIGHT})
    (tmp_path / second.format(i=0)).unlink()
    pairs = open_dataset(tmp_path, DataOptions(val_fraction=0, **options)).split("train")
    expected = [LEFT > 0] + [(LEFT | RIGHT) > 0] * 5
    assert np.array_equal([labels for _, labels in pairs], expected)


@pytest.mark.parametrize("extra", ["3_mask_1.png", "3_mask (2).png", "3_mask2.png", "3_mask_b.png"])
@pytest.mark.parametrize("masks", [None, "_mask"])
def test_one_second_object_among_many_images_is_kept(tmp_path, extra, masks):
    write_regions(tmp_path, "{i}.png", {"{i}_mask.png": LEFT}, count=60)
    save_image(tmp_path / extra, RIGHT > 0)
    layout = discover(tmp_path, masks=masks)
    (sample,) = (sample for sample in layout.samples if sample.image.stem == "3")
    assert len(layout.samples) == 60 and np.array_equal(sample.mask.read().values, LEFT | RIGHT)


@pytest.mark.parametrize("extra", ["3_other.png", "3_mask_second.png"])
def test_skip_bad_leaves_out_an_image_with_an_unexplained_mask(tmp_path, extra):
    write_regions(tmp_path, "{i}.png", {"{i}_mask.png": LEFT})
    save_image(tmp_path / extra, RIGHT)
    assert extra in get_errors(discover(tmp_path))
    assert open_dataset(tmp_path, DataOptions(skip_bad=True, val_fraction=0)).split("train").names == list(
        "01245"
    )


def test_the_same_numbers_for_every_image_may_be_classes(tmp_path):
    write_regions(
        tmp_path, "images/a{i}.png", {"masks/a{i}_1.png": LEFT, "masks/a{i}_2.png": RIGHT}, count=10
    )
    assert len(find_choices(discover(tmp_path), "masks")) == 2
    assert len(discover(tmp_path, masks="masks/*").samples) == 10


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/{i}.png", "masks/{c}/{i}.png"),
        ("images/{i}.png", "{c}/{i}.png"),
        ("images/{i}.png", "{c}_masks/{i}.png"),
        ("images/{i}.png", "masks/{i}_{c}.png"),
        ("images/{i}.png", "masks/{i}/{c}.png"),
        ("images/{i}.png", "mask-anno/1{i}/0000{i}_{c}.png"),
        ("case{i}/image.png", "case{i}/{c}.png"),
        ("Original Images/a. Training Set/R_{i}.png", "Groundtruths/a. Training Set/1. {c}/R_{i}_{c}.png"),
    ],
)
def test_a_directory_or_affix_for_each_class(tmp_path, image, mask):
    write_regions(
        tmp_path, image, {mask.replace("{c}", "rust"): LEFT, mask.replace("{c}", "crack"): RIGHT // 255}
    )
    (tmp_path / mask.format(i=0, c="crack")).unlink()
    dataset = open_dataset(tmp_path, DataOptions(val_fraction=0))
    assert dataset.label_map.classes == ("background", "crack", "rust")
    expected = [2 * (LEFT > 0)] + [2 * (LEFT > 0) + (RIGHT > 0)] * 5
    assert np.array_equal([labels for _, labels in dataset.split("train")], expected)


def test_a_nested_class_covers_the_one_around_it(tmp_path):
    cup = create_region(20, 24)
    write_regions(tmp_path, "images/{i}.png", {"masks/cup/{i}.png": cup, "masks/disc/{i}.png": RIGHT})
    assert np.array_equal(discover(tmp_path).samples[0].mask.read().values, np.where(cup, 1, 2 * (RIGHT > 0)))


def test_overlapping_classes_need_a_pattern(tmp_path):
    write_regions(
        tmp_path, "images/{i}.png", {"masks/a/{i}.png": create_region(8, 20), "masks/b/{i}.png": RIGHT}
    )
    assert "classes that overlap" in get_errors(discover(tmp_path))
    assert discover(tmp_path, masks="masks/*").annotation_classes.names == ("background", "a", "b")


@pytest.mark.parametrize(("names", "class_count"), [(("cat", "dog"), 3), (("batch1", "batch2"), 2)])
def test_each_image_in_one_of_several_mask_directories(tmp_path, names, class_count):
    for index, (image, _) in enumerate(PAIRS):
        save_image(tmp_path / f"images/{index}.png", image)
        save_image(tmp_path / f"masks/{names[index % 2]}/{index}.png", LEFT)
    assert len(open_dataset(tmp_path).label_map.classes) == class_count
