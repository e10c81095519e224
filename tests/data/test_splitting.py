import numpy as np
import pytest
import tifffile
import xxhash

from gluonseg import UserError
from gluonseg.data import DataOptions, inspect_dataset, open_dataset
from tests.data.photos import (
    COPY_EDITS,
    add_masks,
    compress_image,
    create_fixed_camera_frames,
    create_panning_frames,
    create_photo,
)
from tests.data.saving import make_pairs, write_pairs

PHOTOS = [create_photo(seed) for seed in range(20)]
SEEDS = range(6)


def get_held_out_names(source, **options):
    return open_dataset(source, DataOptions(**options)).split("val").names


def get_held_out_indices(images, **options):
    return [int(name[8:-1]) for name in get_held_out_names(add_masks(images), **options)]


def write_frames(directory, frames, numbers, name="frame{}"):
    for number in numbers:
        stem = name.format(number)
        write_pairs(directory, add_masks([frames[number]]), f"images/{stem}.png", f"masks/{stem}.png")


class TestLeaks:
    @pytest.mark.parametrize("edit", COPY_EDITS)
    def test_a_copy_in_a_scored_split_is_an_error_that_skip_bad_resolves(self, tmp_path, edit):
        write_pairs(tmp_path / "train", add_masks(PHOTOS[:5]))
        write_pairs(tmp_path / "val", add_masks([PHOTOS[5], COPY_EDITS[edit](PHOTOS[3])]))
        write_pairs(tmp_path / "test", add_masks([COPY_EDITS[edit](PHOTOS[1])]), "images/{i}.jpg")
        [problem] = inspect_dataset(tmp_path).problems
        assert problem.fatal and len(problem.items) == 2
        assert f"3.png (train) is {tmp_path}/val/images/1.png (val)" in problem.items[0]
        dataset = open_dataset(tmp_path, DataOptions(skip_bad=True))
        assert dataset.split("train").names == ["0", "2", "4"] and len(dataset.split("val")) == 2

    def test_skip_bad_is_not_offered_if_it_would_empty_train(self):
        with pytest.raises(UserError, match="Duplicate") as error:
            open_dataset(add_masks(PHOTOS[:2]), DataOptions(skip_bad=True), val_dataset=add_masks(PHOTOS[:3]))
        assert "skip_bad" not in str(error.value)

    @pytest.mark.parametrize("create_frames", [create_fixed_camera_frames, create_panning_frames])
    @pytest.mark.parametrize("val_numbers", [range(16, 20), range(1, 20, 2)])
    @pytest.mark.parametrize("val_name", ["frame{}", "other{}"])
    def test_neighboring_frames_are_not_errors(self, tmp_path, create_frames, val_numbers, val_name):
        frames = create_frames(20)
        write_frames(tmp_path / "train", frames, set(range(20)) - set(val_numbers))
        write_frames(tmp_path / "val", frames, val_numbers, val_name)
        assert inspect_dataset(tmp_path).problems == []

    @pytest.mark.parametrize(
        ("create_frames", "edit"),
        [
            (create_fixed_camera_frames, "identical"),
            (create_fixed_camera_frames, "mirrored"),
            (create_panning_frames, "compressed"),
        ],
    )
    def test_a_copy_of_a_frame_is_an_error(self, create_frames, edit):
        frames = create_frames(20)
        dataset = inspect_dataset(add_masks(frames), val_dataset=add_masks([COPY_EDITS[edit](frames[7])]))
        assert any(item.startswith("dataset[7] (train)") for item in dataset.problems[0].items)

    def test_one_background_with_another_small_object_is_not_a_copy(self):
        changed = PHOTOS[0].copy()
        changed[50:54, 60:64] ^= 128
        assert inspect_dataset(add_masks(PHOTOS[:4]), val_dataset=add_masks([changed])).problems == []

    def test_one_shape_with_independent_noise_is_not_a_copy(self):
        shape = np.pad(np.full((30, 40, 3), 120), [(20, 46), (30, 58), (0, 0)]) + 60
        first, second = np.random.default_rng(0).normal(shape, 5, (2, *shape.shape)).astype(np.uint8)
        train = add_masks([*PHOTOS[:4], first])
        assert inspect_dataset(train, val_dataset=add_masks([second])).problems == []
        assert not inspect_dataset(train, val_dataset=add_masks([compress_image(first, 80)])).is_usable

    def test_flat_tiles_are_not_errors(self):
        noise = np.random.default_rng(0).integers(0, 3, PHOTOS[0].shape, np.uint8)
        tiles = [np.zeros_like(noise), noise + 250]
        dataset = inspect_dataset(add_masks(PHOTOS[:3] + tiles), val_dataset=add_masks([PHOTOS[3], *tiles]))
        assert dataset.problems == []

    def test_a_copy_is_only_a_note_when_a_model_is_scored(self, tmp_path):
        write_pairs(tmp_path / "train", add_masks(PHOTOS[:3]))
        label_map = open_dataset(tmp_path / "train").label_map
        write_pairs(tmp_path / "val", add_masks(PHOTOS[2:4]))
        dataset = open_dataset(tmp_path, label_map=label_map)
        assert len(dataset.split("train")) == 3 and "Duplicate" in dataset.describe_with_problems()


class TestHeldOutSplit:
    @pytest.mark.parametrize("seed", [0, 5])
    def test_distinct_images_are_ranked_by_the_hash_of_seed_and_name(self, tmp_path, seed):
        """Stored runs depend on this rule when they resume."""
        write_pairs(tmp_path, make_pairs(23))
        ranked = sorted(
            map(str, range(23)), key=lambda name: xxhash.xxh3_64_intdigest(f"{seed} {name}".encode())
        )
        assert set(get_held_out_names(tmp_path, split_seed=seed)) == set(ranked[:5])

    @pytest.mark.parametrize("edit", [*COPY_EDITS, "brightened", "cropped"])
    def test_near_copies_stay_on_one_side(self, edit):
        edits = COPY_EDITS | {
            "brightened": lambda image: image // 2 + 100,
            "cropped": lambda image: image[1:, 2:],
        }
        indices = get_held_out_indices(PHOTOS + list(map(edits[edit], PHOTOS)))
        assert len(indices) == 8 and indices[4:] == [index + 20 for index in indices[:4]]

    def test_group_similar_false_ranks_near_copies_separately(self):
        distinct = [create_photo(seed) for seed in range(20, 40)]
        indices = get_held_out_indices(PHOTOS + list(map(compress_image, PHOTOS)), group_similar=False)
        assert indices == get_held_out_indices(PHOTOS + distinct)

    def test_roboflow_copies_stay_on_one_side(self, tmp_path):
        for number in range(10):
            pairs = make_pairs(2, seed=number)
            write_pairs(tmp_path, pairs, "p{n}_jpg.rf.{i}a.png", "p{n}_jpg.rf.{i}a_mask.png", n=number)
        choices = {tuple(get_held_out_names(tmp_path, split_seed=seed)) for seed in SEEDS}
        assert len(choices) > 3
        assert all(len(names) == 4 and len({name[:2] for name in names}) == 2 for names in choices)

    @pytest.mark.parametrize("create_frames", [create_fixed_camera_frames, create_panning_frames])
    def test_the_end_of_a_single_sequence_is_held_out(self, tmp_path, create_frames):
        write_frames(tmp_path, create_frames(20), range(20))
        assert get_held_out_names(tmp_path) == [f"frame{number}" for number in range(16, 20)]

    def test_one_of_several_sequences_is_held_out_whole(self, tmp_path):
        for number in range(5):
            write_frames(tmp_path, create_panning_frames(8, number, step=3), range(8), f"clip{number}_{{}}")
        for seed in SEEDS:
            names = get_held_out_names(tmp_path, split_seed=seed)
            assert len(names) == 8 and len({name[:5] for name in names}) == 1

    @pytest.mark.parametrize(("stack_count", "expected_frames"), [(1, range(8, 10)), (4, range(10))])
    def test_frames_of_a_stack_are_never_interleaved(self, tmp_path, stack_count, expected_frames):
        for number in range(stack_count):
            images, masks = map(np.stack, zip(*make_pairs(10, seed=number), strict=True))
            for directory, stack in (("images", images[..., 0]), ("masks", masks)):
                (tmp_path / directory).mkdir(exist_ok=True)
                tifffile.imwrite(tmp_path / directory / f"{number}.tif", stack, photometric="minisblack")
        val = open_dataset(tmp_path).split("val")
        assert [sample.frame for sample in val.samples] == list(expected_frames) and len(set(val.paths)) == 1

    def test_a_stack_whose_end_mirrors_its_start_is_not_interleaved(self, tmp_path):
        masks = np.zeros((20, 48, 64), np.uint8)
        for index, mask in enumerate(masks):
            mask[10:22, 7 + 2 * index : 19 + 2 * index] = 1
        for directory, stack in (("images", 200 * masks), ("masks", masks)):
            (tmp_path / directory).mkdir()
            tifffile.imwrite(tmp_path / directory / "a.tif", stack)
        assert [sample.frame for sample in open_dataset(tmp_path).split("val").samples] == [16, 17, 18, 19]

    def test_flat_tiles_stay_in_training(self):
        images = PHOTOS[:6] + [np.full_like(PHOTOS[0], level) for level in (0, 0, 0, 255)]
        for seed in SEEDS:
            indices = get_held_out_indices(images, split_seed=seed)
            assert len(indices) == 2 and max(indices) < 6

    def test_the_only_image_with_an_object_stays_in_training(self):
        pairs = [(image, mask * (index == 0)) for index, (image, mask) in enumerate(add_masks(PHOTOS[:3]))]
        for seed in SEEDS:
            assert get_held_out_names(pairs, split_seed=seed) in (["dataset[1]"], ["dataset[2]"])

    @pytest.mark.parametrize(("count", "val_fraction"), [(1, 0.2), (5, 0)])
    def test_no_val_split(self, count, val_fraction):
        dataset = open_dataset(make_pairs(count), DataOptions(val_fraction=val_fraction))
        assert len(dataset.split("train")) == count and not dataset.held_out
        with pytest.raises(UserError, match="no 'val' split. It has: train"):
            dataset.split("val")
