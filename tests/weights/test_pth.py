"""zip.pth and legacy.pth were written by torch.save, in its two formats, from the tensors in ``EXPECTED``."""

import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

from gluonseg import UserError
from gluonseg.weights.tensors import read_tensors

BASE = np.arange(12).reshape(3, 4)
EXPECTED = {"plain": BASE, "transposed": BASE.T, "row": BASE[1], "half": BASE, "bfloat": BASE}
EXPECTED |= {"count": 7, "parameter": BASE * 2}


@pytest.mark.parametrize("name", ["zip.pth", "legacy.pth"])
def test_reads_views_and_types(name):
    np.testing.assert_equal(read_tensors(Path(__file__).with_name(name)), EXPECTED)


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("zipped", [False, True])
def test_code_is_refused_and_not_run(tmp_path, protocol, zipped):
    class CreatesDirectory:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "created"),)

    path, data = tmp_path / "a.pth", pickle.dumps({"weight": CreatesDirectory()}, protocol)
    path.write_bytes(data)
    if zipped:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("a/data.pkl", data)
    with pytest.raises(UserError, match="mkdir.*runs no code"):
        read_tensors(path)
    assert not (tmp_path / "created").exists()


def test_a_view_cannot_reach_outside_its_storage(tmp_path):
    data = Path(__file__).with_name("legacy.pth").read_bytes()
    strides = b"K\x04K\x01\x86"
    assert strides in data
    (tmp_path / "a.pth").write_bytes(data.replace(strides, b"K\x05K\x01\x86", 1))
    with pytest.raises(UserError, match="damaged"):
        read_tensors(tmp_path / "a.pth")
