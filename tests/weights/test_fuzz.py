"""Seeded mutations of each file format give a UserError or a valid result, in bounded memory."""

import io
import random
import tracemalloc
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from gluonseg import UserError
from gluonseg.weights.checkpoint import Checkpoint, read_checkpoint, write_checkpoint
from gluonseg.weights.tensors import read_tensors
from tests.weights.test_pth import EXPECTED

DIRECTORY = Path(__file__).parent
MUTATION_COUNT = 500


def generate_mutations(data):
    rng = random.Random(0)
    for _ in range(MUTATION_COUNT):
        mutated, index = bytearray(data), rng.randrange(len(data))
        match rng.randrange(5):
            case 0:
                del mutated[index:]
            case 1:
                mutated[index] ^= 1 << rng.randrange(8)
            case 2:
                mutated[index : index + 4] = rng.choice([b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", bytes(4)])
            case 3:
                mutated[index : index + rng.randrange(4)] = rng.randbytes(rng.randrange(4))
            case 4:
                mutated[index:index] = data[rng.randrange(len(data)) :][: rng.randrange(40)]
        yield bytes(mutated)


def read_mutations(data, path, read):
    """Return the result of ``read`` for ``data``, and its results for the mutations that it accepts."""
    path.write_bytes(data)
    original, accepted = read(path), []
    for mutation in generate_mutations(data):
        path.write_bytes(mutation)
        with suppress(UserError):
            accepted.append(read(path))
    assert 0 < len(accepted) < MUTATION_COUNT / 2
    return original, accepted


def assert_bounded(original, accepted):
    np.testing.assert_equal(original, EXPECTED)
    assert all(tensor.copy().nbytes <= 96 for tensors in accepted for tensor in tensors.values())


@pytest.fixture(autouse=True)
def bounded_memory():
    tracemalloc.start()
    yield
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 20e6


def test_a_checkpoint_is_read_unchanged_or_refused(tmp_path):
    path, weight = tmp_path / "a.params", np.float32([[1, 2], [3, 4]])
    checkpoint = Checkpoint({"model": "fcn"}, {"w": weight}, {"step": 1}, {"m": weight})
    write_checkpoint(path, checkpoint)
    original, accepted = read_mutations(path.read_bytes(), path, read_checkpoint)
    for result in (original, *accepted):
        np.testing.assert_equal(vars(result), vars(checkpoint))


@pytest.mark.parametrize("name", ["zip.pth", "legacy.pth"])
def test_a_pth_file_gives_bounded_tensors_or_is_refused(tmp_path, name):
    assert_bounded(*read_mutations((DIRECTORY / name).read_bytes(), tmp_path / name, read_tensors))


def test_a_pickle_in_a_valid_zip_gives_bounded_tensors_or_is_refused(tmp_path):
    with zipfile.ZipFile(DIRECTORY / "zip.pth") as archive:
        members = {name: archive.read(name) for name in archive.namelist() if "/data" in name}

    def read_zipped(path):
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            for name, content in (members | {"zip/data.pkl": path.read_bytes()}).items():
                archive.writestr(name, content)
        path.write_bytes(buffer.getvalue())
        return read_tensors(path)

    assert_bounded(*read_mutations(members["zip/data.pkl"], tmp_path / "a.pth", read_zipped))
