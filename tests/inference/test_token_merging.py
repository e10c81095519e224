import numpy as np
import pytest
from matplotlib.cbook import get_sample_data
from PIL import Image

import gluonseg
from gluonseg import UserError
from gluonseg.graph import SizedGraph
from gluonseg.model_zoo.tracing import trace_prediction
from tests.model_zoo.support import create_random_model


@pytest.fixture(scope="module")
def photo():
    return np.array(Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False)).resize((224, 280)))


@pytest.fixture(scope="module")
def exact_result(photo):
    return gluonseg.load(device="cpu").predict(photo, scale=1)


@pytest.mark.parametrize("int8", [False, True])
def test_labels_stay_close_with_the_stored_calibration(int8, photo, exact_result):
    unmerged, merged = (
        gluonseg.load(int8=int8, device="cpu", merge_tokens=flag).predict(photo, scale=1)
        for flag in (False, True)
    )
    assert np.abs(merged.probabilities - unmerged.probabilities).max() > 0.01
    assert np.mean(merged.labels == exact_result.labels) > 0.95 and len(np.unique(merged.labels)) > 1


def test_backends_agree(photo):
    actual, expected = (
        gluonseg.load(device="cpu", backend=backend, merge_tokens=True).predict(photo, scale=1).probabilities
        for backend in ("torch", "mxnet")
    )
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_layers_keep_their_names_and_later_ones_see_fewer_tokens():
    model = create_random_model("detail", "dinov2_small")
    exact, merged = (trace_prediction(model, merge_tokens=flag) for flag in (False, True))
    assert {(node.name, node.op) for node in exact.nodes} < {(node.name, node.op) for node in merged.nodes}
    graph = SizedGraph(merged, [(1, 3, 14 * 7, 14 * 9)])
    token_counts = [graph.get_shape(node)[1] for node in graph.nodes if node.op == "LeakyReLU"]
    assert token_counts == [64] * 2 + [40] * 10


def test_another_backbone_is_refused():
    with pytest.raises(UserError, match="needs a DINOv2 backbone, and this model has resnet18"):
        gluonseg.load("fcn_resnet18_camvid", merge_tokens=True)


def test_evaluation_reports_the_loss(photo, exact_result, capsys):
    evaluation = gluonseg.evaluate(
        "detail_dinov2_small_voc", [(photo, exact_result.labels)], merge_tokens=True, scale=1
    )
    assert 0.9 < evaluation.scores.miou < 1
    assert f"and 100.0 without: a loss of {100 - 100 * evaluation.scores.miou:.2f}" in capsys.readouterr().err
