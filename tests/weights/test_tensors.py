import json
import struct

import numpy as np
import pytest
from safetensors.numpy import save_file

from gluonseg import UserError
from gluonseg.weights.hub import fetch_model_weights
from gluonseg.weights.tensors import match_tensors, read_tensors

WEIGHT = np.arange(12, dtype=np.float32).reshape(6, 2)


def write_shard_index(directory, weight_map):
    (directory / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))


def test_bfloat16_is_decoded(tmp_path):
    header = json.dumps({"w": {"dtype": "BF16", "shape": [1, 2], "data_offsets": [0, 4]}}).encode()
    (tmp_path / "a").write_bytes(struct.pack("<Q", len(header)) + header + struct.pack("<2H", 0x3FC0, 0xC2F7))
    np.testing.assert_array_equal(read_tensors(tmp_path / "a")["w"], np.float32([[1.5, -123.5]]), strict=True)


def test_shards_are_merged_and_a_missing_one_is_named(tmp_path):
    write_shard_index(tmp_path, {"a": "1.safetensors", "b": "2.safetensors"})
    save_file({"a": WEIGHT}, tmp_path / "1.safetensors")
    with pytest.raises(UserError, match="has no 2.safetensors"):
        fetch_model_weights(str(tmp_path))
    save_file({"b": -WEIGHT}, tmp_path / "2.safetensors")
    tensors = read_tensors(fetch_model_weights(str(tmp_path)))
    np.testing.assert_equal(dict(tensors), {"a": WEIGHT, "b": -WEIGHT})


@pytest.mark.parametrize("shard", ["../1.safetensors", "model.safetensors.index.json", 7])
def test_an_invalid_shard_name_is_refused(tmp_path, shard):
    write_shard_index(tmp_path, {"a": shard})
    with pytest.raises(UserError, match="damaged"):
        fetch_model_weights(str(tmp_path))


def test_a_fused_tensor_is_split():
    arrays = match_tensors(dict.fromkeys("qkv", (2, 2)), {"fused": WEIGHT}, [("fused", "q|k|v")], "")
    np.testing.assert_equal(arrays, {"q": WEIGHT[:2], "k": WEIGHT[2:4], "v": WEIGHT[4:]})


@pytest.mark.parametrize(
    ("shapes", "message"),
    [({"a": (6, 2), "b": (1,)}, "lacks 1 of 2"), ({}, "1 unexpected"), ({"a": (2, 6)}, r"shape \(6, 2\)")],
)
def test_a_mismatch_is_named(shapes, message):
    with pytest.raises(UserError, match=message):
        match_tensors(shapes, {"a": WEIGHT}, (), "a.pth")
