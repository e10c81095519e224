import numpy as np
import pytest
import tifffile

from tests.data.discovery.support import PAIRS, discover, get_errors, identify_pairs
from tests.data.saving import save_image

IMAGES, MASKS = map(np.stack, zip(*PAIRS, strict=True))


def write_stack(path, frames):
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, frames, photometric="rgb" if frames.ndim == 4 else "minisblack")


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/a.tif", "masks/a.tif"),
        ("train-volume.tif", "train-labels.tif"),
        ("training.tif", "training_groundtruth.tif"),
        ("foo.tif", "bar.tif"),
    ],
)
def test_a_stack_pairs_with_a_mask_stack(tmp_path, image, mask):
    write_stack(tmp_path / image, IMAGES)
    write_stack(tmp_path / mask, MASKS)
    assert identify_pairs(discover(tmp_path)) == dict.fromkeys(range(6))
    write_stack(tmp_path / mask, MASKS[:5])
    assert "has 6 frames" in get_errors(discover(tmp_path))


def test_the_stacks_of_two_splits_in_one_directory(tmp_path):
    for split, frames in (("train", slice(4)), ("test", slice(4, 6))):
        write_stack(tmp_path / f"{split}-volume.tif", IMAGES[frames])
        write_stack(tmp_path / f"{split}-labels.tif", MASKS[frames])
    assert identify_pairs(discover(tmp_path)) == dict.fromkeys(range(4), "train") | {4: "test", 5: "test"}


@pytest.mark.parametrize("first", [0, 1, 8])
@pytest.mark.parametrize(
    "mask",
    [
        "masks/clip1/{}.png",
        "masks/clip1/frame_{:04}.png",
        "masks/clip1_{}.png",
        "masks/clip1/{}_mask.png",
        "masks/clip1_f{}_gt.png",
        "masks/{}.png",
    ],
)
def test_a_stack_pairs_with_numbered_masks(tmp_path, mask, first):
    write_stack(tmp_path / "images/clip1.tif", IMAGES)
    for index, ids in enumerate(MASKS):
        save_image(tmp_path / mask.format(index + first), ids)
    assert identify_pairs(discover(tmp_path)) == dict.fromkeys(range(6))


def test_sparse_masks_need_the_number_of_the_first_frame(tmp_path):
    write_stack(tmp_path / "images/clip.tif", IMAGES)
    for index in (1, 3):
        save_image(tmp_path / f"masks/clip/{index + 1}.png", MASKS[index])
    assert "first_frame=0 or first_frame=1" in get_errors(discover(tmp_path))
    assert identify_pairs(discover(tmp_path, first_frame=1)) == {1: None, 3: None}
    assert "out of range" in get_errors(discover(tmp_path, first_frame=3))


def test_videos_pair_with_directories_of_masks(tmp_path):
    av = pytest.importorskip("av")
    for clip in range(2):
        with av.open(tmp_path / f"{clip}.mkv", "w") as container:
            stream = container.add_stream("ffv1", 10, width=32, height=24, pix_fmt="bgr0")
            for index in range(3):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(IMAGES[3 * clip + index], "rgb24")))
                save_image(tmp_path / f"masks/{clip}/{index}.png", MASKS[3 * clip + index])
            container.mux(stream.encode())
    assert identify_pairs(discover(tmp_path)) == dict.fromkeys(range(6))
