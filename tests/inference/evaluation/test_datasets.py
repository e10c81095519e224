from dataclasses import replace

import numpy as np
import pytest

import gluonseg
from gluonseg import UserError
from gluonseg.data import DataOptions, open_dataset
from tests.data.saving import write_pairs
from tests.inference.support import CLASSES, FOUR_BANDS, create_segmenter, draw_blocks

PAIRS = [draw_blocks(64, 64, seed) for seed in range(10)]


@pytest.fixture
def trained_segmenter():
    split = open_dataset(PAIRS[:6], DataOptions(classes=CLASSES, val_fraction=0)).split("train")
    return create_segmenter(info={"training_images": split.get_fingerprints()})


def test_training_images_are_left_out_under_any_name(trained_segmenter, tmp_path, capsys):
    write_pairs(tmp_path / "test", PAIRS[4:], "images/new{i}.png", "masks/new{i}.png")
    evaluation = gluonseg.evaluate(trained_segmenter, tmp_path, "test")
    assert [row.name for row in evaluation.per_image] == ["new2", "new3", "new4", "new5"]
    assert evaluation.to_dict()["trained_on"] == 2
    assert "2 of 6 images, because they were trained on" in capsys.readouterr().err


def test_only_training_images_is_an_error_unless_requested(trained_segmenter, tmp_path):
    with pytest.raises(UserError, match="All 3 val images were trained on"):
        gluonseg.evaluate(trained_segmenter, PAIRS[:3])
    write_pairs(tmp_path / "train", PAIRS[:3])
    write_pairs(tmp_path / "val", PAIRS[8:])
    assert len(gluonseg.evaluate(trained_segmenter, tmp_path, "train").per_image) == 3


@pytest.mark.parametrize(
    ("train_split", "image_count", "message"),
    [("train", 8, None), ("train", 7, "8 images in place of 7"), ("trainval", 10, "train_split='trainval'")],
)
def test_a_checkpoint_without_a_record_refuses_a_val_split_that_it_may_have_seen(
    tmp_path, train_split, image_count, message
):
    write_pairs(tmp_path / "roads", PAIRS[:10])
    segmenter = create_segmenter(
        info={"config": {"dataset": "data/roads", "train_split": train_split}, "images": image_count}
    )
    if message is None:
        assert len(gluonseg.evaluate(segmenter, tmp_path / "roads").per_image) == 2
    else:
        with pytest.raises(UserError, match=message):
            gluonseg.evaluate(segmenter, tmp_path / "roads")


def test_deep_images_are_converted_as_in_prediction(segmenter):
    pairs = [(image.astype(np.uint16) * 257, mask) for image, mask in PAIRS[:2]]
    assert gluonseg.evaluate(segmenter, pairs).loss == pytest.approx(
        gluonseg.evaluate(segmenter, PAIRS[:2]).loss
    )
    with pytest.raises(UserError, match="has 3 bands, but the model expects 4"):
        gluonseg.evaluate(create_segmenter(FOUR_BANDS), pairs)


def test_bands_are_matched_by_name_as_in_prediction(tmp_path):
    rasterio = pytest.importorskip("rasterio")
    write_pairs(tmp_path / "test", PAIRS[:2])
    for path, (image, _) in zip(sorted((tmp_path / "test" / "images").iterdir()), PAIRS, strict=False):
        path.unlink()
        transform = rasterio.Affine.scale(2)
        with rasterio.open(
            path.with_suffix(".tif"), "w", "GTiff", 64, 64, 4, None, transform, "uint16"
        ) as file:
            file.write(image.transpose(2, 0, 1)[[0, 2, 1, 0]].astype(np.uint16) * 4)
            file.descriptions = tuple("nbgr")
    segmenter = create_segmenter(
        replace(FOUR_BANDS, statistics=replace(FOUR_BANDS.statistics, names=tuple("rgbn")))
    )
    assert gluonseg.evaluate(segmenter, tmp_path, "test").scores.miou == 1
