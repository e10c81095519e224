import json

import mxnet as mx
import pytest

from gluonseg import UserError
from gluonseg.inference.export import export_symbol
from tests.inference.export.support import (
    compute_expected_logits,
    convert_to_nchw,
    create_five_band_images,
    create_perturbed_model,
    create_rgb_images,
)
from tests.model_zoo.support import assert_close, create_band_preprocessing

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def run_with_plain_mxnet(prefix, images):
    symbol, arguments, states = mx.model.load_checkpoint(str(prefix), 0)
    arguments["data"] = mx.nd.array(convert_to_nchw(images))
    return symbol.bind(mx.cpu(), arguments, aux_states=states).forward()[0]


@pytest.mark.parametrize("pad_input", [False, True])
@pytest.mark.parametrize("case", [("fcn", "resnet18"), ("detail", "dinov2_small")], ids="-".join)
def test_plain_mxnet_runs_the_pair(case, pad_input, tmp_path):
    model, images = create_perturbed_model(*case, pad_input=pad_input), create_rgb_images(2, 42, 70)
    export_symbol(model, tmp_path / "model")
    expected = compute_expected_logits(model, images, (42, 70))
    assert_close(run_with_plain_mxnet(tmp_path / "model", images), expected)
    attributes = mx.sym.load(str(tmp_path / "model-symbol.json")).attr_dict()["data"]
    assert json.loads(attributes["__classes__"]) == list(model.spec.label_map.classes)


@pytest.mark.parametrize("bands", [(), (4, 2)])
def test_the_graph_selects_bands_and_replaces_nodata_and_outliers(bands, tmp_path):
    model = create_perturbed_model(preprocessing=create_band_preprocessing(len(bands) or 5, bands))
    export_symbol(model, tmp_path / "model")
    images = create_five_band_images(2, 33, 45)
    expected = compute_expected_logits(model, images[..., [3, 1]] if bands else images)
    assert_close(run_with_plain_mxnet(tmp_path / "model", images), expected)


def test_one_existing_file_of_the_pair_is_not_replaced(tmp_path):
    (tmp_path / "model-0000.params").touch()
    with pytest.raises(UserError, match="overwrite=True"):
        export_symbol(None, tmp_path / "model")
