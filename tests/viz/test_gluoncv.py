import ast
import importlib.util
from pathlib import Path

import mxnet as mx
import numpy as np
import pytest

from gluonseg import UserError
from gluonseg.viz import DeNormalize, get_color_pallete


@pytest.mark.parametrize("convert", [np.array, mx.nd.array, lambda ids: mx.nd.array([ids])])
def test_voc_masks_get_voc_colors(convert):
    labels = convert([[0, 15], [-1, 255]])
    image = get_color_pallete(labels, "pascal_voc")
    assert np.asarray(image).tolist() == [[0, 15], [255, 255]]
    assert np.asarray(image.convert("RGB")).tolist() == [
        [[0, 0, 0], [192, 128, 128]],
        [[224, 224, 192]] * 2,
    ]
    assert labels.min() == -1


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32", "int16", "float32"])
def test_ids_of_any_type(dtype):
    assert np.asarray(get_color_pallete(np.array([[15, 255]], dtype))).tolist() == [[15, 255]]


def test_ade20k_matches_the_palette_in_gluoncv():
    if (spec := importlib.util.find_spec("gluoncv")) is None:
        pytest.skip("needs gluoncv")
    module = ast.parse((Path(spec.origin).parent / "utils/viz/segmentation.py").read_text())
    tables = {node.targets[0].id: node.value for node in module.body if isinstance(node, ast.Assign)}
    image = get_color_pallete(np.arange(-1, 150)[None], "ade20k")
    assert np.asarray(image).tolist() == [list(range(151))]
    assert np.asarray(image.convert("RGB")).ravel().tolist() == ast.literal_eval(tables["adepallete"])


def test_logits_and_unknown_data_sets_are_refused():
    with pytest.raises(UserError, match="argmax"):
        get_color_pallete(np.zeros((1, 21, 4, 4)))
    with pytest.raises(UserError, match="pascal_voc"):
        get_color_pallete(np.zeros((4, 4)), "pascal")


def test_denormalize_undoes_normalize():
    mean, std = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    image = np.random.default_rng(0).random((3, 4, 5))
    normalised = mx.gluon.data.vision.transforms.Normalize(mean, std)(mx.nd.array(image))
    assert np.allclose(DeNormalize(mean, std)(normalised).asnumpy(), image, atol=1e-6)
    assert np.allclose(DeNormalize(mean, std)(normalised.asnumpy()), image, atol=1e-6)
