import json

import mxnet as mx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from gluonseg import UserError
from gluonseg.weights.checkpoint import HEADER_KEY, VERSION, Checkpoint, read_checkpoint, write_checkpoint
from gluonseg.weights.params import read_params, write_params

ARRAYS = hnp.arrays(st.sampled_from(["f2", "f4", "f8", "u1", "i1", "i4", "i8"]), hnp.array_shapes(max_dims=4))


def describe_arrays(arrays):
    return {name: (array.dtype, array.shape, array.tobytes()) for name, array in arrays.items()}


@given(arrays=st.dictionaries(st.text("aé._", min_size=1), ARRAYS, min_size=1, max_size=3))
def test_the_container_format_matches_mxnet(tmp_path_factory, arrays):
    path = str(tmp_path_factory.getbasetemp() / "container.params")
    write_params(path, arrays)
    loaded = mx.nd.load(path)
    assert describe_arrays({name: array.asnumpy() for name, array in loaded.items()}) == describe_arrays(
        arrays
    )
    mx.nd.save(path, loaded)
    assert describe_arrays(read_params(path)) == describe_arrays(arrays)


@pytest.mark.parametrize(
    ("storage", "size", "error"), [("float32", 4, 0), ("float16", 2, 1e-3), ("int8", 1, 4e-3)]
)
def test_round_trip(tmp_path, storage, size, error):
    rng = np.random.default_rng(0)
    scales = np.geomspace(1e-3, 1e3, 128).reshape(-1, 1, 1, 1)
    weight = (rng.normal(size=(128, 64, 3, 3)) * scales).astype(np.float32)
    weight[5] = 0
    params = {"conv.weight": weight, "bn.running_var": np.float32([1e-9, 1e9])}
    state = {"momentum": rng.normal(size=9).astype(np.float32), "steps": np.int64([2**40])}
    write_checkpoint(tmp_path / "a.params", Checkpoint({"model": "é"}, params, {"step": 3}, state), storage)
    checkpoint = read_checkpoint(tmp_path / "a.params")
    assert (checkpoint.spec, checkpoint.info, checkpoint.params.keys()) == (
        {"model": "é"},
        {"step": 3},
        params.keys(),
    )
    assert describe_arrays(checkpoint.state) == describe_arrays(state)
    assert np.array_equal(checkpoint.params["bn.running_var"], params["bn.running_var"])
    max_magnitudes = np.abs(weight).max(axis=(1, 2, 3), keepdims=True)
    assert (np.abs(checkpoint.params["conv.weight"] - weight) <= error * max_magnitudes).all()
    assert (tmp_path / "a.params").stat().st_size < size * weight.size + 2000


def test_a_failed_write_leaves_the_previous_file(tmp_path):
    write_checkpoint(tmp_path / "a.params", Checkpoint({}, {}, {"step": 1}))
    with pytest.raises(TypeError, match="complex"):
        write_checkpoint(tmp_path / "a.params", Checkpoint({}, {}, {"step": 2}, {"z": np.ones(2, complex)}))
    assert read_checkpoint(tmp_path / "a.params").info == {"step": 1}
    assert len(list(tmp_path.iterdir())) == 1


def test_a_newer_version_is_refused(tmp_path):
    write_params(
        tmp_path / "a.params",
        {HEADER_KEY: np.frombuffer(json.dumps({"version": VERSION + 1}).encode(), np.uint8)},
    )
    with pytest.raises(UserError, match=f"format {VERSION + 1}.*Upgrade"):
        read_checkpoint(tmp_path / "a.params")
