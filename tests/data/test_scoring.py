import numpy as np
import pytest
import tifffile

from gluonseg import UserError
from gluonseg.data import create_default_palette, get_named_label_map, open_dataset
from gluonseg.data.formats import mark_prediction
from gluonseg.data.scoring import ScoreOptions, score_directories
from tests.data.labels.support import write_nodata_tiff
from tests.data.saving import (
    COLORS,
    create_encoder,
    create_exif,
    create_palette_image,
    make_pairs,
    save_image,
    write_pairs,
)


def encode_with_palette(ids):
    return create_palette_image(ids, create_default_palette(256))


def compute_scores(truth, predictions, **options):
    return score_directories(truth, predictions, ScoreOptions(**options)).scores


def compute_miou(truth, predicted):
    truth, predicted = np.array(truth), np.array(predicted)
    truth, predicted = truth[truth >= 0], predicted[truth >= 0]
    sides = [(truth == index, predicted == index) for index in np.union1d(truth, predicted)]
    return np.mean([(first & second).sum() / (first | second).sum() for first, second in sides])


@pytest.mark.parametrize(
    ("values", "ids", "classes", "encode"),
    [
        ([0, 50, 85, 170, 255], [0, 0, -1, -1, 1], 2, encode_with_palette),
        ([0, 50, 85, 170, 255], [0, 0, -1, -1, 1], 2, create_encoder([0, 255])),
        ([0, 255], [0, 1], 2, encode_with_palette),
        ([0, 255], [0, 1], 2, create_encoder([0, 1])),
        ([0, 1], [0, 1], 2, create_encoder([0, 255])),
        ([0, 1, 255], [0, 1, -1], 2, create_encoder([0, 255])),
        ([0, 0], [0, 0], 2, create_encoder([0, 255])),
        ([0, 1, 2, 255], [0, 1, 2, -1], 5, encode_with_palette),
        ([0, 1], [0, 1], 4, create_encoder(range(4))),
        ([0, 128, 255], [0, 1, 2], 3, encode_with_palette),
        ([0, 128, 255], [0, 1, 2], 3, create_encoder([0, 128, 255])),
        (COLORS, [0, 2, 1], 3, create_encoder(COLORS[[0, 2, 1]])),
        (COLORS, [0, 2, 1], 3, lambda ids: create_palette_image(ids, COLORS[[0, 2, 1]])),
    ],
)
def test_both_directorys_are_read_correctly(tmp_path, values, ids, classes, encode):
    truth = [labels for _, labels in make_pairs(3, len(ids))]
    predicted = [labels for _, labels in make_pairs(3, classes, seed=1)]
    for index in range(3):
        save_image(tmp_path / f"y/gt00070{index}.png", create_encoder(values)(truth[index]))
        save_image(tmp_path / f"out/in00070{index}.png", encode(predicted[index]))
    expected = compute_miou(np.array(ids)[np.array(truth)], predicted)
    assert compute_scores(tmp_path / "y", tmp_path / "out").miou == pytest.approx(expected)


@pytest.mark.parametrize(
    ("source", "masks"),
    [
        ("ade", "ade/ADEChallengeData2016/annotations/validation"),
        ("own/balloons", "own/balloons/valid"),
    ],
)
def test_real_masks_score_one_against_their_ids_and_values(real_data, tmp_path, source, masks):
    val = open_dataset(real_data / source).split("val")
    for index, name in enumerate(val.names):
        save_image(
            tmp_path / f"ids/{name}.png",
            create_palette_image(val.read_labels(index).clip(0), val.label_map.palette),
        )
        save_image(tmp_path / f"values/{name}.png", val.label_map.encode(val.read_labels(index)))
    for directory in (tmp_path / "ids", tmp_path / "values"):
        scores = compute_scores(real_data / masks, directory)
        assert scores.miou == 1 and len(scores.per_class) == len(val.label_map.classes)


def test_ids_in_grey_files_that_could_be_values_need_the_option(tmp_path):
    ids = make_pairs(1)[0][1]
    save_image(tmp_path / "ADEChallengeData2016/annotations/a.png", get_named_label_map("ade20k").encode(ids))
    save_image(tmp_path / "out/a.png", ids)
    directories = tmp_path / "ADEChallengeData2016/annotations", tmp_path / "out"
    with pytest.raises(UserError, match="predicted='ids'"):
        compute_scores(*directories)
    assert compute_scores(*directories, predicted="ids").miou == 1


def test_files_from_predict_are_ids_even_where_values_would_fit(tmp_path):
    ids = make_pairs(1, 2)[0][1] + 1
    save_image(tmp_path / "truth/a.png", encode_with_palette(ids + 1))
    (tmp_path / "truth/classes.csv").write_text("id,name\n1,a\n2,b\n3,c")
    mark_prediction(save_image(tmp_path / "out/a.png", encode_with_palette(ids)), "a")
    assert compute_scores(tmp_path / "truth", tmp_path / "out").miou == 1


def test_subdirectories_with_the_same_file_names(tmp_path):
    for index, (_, ids) in enumerate(make_pairs(2)):
        save_image(tmp_path / f"truth/{index}/masks/a.png", ids)
        save_image(tmp_path / f"out/{index}/images/a.png", encode_with_palette(ids))
    assert compute_scores(tmp_path / "truth", tmp_path / "out").miou == 1


def test_errors_name_the_file(tmp_path):
    pairs = make_pairs(3, 2)
    write_pairs(tmp_path, pairs, encode=create_encoder([0, 255]))
    write_pairs(tmp_path, pairs[:2], mask="out/{i}.png")
    for mask, message in [
        (None, "/2.png"),
        (pairs[2][1][:8], "out/2.png is 32x8"),
        (pairs[2][1] * 7, "384 pixels of 7"),
    ]:
        if mask is not None:
            save_image(tmp_path / "out/2.png", mask)
        with pytest.raises(UserError, match=message):
            compute_scores(tmp_path / "masks", tmp_path / "out")


@pytest.mark.parametrize("truth", ["data", "data/masks"])
@pytest.mark.parametrize(("orientation", "turns", "options"), [(6, -1, {}), (3, 2, {"exif_masks": "stored"})])
def test_the_truth_follows_the_exif_orientation_of_its_photo(tmp_path, truth, orientation, turns, options):
    for index, (image, ids) in enumerate(make_pairs(2)):
        save_image(tmp_path / f"data/images/{index}.jpg", image, exif=create_exif(orientation))
        save_image(tmp_path / f"data/masks/{index}.png", ids)
        save_image(tmp_path / f"out/{index}.png", np.rot90(ids, turns).copy())
    assert compute_scores(tmp_path / truth, tmp_path / "out", **options).miou == 1


@pytest.mark.parametrize("has_images", [False, True])
def test_stacks_are_scored_by_frame(tmp_path, has_images):
    truth, predicted = (np.array([ids for _, ids in make_pairs(5, seed=seed)]) for seed in range(2))
    stacks = {"data/masks": truth, "out": predicted, "short": predicted[:2]}
    stacks |= {"data/images": np.array([image[..., 0] for image, _ in make_pairs(5)])} if has_images else {}
    for directory, stack in stacks.items():
        (tmp_path / directory).mkdir(parents=True)
        tifffile.imwrite(tmp_path / directory / "cells.tif", stack, photometric="minisblack")
    assert compute_scores(tmp_path / "data", tmp_path / "out").miou == pytest.approx(
        compute_miou(truth, predicted)
    )
    with pytest.raises(UserError, match="short/cells.tif has 2"):
        compute_scores(tmp_path / "data", tmp_path / "short")


def test_nodata_of_a_prediction_is_excluded_only_if_the_image_may_have_it(tmp_path):
    (image, truth), (_, predicted) = make_pairs(2)
    save_image(tmp_path / "data/masks/a.png", truth)
    mark_prediction(save_image(tmp_path / "out/a.png", encode_with_palette(predicted)), "a")
    predicted[:5] = 255
    write_nodata_tiff(tmp_path / "out/a.tif", predicted, 255)
    mark_prediction(tmp_path / "out/a.tif", "a")
    expected = pytest.approx(compute_miou(truth[5:], predicted[5:]))
    report = score_directories(tmp_path / "data", tmp_path / "out")
    assert report.scores.miou == expected and "160 pixels" in report.describe()

    (tmp_path / "data/images").mkdir()
    band = image[..., 0].astype(np.float32)
    write_nodata_tiff(tmp_path / "data/images/a.tif", band, -9999)
    with pytest.raises(UserError, match="no class at 160 labelled pixels"):
        compute_scores(tmp_path / "data", tmp_path / "out")
    band[:5] = -9999
    write_nodata_tiff(tmp_path / "data/images/a.tif", band, -9999)
    assert compute_scores(tmp_path / "data", tmp_path / "out").miou == expected


def test_instance_masks_are_scored_as_one_class(tmp_path):
    ids = make_pairs(1, 12)[0][1]
    save_image(tmp_path / "truth/a.png", ids)
    save_image(tmp_path / "out/a.png", np.minimum(ids, 1))
    assert compute_scores(tmp_path / "truth", tmp_path / "out", instance_masks=True).miou == 1
