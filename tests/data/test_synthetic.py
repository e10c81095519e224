import pytest

from gluonseg import UserError
from gluonseg.data import draw_dataset, open_dataset
from gluonseg.data.synthetic import real_or_drawn
from tests.data.saving import serialize_dataset


def test_a_drawn_data_set_is_reproducible_and_has_every_class(tmp_path):
    first, second = (open_dataset(draw_dataset(tmp_path / name, count=8, size=(48, 64))) for name in "ab")
    assert {name: len(split) for name, split in first.splits.items()} == {"train": 6, "val": 1, "test": 1}
    assert "pole" in first.label_map.classes and all(first.pixels["train"][:-1])
    assert serialize_dataset(first) == serialize_dataset(second)
    with pytest.raises(UserError, match="not empty"):
        draw_dataset(tmp_path / "a")


def test_real_data_is_preferred_to_drawn_scenes(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("GLUONSEG_DATA", str(tmp_path))
    directory, is_real = real_or_drawn("mine", tmp_path / "scratch")
    assert not is_real and "drawn scenes" in capsys.readouterr().err
    assert len(open_dataset(directory).split("train")) == 28
    (tmp_path / "mine").mkdir()
    assert real_or_drawn("mine", tmp_path / "scratch") == (str(tmp_path / "mine"), True)
