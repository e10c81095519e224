from pathlib import Path

import pytest

from gluonseg.data.formats.common.matching import ImageIndex
from gluonseg.data.naming import find_split

PATHS = [
    "train/a.jpg",
    "val/a.jpg",
    "clip1/b.jpg",
    "clip2/b.jpg",
    "c.jpg",
    "c.png",
    "1.2.3.jpg",
    "1.2.jpg",
    "É.JPG",
    "val/d.jpg",
]


def create_index(names, get_split=lambda path: find_split(path.parts)):
    return ImageIndex([Path("/set", name) for name in names], get_split)


@pytest.mark.parametrize(
    ("written_path", "annotation", "expected"),
    [
        ("a.jpg", "annotations/val.json", ["val/a.jpg"]),
        ("a.jpg", "train/all.json", ["train/a.jpg"]),
        ("C:\\old\\clip2\\b.jpg", "clip1/all.json", ["clip2/b.jpg"]),
        ("b.jpg", "all.json", ["clip1/b.jpg", "clip2/b.jpg"]),
        ("c.png", "all.json", ["c.png"]),
        ("1.2.3", "all.json", ["1.2.3.jpg"]),
        ("e\u0301.png", "all.json", ["É.JPG"]),
        ("gone.jpg", "all.json", []),
    ],
)
def test_find(written_path, annotation, expected):
    assert create_index(PATHS).find(written_path, Path("/set", annotation)) == [
        Path("/set", name) for name in expected
    ]


def test_a_label_file_never_matches_an_image_of_another_split():
    assert create_index(PATHS).find_counterpart(Path("/set/train/d.txt")) == []


@pytest.mark.parametrize("pattern", ["clip{}/frame.jpg", "frame.jpg"])
def test_work_is_linear_in_repeated_names(pattern):
    calls, count = [], 500
    index = create_index([f"clip{i}/frame.jpg" for i in range(count)], calls.append)
    for i in range(count):
        assert index.find(pattern.format(i), Path(f"/set/clip{i}/all.json")) == [index.paths[i]]
    assert len(calls) <= 2 * count
