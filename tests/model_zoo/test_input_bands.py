import numpy as np
import pytest
from safetensors.numpy import save_file

from gluonseg.model_zoo import build_model, load_model, save_model
from gluonseg.model_zoo.input_bands import compute_band_mixing
from gluonseg.model_zoo.parameters import get_parameter_arrays
from gluonseg.weights.checkpoint import read_checkpoint
from tests.model_zoo.support import assert_close, create_band_preprocessing, create_input, create_tiny_model


@pytest.mark.parametrize(
    ("band_count", "expected"),
    [
        (1, [[1], [1], [1]]),
        (2, [[1], [2], [1]]),
        (3, [[1], [2], [3]]),
        (5, [[1, 4], [2, 5], [3]]),
        (12, [[1, 2, 7, 8], [3, 4, 9, 10], [5, 6, 11, 12]]),
    ],
)
def test_each_colour_is_a_mean_of_these_bands(band_count, expected):
    mixing = compute_band_mixing(3, band_count)
    assert [(row.nonzero()[0] + 1).tolist() for row in mixing] == expected
    np.testing.assert_allclose(mixing.sum(axis=1), 1)


def test_a_pretrained_backbone_receives_the_mixed_bands_and_can_be_omitted(tmp_path):
    rgb_model = create_tiny_model(seed=1)
    save_file(get_parameter_arrays(rgb_model.backbone), tmp_path / "model.safetensors")
    model = build_model(create_tiny_model(preprocessing=create_band_preprocessing(4)).spec, str(tmp_path))
    x = create_input(1, 4, 32, 32)
    rgb = x[:, :3].copy()
    rgb[:, 0] = (x[:, 0] + x[:, 3]) / 2
    assert_close(model.backbone(x)[-1], rgb_model.backbone(rgb)[-1])

    save_model(model, tmp_path / "a.params", omit_backbone=str(tmp_path))
    assert not any(name.startswith("backbone.") for name in read_checkpoint(tmp_path / "a.params").params)
    assert_close(load_model(tmp_path / "a.params")(x)[0], model(x)[0], 1e-6)


def test_backbone_weights_with_the_same_band_count_are_used_unchanged(tmp_path):
    source = create_tiny_model(seed=1, preprocessing=create_band_preprocessing(4))
    save_file(arrays := get_parameter_arrays(source.backbone), tmp_path / "model.safetensors")
    np.testing.assert_equal(get_parameter_arrays(build_model(source.spec, str(tmp_path)).backbone), arrays)
