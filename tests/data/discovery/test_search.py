import json
import random
import string

import pytest

from gluonseg import UserError
from gluonseg.data import DataOptions, open_dataset
from gluonseg.data.discovery.search import find_plain_masks, match_predictions
from gluonseg.data.formats import mark_prediction
from gluonseg.data.readers.paths import find_files
from tests.data.discovery.support import PAIRS, discover, find_choices, get_errors, identify_pairs
from tests.data.saving import COLORS, save_image, write_pairs

UNSPLIT = dict.fromkeys(range(6))


def write_labelme(root):
    for index, (image, _) in enumerate(PAIRS):
        path = save_image(root / f"photos/{index}.png", image)
        shape = {"label": "apple", "points": [[2, 2], [9, 9]], "shape_type": "rectangle"}
        path.with_suffix(".json").write_text(json.dumps({"shapes": [shape], "imagePath": path.name}))


def write_predictions(root, directory):
    for index, (_, ids) in enumerate(PAIRS):
        mark_prediction(save_image(root / directory / f"{index}.png", ids))


@pytest.mark.parametrize("seed", range(150))
def test_random_layouts_give_the_same_samples_and_splits(tmp_path, seed):
    rng = random.Random(seed)
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(4, 7))) for _ in range(8)]
    separator = rng.choice("_-. ")
    image_directory = rng.choice(["images", "JPEGImages", words[0], f"{words[0]}/{words[1]}", ""])
    mask_directory = rng.choice(["masks", "GT", words[2], f"{words[2]}/v2.0/{words[3]}", image_directory])
    image_name, mask_name = (
        rng.choice(["{n}", f"{{n}}{separator}{word}", f"{word}{separator}{{n}}"])
        for word in (rng.choice(["img", words[4]]), rng.choice(["mask", words[5]]))
    )
    if (image_directory, image_name) == (mask_directory, mask_name):
        mask_name += separator + words[5]
    split_form = rng.choice(["{s}/{d}", "{d}/{s}", "{s}_{d}", "{d}", "{d}"])
    stem = rng.choice(["{i}", "{i:04}", words[6] + "_{i}", "{w}", "case{i}_2024"])
    splits = dict(enumerate(rng.sample(["train", "train", "train", "val", "val", "test"], 6)))
    root = tmp_path / rng.choice(["", words[7], "data"])
    for index, (image, ids) in enumerate(PAIRS):
        name = stem.format(i=index + 8, w="".join(rng.choices(string.ascii_lowercase, k=6)))
        for directory, template, pixels in (
            (image_directory, image_name, image),
            (mask_directory, mask_name, ids),
        ):
            directory = split_form.format(s=splits[index], d=directory).lstrip("/")
            save_image(root / directory / f"{template.format(n=name)}.png", pixels)
        if split_form == "{d}":
            with (root / f"{splits[index]}.txt").open("a") as file:
                print(image_name.format(n=name), file=file)
    layout = discover(tmp_path)
    assert identify_pairs(layout) == splits and not layout.problems


def test_options_select_files_inside_and_outside_the_root(tmp_path):
    write_pairs(tmp_path / "set", PAIRS, "foo/{i}.png", "../bar/{i}.png")
    assert identify_pairs(discover(tmp_path, images="foo", masks="bar")) == UNSPLIT
    assert identify_pairs(discover(tmp_path / "set", masks=str(tmp_path / "bar"))) == UNSPLIT
    assert identify_pairs(discover(tmp_path / "set/foo", images=".", masks="../../bar")) == UNSPLIT
    with pytest.raises(UserError, match="masks='baz' is no directory"):
        discover(tmp_path, masks="baz")


@pytest.mark.parametrize("masks", ["_1stHO", "1stho", "*_1stHO", "*1st*", "*_1stHO.png", "all/*_1stHO.png"])
def test_masks_takes_a_suffix_or_a_pattern(tmp_path, masks):
    write_pairs(tmp_path, PAIRS, "all/{i}.png", "all/{i}_1stHO.png")
    write_pairs(tmp_path, PAIRS, "all/{i}.png", "all/{i}_2ndHO.png", lambda ids: 2 - ids)
    assert identify_pairs(discover(tmp_path, masks=masks)) == UNSPLIT


@pytest.mark.parametrize(
    ("image", "mask"),
    [("foo/{i}.png", "masks/{i}.png"), ("foo/{i}.png", "bar/{i}.png"), ("{i}.png", "{i}_b.png")],
)
@pytest.mark.parametrize("is_textured", [False, True])
def test_drawings_that_look_like_masks(tmp_path, image, mask, is_textured):
    textures = (pixels[::4, ::4].repeat(4, 0).repeat(4, 1) // 8 * is_textured for pixels, _ in PAIRS)
    pairs = [(COLORS[ids] + texture, ids) for texture, (_, ids) in zip(textures, PAIRS, strict=True)]
    assert identify_pairs(discover(write_pairs(tmp_path, pairs, image, mask)), pairs) == UNSPLIT


def test_unedited_predictions_do_not_replace_annotations(tmp_path):
    write_labelme(tmp_path)
    write_predictions(tmp_path, "labels")
    assert open_dataset(tmp_path).label_map.classes == ("background", "apple")
    save_image(tmp_path / "labels/0.png", PAIRS[0][1])
    annotation_choice, mask_choice = find_choices(discover(tmp_path), "masks")
    assert open_dataset(tmp_path, DataOptions(masks=annotation_choice)).label_map.classes[1] == "apple"
    assert identify_pairs(discover(tmp_path, masks=mask_choice)) == UNSPLIT


def test_unedited_predictions_are_not_rivals_of_masks(tmp_path):
    write_pairs(tmp_path, [(image, 2 - ids) for image, ids in PAIRS])
    write_predictions(tmp_path, "labels")
    layout = discover(tmp_path)
    assert not get_errors(layout) and {sample.mask.path.parent.name for sample in layout.samples} == {"masks"}


@pytest.mark.parametrize("is_marked", [False, True])
def test_predictions_for_unlabelled_images_change_nothing(tmp_path, is_marked):
    write_pairs(tmp_path / "train", PAIRS[:3])
    for index, (image, ids) in enumerate(PAIRS[3:], 3):
        save_image(tmp_path / f"unlabeled/{index}.png", image)
        directory = tmp_path / ("out" if is_marked else "predictions")
        for path in (
            save_image(directory / f"{index}.png", ids),
            save_image(directory / f"{index}_overlay.jpg", image),
        ):
            if is_marked:
                mark_prediction(path)
    assert identify_pairs(discover(tmp_path)) == dict.fromkeys(range(3), "train")


def test_only_corrected_predictions_are_labels(tmp_path):
    write_predictions(write_pairs(tmp_path, PAIRS), "masks")
    assert "only masks are unedited predictions" in get_errors(discover(tmp_path))
    for index in (0, 1):
        save_image(tmp_path / f"masks/{index}.png", PAIRS[index][1])
    assert "unedited prediction (4)" in get_errors(discover(tmp_path, missing_masks="background"))
    options = DataOptions(missing_masks="background", skip_bad=True, val_fraction=0)
    assert open_dataset(tmp_path, options).split("train").names == ["0", "1"]


def test_split_lists_apply_to_annotations(tmp_path):
    write_labelme(tmp_path)
    (tmp_path / "val.txt").write_text("2\n4\n")
    assert open_dataset(tmp_path).split("val").names == ["2", "4"]


@pytest.mark.parametrize("prediction", ["{s}/images/{i}.png", "{s}/{i}_pred.png", "out/{s}/{i}.png"])
def test_predictions_match_within_their_subdirectories(tmp_path, prediction):
    expected = {}
    for split in ("train", "val"):
        for index, (image, ids) in enumerate(PAIRS[:2]):
            path = save_image(tmp_path / "predictions" / prediction.format(s=split, i=index), ids)
            save_image(path.with_name(f"{index}_overlay.jpg"), image)
            expected[tmp_path / f"truth/{split}/images/{index}.jpg"] = path
    files = find_files(tmp_path / "predictions")
    assert match_predictions(list(expected), tmp_path / "truth", files, tmp_path / "predictions") == expected


def test_plain_masks_exclude_variants(tmp_path):
    names = ["a_gtFine_labelIds.png", "a_gtFine_color.png", "a_gtFine_instanceIds.png", "a.json"]
    assert find_plain_masks(tmp_path, [tmp_path / name for name in names]) == [tmp_path / names[0]]
