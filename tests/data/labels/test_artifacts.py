import cv2
import numpy as np
import pytest

from gluonseg import UserError
from gluonseg.data import DataOptions, open_dataset
from tests.data.labels.support import (
    PAIRS,
    compress_jpeg,
    draw_disc,
    draw_scene,
    open_masks,
    read_all_labels,
    write_masks,
)
from tests.data.saving import (
    COLORS,
    create_encoder,
    save_image,
    serialize_dataset,
    serialize_pairs,
    write_pairs,
)


@pytest.mark.parametrize("classes", [(), ("sound", "crack")])
@pytest.mark.parametrize(
    ("mask", "suffix"),
    [(draw_disc(), "jpg"), (compress_jpeg(draw_disc(), 98), "png"), (draw_disc(scale=2), "png")],
)
def test_artifacts_never_become_classes(tmp_path, mask, suffix, classes):
    write_masks(tmp_path, [draw_disc()] * 2)
    (tmp_path / "masks/001.png").unlink()
    save_image(tmp_path / f"masks/001.{suffix}", mask)
    with pytest.raises(UserError, match=rf"stray='nearest'(.|\n)*001.{suffix}: \d+ pixels") as error:
        open_masks(tmp_path, classes=classes)
    assert "000" not in str(error.value).replace(str(tmp_path), "")
    dataset = open_masks(tmp_path, classes=classes, stray="nearest")
    assert len(dataset.label_map.classes) == 2
    assert (read_all_labels(dataset) == (np.array(draw_disc()) > 0)).mean() > 0.995


@pytest.mark.parametrize("classes", [(), ("background", "person")])
@pytest.mark.parametrize("color", [None, 0, 255])
def test_a_soft_matte_is_thresholded_at_a_half(tmp_path, color, classes):
    matte = cv2.GaussianBlur(np.array(draw_disc()), (0, 0), 3)
    matte[:8] |= np.random.default_rng(0).integers(0, 3, (8, 96), np.uint8)
    mask = matte if color is None else np.dstack([np.full_like(matte, color)] * 3 + [matte])
    dataset = open_masks(write_masks(tmp_path, [mask, np.zeros_like(mask)]), classes=classes)
    assert np.array_equal(read_all_labels(dataset), [matte > 127, matte * 0])


def test_a_thin_foreground_survives_jpeg(tmp_path):
    mask = np.zeros((64, 64), np.uint8)
    cv2.line(mask, (3, 5), (60, 50), 255)
    dataset = open_masks(write_masks(tmp_path, [mask], "masks/{i:03}.jpg"), stray="nearest")
    assert np.array_equal(read_all_labels(dataset), [mask > 0])


@pytest.mark.parametrize("values", [[0, 128, 255], [(0, 0, 0), (120, 0, 90), (255, 0, 0)], [0, 1, 2, 255]])
def test_nearest_keeps_every_class_and_adds_no_border(tmp_path, values):
    ids = np.array([draw_scene(seed, len(values) - 1, range(1, len(values) - 1)) for seed in range(3)])
    write_masks(tmp_path, [cv2.GaussianBlur(mask, (3, 3), 0) for mask in create_encoder(values)(ids)])
    labels = read_all_labels(open_masks(tmp_path, stray="nearest"))
    expected = np.where(ids == 3, -1, ids.astype(int))
    assert (labels == expected).mean() > 0.985
    assert not (labels[:, :, 27:] == 1).any()


def test_blurred_colors_never_become_classes_but_a_thin_line_does(tmp_path):
    ids = np.array(draw_disc()) // 255
    ids[5] = 2
    write_pairs(tmp_path, [(COLORS[ids], ids)], encode=create_encoder(COLORS))
    assert len(open_dataset(tmp_path).label_map.classes) == 3
    save_image(tmp_path / "masks/0.png", cv2.blur(COLORS[ids % 2], (2, 2)))
    assert len(open_dataset(tmp_path, DataOptions(stray="nearest")).label_map.classes) == 2


@pytest.mark.parametrize(("foreground", "speckle"), [(255, 254), (255, 128), (255, 3), (1, 2), (1, 200)])
def test_one_stray_pixel_does_not_change_the_label_map(tmp_path, foreground, speckle):
    mask = np.array(draw_disc()) // 255 * np.uint8(foreground)
    mask[3, 3] = speckle
    with pytest.raises(UserError, match=f"0.png: 1 pixels of {speckle}"):
        open_dataset(write_pairs(tmp_path, [(np.dstack([mask] * 3), mask)]))


def test_speckles_above_the_highest_id_are_no_class(tmp_path):
    mask = np.array(draw_disc(192)) // 255
    mask[100:102, np.arange(192) % 16 < 2] = 2
    with pytest.raises(UserError, match="pixels of 2"):
        open_dataset(write_pairs(tmp_path, [(np.dstack([mask] * 3), mask)]))


def test_random_ids_are_not_artifacts(tmp_path):
    pairs = [(image, image[..., 0] % 40) for image, _ in PAIRS]
    assert serialize_dataset(open_dataset(write_pairs(tmp_path, pairs))) == serialize_pairs(pairs)


@pytest.mark.parametrize("values", [[0, 255, 100], COLORS])
def test_nearest_keeps_a_thin_class_beside_blurred_ones(tmp_path, values):
    ids = np.array(draw_disc()) // 255
    mask = cv2.GaussianBlur(create_encoder(values)(ids), (0, 0), 0.8)
    mask[[3, 6, 9, 88, 92]] = values[2]
    dataset = open_masks(write_masks(tmp_path, [mask]), stray="nearest")
    labels = read_all_labels(dataset)[0]
    assert len(dataset.label_map.classes) == 3 and len({labels[0, 0], labels[3, 0], labels[50, 45]}) == 3
