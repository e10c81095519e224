import json

import pytest
from safetensors.numpy import save_file

from gluonseg.model_zoo import load_model
from gluonseg.model_zoo.parameters import get_parameter_arrays
from tests.model_zoo.support import TINY_MIT, create_tiny_model


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        (64, (64, 64)),
        ({"height": 64, "width": 64, "shortest_edge": None}, (64, 64)),
        ({"height": 64, "width": 96}, (64, 128)),
        ({"shortest_edge": 64}, (64, 128)),
        ({"longest_edge": 64}, (32, 64)),
    ],
)
def test_the_processor_size_determines_the_working_size(size, expected, tmp_path):
    arrays = get_parameter_arrays(create_tiny_model())
    tensors = {
        name.removeprefix("backbone.")
        .replace("head.", "decode_head.")
        .replace("head.norm.beta", "head.batch_norm.bias"): array
        for name, array in arrays.items()
    }
    save_file(tensors, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "segformer", **vars(TINY_MIT)}))
    (tmp_path / "preprocessor_config.json").write_text(json.dumps({"size": size}))
    spec = load_model(tmp_path).spec
    assert spec.preprocessing.get_working_size(100, 200) == expected
    assert spec.input_multiple == 1
