import json
import random

import pytest

from gluonseg import UserError
from gluonseg.data import DataOptions, open_dataset
from gluonseg.data.discovery.split_lists import apply_split_lists
from gluonseg.data.layout import Sample
from gluonseg.data.readers.masks import MaskFile
from tests.data.discovery.support import PAIRS, discover, find_choices, get_errors, identify_pairs
from tests.data.saving import save_image, write_pairs

MEMBERS = {"train": [0, 3, 4], "val": [1, 5], "test": [2]}
EXPECTED = {index: split for split, indices in MEMBERS.items() for index in indices}


@pytest.fixture
def root(tmp_path):
    return write_pairs(tmp_path, PAIRS, "images/00{i}.png", "masks/00{i}_mask.png")


def write_lists(root, name="{s}.txt", line="00{i}\n", header="", members=MEMBERS):
    for split, indices in members.items():
        path = root / name.format(s=split, S=split.capitalize())
        path.parent.mkdir(parents=True, exist_ok=True)
        rows = (line.format(i=index, n=number) for number, index in enumerate(indices))
        path.write_bytes((header + "".join(rows)).encode())


@pytest.mark.parametrize(
    "name",
    [
        "{s}.txt",
        "{S}.TXT",
        "ImageSets/Segmentation/{s}.txt",
        "imagesets/main/{s}.txt",
        "splits/{s}.lst",
        "meta/{s}_list.txt",
        "{s}_ids.csv",
        "flood_{s}_data.csv",
        "splits/{s}/files.txt",
        "images/{s}.txt",
        "lists/{s}",
    ],
)
def test_lists_are_found_wherever_they_are_kept(root, name):
    write_lists(root, name)
    layout = discover(root)
    assert identify_pairs(layout) == EXPECTED and not layout.problems


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("\ufeff", "00{i}\r\n\r\n"),
        ("", "00{i}\r"),
        ("# Frames of 2024\n", "  00{i}.PNG \n"),
        ("", "00{i}.jpg\n"),
        ("", "{i}\n"),
        ("", "00{i}_mask.png\n"),
        ("", "00{i},"),
        ("", "00{i} 1 -1 2\n"),
        ("", "./images/00{i}.png masks/00{i}_mask.png\n"),
        ("", "C:\\My Data\\images\\00{i}.png\tC:\\My Data\\masks\\00{i}_mask.png\n"),
        ("", "/home/a b/images/00{i}.png /home/a b/masks/00{i}_mask.png\n"),
        ("filename\n", '"00{i}.png"\n'),
        ("My export;\n;\nLabel;Image\n", "1;00{i}\n"),
        (",image_id\n", "{n},00{i}\n"),
        ("row,image\n", "{n},00{i}.png\n"),
    ],
)
def test_lists_are_read_however_they_are_written(root, header, line):
    write_lists(root, line=line, header=header)
    layout = discover(root)
    assert identify_pairs(layout) == EXPECTED and not layout.problems


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "metadata.csv",
            "id,Subset,path\n" + "".join(f"{9 - i},{s.title()},x/00{i}.png\n" for i, s in EXPECTED.items()),
        ),
        ("splits.txt", "".join(f"00{i}.png {s}\n" for i, s in EXPECTED.items())),
        ("split.json", json.dumps({s: [f"00{i}" for i in indices] for s, indices in MEMBERS.items()})),
        ("split.json", json.dumps({f"00{i}.png": s for i, s in EXPECTED.items()})),
        (
            "splits_final.json",
            json.dumps([{s: [{"image": f"00{i}.png"} for i in m] for s, m in MEMBERS.items()}]),
        ),
        (
            "splits.yaml",
            "".join(f"{s}:\n" + "".join(f"- 00{i}.png\n" for i in m) for s, m in MEMBERS.items()),
        ),
    ],
)
def test_one_file_for_all_splits(root, name, text):
    (root / name).write_text(text)
    assert identify_pairs(discover(root)) == EXPECTED


@pytest.mark.parametrize(
    ("image", "mask", "line"),
    [
        ("images/seq{i}/0.png", "masks/seq{i}/0.png", "seq{i}\n"),
        ("images/seq{i}/0.png", "masks/seq{i}/0.png", "seq{i}/0\n"),
        ("images/patient{i}_slice1.png", "masks/patient{i}_slice1.png", "patient{i}\n"),
        ("images/a b, {i}.png", "masks/a b, {i}.png", "a b, {i}\n"),
        ("images/v1.{i}.png", "masks/v1.{i}.png", "v1.{i}\n"),
    ],
)
def test_lists_may_name_sequences_and_patients(tmp_path, image, mask, line):
    write_lists(write_pairs(tmp_path, PAIRS, image, mask), line=line)
    assert identify_pairs(discover(tmp_path)) == EXPECTED


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        ({"val": [1]}, dict.fromkeys(range(6)) | {1: "val"}),
        ({"trainval": [0, 1], "test": [2]}, {0: "train", 1: "train", 2: "test"}),
        ({"trainval": [0, 1], "val": [1]}, {0: "train", 1: "val"}),
        (
            {"train": [0], "trainval": [0, 1], "val": [1], "train_aug": [0, 2], "test": [9]},
            {0: "train", 1: "val"},
        ),
        ({"train_log": [1], "val": [], "test_results": [2], "train_notes": [9]}, dict.fromkeys(range(6))),
    ],
)
def test_partial_sets_of_lists(root, members, expected):
    write_lists(root, members=members)
    assert identify_pairs(discover(root)) == expected


def test_lists_divide_the_train_directory_and_keep_the_test_directory(tmp_path):
    write_pairs(tmp_path / "train", PAIRS[:4])
    write_pairs(tmp_path / "test", PAIRS[4:])
    write_lists(tmp_path, line="{i}\n", members={"train": [0, 2, 3], "val": [1]})
    assert identify_pairs(discover(tmp_path)) == {
        0: "train",
        1: "val",
        2: "train",
        3: "train",
        4: "test",
        5: "test",
    }


def test_voc_uses_its_segmentation_lists_and_has_images_without_masks(root):
    save_image(root / "images/unlabelled.png", PAIRS[0][0])
    write_lists(root, "ImageSets/Segmentation/{s}.txt")
    write_lists(root, "ImageSets/Main/{s}.txt", members={"train": [1, 2], "val": [0]})
    assert identify_pairs(discover(root)) == EXPECTED
    (root / "ImageSets/Segmentation/val.txt").write_text("001\n003\nunlabelled\nmissing")
    errors = get_errors(discover(root))
    assert all(text in errors for text in ("missing in", "images/003.png", "images/unlabelled.png"))
    assert open_dataset(root, DataOptions(skip_bad=True)).split("train").names == ["000", "004"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("val.txt", b"a1\na2\n"),
        ("val.txt", b"cat_image\ndog_image"),
        ("val_fold1.txt", b"a.png"),
        ("test.txt", "001\n".encode("utf-16")),
        ("test.xlsx", b"PK"),
        ("meta.csv", b"id,split\n001,0\n002,1"),
        ("val.txt", b"001\nq002"),
    ],
)
def test_a_list_that_cannot_be_applied_is_refused_even_with_skip_bad(root, name, content):
    (root / name).write_bytes(content)
    with pytest.raises(UserError, match=name):
        open_dataset(root, DataOptions(skip_bad=True))
    assert identify_pairs(discover(root, split_lists="none")) == dict.fromkeys(range(6))


@pytest.mark.parametrize("name", ["fold{f}/{{s}}.txt", "{{s}}_fold{f}.txt", "splits/{f}_{{s}}.txt"])
def test_rival_lists_are_listed_with_the_value_that_selects_each(root, name):
    write_lists(root, name.format(f=1))
    write_lists(root, name.format(f=2), members={"train": [1, 2], "val": [0]})
    choices = find_choices(discover(root), "split_lists")
    splits = [identify_pairs(discover(root, split_lists=choice)) for choice in choices]
    assert len(splits) == 2 and EXPECTED in splits and {0: "val", 1: "train", 2: "train"} in splits


def test_a_sequence_may_have_the_name_of_a_split(tmp_path):
    for name, pairs in (("bus", PAIRS[:2]), ("bear", PAIRS[2:4]), ("train", PAIRS[4:])):
        write_pairs(tmp_path, pairs, "images/{n}/{i}.png", "masks/{n}/{i}.png", n=name)
    (tmp_path / "train.txt").write_text("Train\nbus\n")
    (tmp_path / "val.txt").write_text("bear\ntrain\n")
    assert identify_pairs(discover(tmp_path)) == {0: "train", 1: "train"} | dict.fromkeys(range(2, 6), "val")


def test_a_missing_sequence_does_not_match_the_frames_of_others(tmp_path):
    write_pairs(tmp_path, PAIRS, "images/seq{i}/0.png", "masks/seq{i}/0.png")
    (tmp_path / "val.txt").write_text("seq1/0.png\nseq9/0.png\n")
    assert "match no image (1)" in get_errors(discover(tmp_path))


@pytest.mark.parametrize("name", ["val.txt", "meta.csv", "split.json", "splits.yaml", "test.json"])
def test_damaged_lists_give_only_problems(tmp_path, name):
    rng = random.Random(0)
    pieces = [
        "001",
        "002.png",
        "train",
        "val",
        "is_valid",
        "1",
        "/",
        *'\n\n,,;\t "[]{}:-&*\0\udcff',
        "!!python/name:os",
    ]
    samples = [Sample(tmp_path / f"00{index}.png", MaskFile(tmp_path / f"{index}.png")) for index in range(3)]
    for _ in range(300):
        (tmp_path / name).write_text(
            "".join(rng.choices(pieces, k=rng.randint(0, 12))), errors="surrogateescape"
        )
        listed = apply_split_lists(tmp_path, samples, [tmp_path / name], None)
        trained = {sample.image for sample in listed.samples if sample.split in (None, "train")}
        assert trained.isdisjoint(
            sample.image for sample in listed.samples if sample.split in ("val", "test")
        )


def test_a_train_list_cannot_take_an_image_from_the_test_directory(tmp_path):
    write_pairs(tmp_path, PAIRS, "test/images/00{i}.png", "test/masks/00{i}.png")
    write_lists(tmp_path)
    assert "directory of another split" in get_errors(discover(tmp_path))
