import cv2
import numpy as np
import pytest
from PIL import Image

from gluonseg import UserError
from tests.data.labels.support import compress_jpeg, draw_scene, open_masks, read_all_labels, write_masks

RESIZERS = {
    "pillow down": lambda mask: np.array(Image.fromarray(mask).resize((70, 70), Image.Resampling.BILINEAR)),
    "pillow bicubic": lambda mask: np.array(Image.fromarray(mask).resize((80, 80), Image.Resampling.BICUBIC)),
    "opencv down": lambda mask: cv2.resize(mask, (56, 56)),
    "opencv up": lambda mask: cv2.resize(mask, (200, 200)),
}


@pytest.mark.parametrize("resize", RESIZERS.values(), ids=RESIZERS)
@pytest.mark.parametrize(("disc_id", "corner_ids"), [(2, ()), (5, ()), (2, (1,)), (3, (1, 2))])
def test_interpolated_ids_are_rejected_and_can_be_repaired(tmp_path, resize, disc_id, corner_ids):
    masks = [draw_scene(seed, disc_id, corner_ids) for seed in range(4)]
    write_masks(tmp_path, list(map(resize, masks)))
    with pytest.raises(UserError, match="stray='nearest'"):
        open_masks(tmp_path)
    dataset = open_masks(tmp_path, stray="nearest")
    assert len(dataset.label_map.classes) == 2 + len(corner_ids)
    labels = read_all_labels(dataset)
    expected = [cv2.resize(mask, labels.shape[1:], interpolation=cv2.INTER_NEAREST_EXACT) for mask in masks]
    assert (labels == np.minimum(expected, len(corner_ids) + 1)).mean() > 0.98
    disc_side = labels[:, :, labels.shape[2] * 3 // 10 :]
    assert np.isin(disc_side, [0, len(corner_ids) + 1]).mean() > 0.998


def test_a_class_table_does_not_excuse_interpolation(tmp_path):
    write_masks(tmp_path, [RESIZERS["pillow down"](draw_scene(seed, 2)) for seed in range(4)])
    with pytest.raises(UserError, match="boundary between two classes"):
        open_masks(tmp_path, classes=("background", "cat", "dog"))
    labels = read_all_labels(open_masks(tmp_path, classes=("background", "cat", "dog"), stray="ignore"))
    assert (labels == 1).mean() < 0.001 < (labels == -1).mean() < 0.03


@pytest.mark.parametrize(
    ("width", "options"),
    [(1, {"exact_masks": True}), (1, {"classes": ("background", "cell border", "cell")}), (4, {}), (9, {})],
)
def test_a_border_that_was_drawn_is_a_class(tmp_path, width, options):
    discs = [draw_scene(seed, 1) for seed in range(4)]
    masks = [disc + cv2.erode(disc, np.ones((2 * width + 1,) * 2)) for disc in discs]
    assert np.array_equal(read_all_labels(open_masks(write_masks(tmp_path, masks), **options)), masks)


@pytest.mark.parametrize("quality", [70, 75, 85, 90, 95])
@pytest.mark.parametrize(("disc_id", "corner_ids"), [(1, ()), (2, (1,))])
def test_ids_that_were_once_a_jpeg_gain_no_class(tmp_path, quality, disc_id, corner_ids):
    write_masks(
        tmp_path, [compress_jpeg(draw_scene(seed, disc_id, corner_ids), quality) for seed in range(6)]
    )
    with pytest.raises(UserError, match="JPEG"):
        open_masks(tmp_path)


@pytest.mark.parametrize("class_count", [3, 4, 8])
@pytest.mark.parametrize("side", [1, 2, 3, 4])
def test_small_blocks_are_not_interpolation(tmp_path, class_count, side):
    masks = np.kron(np.random.default_rng(0).integers(0, class_count, (6, 24, 24)), np.ones((side, side)))
    assert np.array_equal(read_all_labels(open_masks(write_masks(tmp_path, masks.astype(np.uint8)))), masks)
