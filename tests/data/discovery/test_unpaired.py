import shutil

import pytest

from gluonseg import UserError
from gluonseg.data import DataOptions, open_dataset
from tests.data.discovery.support import PAIRS, create_region, discover, get_errors, identify_pairs
from tests.data.saving import make_pairs, save_image, write_pairs

DEFECT = create_region(2, 10)


def test_images_without_defects_are_background_only_on_request(tmp_path):
    pairs = [(image, DEFECT) for image, _ in make_pairs(12)]
    for index, defect in enumerate(["crack", "dent"]):
        names = "cap/test/{d}/00{i}.png", "cap/ground_truth/{d}/00{i}_mask.png"
        write_pairs(tmp_path, pairs[4 * index : 4 * index + 4], *names, d=defect)
    for index, (image, _) in enumerate(pairs[8:]):
        save_image(tmp_path / f"cap/{['train', 'test'][index % 2]}/good/00{index // 2}.png", image)
    with pytest.raises(
        UserError, match="(?s)missing_masks='background'.*test/good/000.png.*train/good/000.png"
    ):
        open_dataset(tmp_path)
    dataset = open_dataset(tmp_path, DataOptions(missing_masks="background"))
    split = dataset.split("trainval")
    assert len(split) == 12 and "test" not in dataset.splits
    assert all(
        labels.any() != (path.parent.name == "good")
        for path, (_, labels) in zip(split.paths, split, strict=True)
    )


def test_a_misnamed_mask_never_makes_its_image_background(tmp_path):
    write_pairs(tmp_path, PAIRS)
    (tmp_path / "masks/3.png").rename(tmp_path / "masks/three.png")
    assert "missing_masks" not in get_errors(discover(tmp_path))
    with pytest.raises(UserError, match="three.png"):
        open_dataset(tmp_path, DataOptions(missing_masks="background", skip_bad=True))


@pytest.mark.parametrize("directory", ["test/images", "valid/images", "unlabeled/images", "docs", "."])
def test_unlabelled_directories_are_neither_errors_nor_background(tmp_path, directory):
    write_pairs(tmp_path / "train", PAIRS[:5])
    save_image(tmp_path / directory / "9.png", PAIRS[5][0])
    for missing_masks in ("error", "background"):
        layout = discover(tmp_path, missing_masks=missing_masks)
        assert identify_pairs(layout) == dict.fromkeys(range(5), "train") and len(layout.problems) == 1


def test_a_directory_that_lost_its_masks_is_an_error(tmp_path):
    write_pairs(tmp_path, PAIRS, "train/{i}/images/a.png", "train/{i}/masks/a.png")
    shutil.rmtree(tmp_path / "train/3/masks")
    with pytest.raises(UserError, match="no mask.*\n.*3/images/a.png"):
        open_dataset(tmp_path)


def test_images_that_differ_only_in_extension(tmp_path):
    write_pairs(tmp_path, PAIRS)
    save_image(tmp_path / "images/4.jpg", PAIRS[0][0])
    assert "4.jpg" in get_errors(discover(tmp_path))
    assert len(open_dataset(tmp_path, DataOptions(skip_bad=True)).split("trainval")) == 5


def test_a_directory_with_no_pair_is_described(tmp_path):
    assert "It has no files" in get_errors(discover(tmp_path))
    for index, (image, _) in enumerate(PAIRS):
        save_image(tmp_path / f"image/{index}.jpg", image)
    (tmp_path / "groundTruth").mkdir()
    (tmp_path / "groundTruth/0.mat").touch()
    errors = get_errors(discover(tmp_path))
    assert "image/: 6 .jpg, such as 0.jpg" in errors and "groundTruth/: 1 .mat, such as 0.mat" in errors
