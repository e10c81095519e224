import json
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
from matplotlib.cbook import get_sample_data
from PIL import Image

from gluonseg import UserError
from gluonseg.data.transforms.preprocessing import Preprocessing
from gluonseg.inference.export import export_onnx, operators, quantization
from gluonseg.model_zoo import load_model
from tests.inference.export.support import (
    compute_expected_logits,
    convert_to_nchw,
    create_five_band_images,
    create_perturbed_model,
    create_rgb_images,
)
from tests.model_zoo.support import CASES, assert_close, create_band_preprocessing

onnxruntime = pytest.importorskip("onnxruntime", reason="ONNX Runtime has no build for this Python")

PHOTO_PATH = get_sample_data("grace_hopper.jpg", asfileobj=False)


def load_runner(path):
    session = onnxruntime.InferenceSession(path)
    return lambda images: session.run(["logits"], {"image": convert_to_nchw(images)})[0]


def assert_agrees(model, path, shapes):
    run = load_runner(path)
    for shape in shapes:
        images = create_rgb_images(*shape)
        assert_close(run(images), compute_expected_logits(model, images))


def get_input_shape(onnx_model):
    (image,) = onnx_model.graph.input
    return [axis.dim_param or axis.dim_value for axis in image.type.tensor_type.shape.dim]


@pytest.mark.parametrize("case", [*CASES, ("fcn", "resnet50_v1s"), ("fcn8s", "alexnet")], ids="-".join)
def test_every_model_agrees_at_other_sizes(case, tmp_path):
    model, path = create_perturbed_model(*case, aux=True), tmp_path / "model.onnx"
    export_onnx(model, path)
    assert_agrees(model, path, [(1, 32, 32), (2, 45, 83)])
    path.unlink()


@pytest.mark.parametrize("size", [(), (56, 84)], ids=["dynamic", "fixed"])
@pytest.mark.parametrize("case", CASES[:4], ids="-".join)
def test_openvino_agrees(case, size, tmp_path):
    openvino = pytest.importorskip("openvino", reason="needs `make peers`")
    model, images = create_perturbed_model(*case), create_rgb_images(1, 56, 84)
    export_onnx(model, tmp_path / "model.onnx", size=size)
    compiled = openvino.Core().compile_model(
        tmp_path / "model.onnx", "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
    )
    assert_close(compiled(convert_to_nchw(images))[0][0], compute_expected_logits(model, images)[0])


@pytest.mark.parametrize(
    "options",
    [
        {"preprocessing": Preprocessing(size=0.35, multiple=14), "align_corners": True},
        {"preprocessing": Preprocessing(size=1.5)},
        {"preprocessing": Preprocessing((0.5, 0.4, 0.3), (0.1, 0.2, 0.3), "short", 48, 8)},
        {"preprocessing": Preprocessing(resize="long", size=100), "pad_input": False},
        {"preprocessing": Preprocessing(resize="square", size=64)},
    ],
)
def test_the_graph_resizes_as_prediction_does(options, tmp_path):
    model = create_perturbed_model(output_stride=32, **options)
    export_onnx(model, tmp_path / "model.onnx")
    shapes = [(1, 1, 1), (1, 20, 31), (2, 56, 56), (1, 56, 90), (1, 97, 103), (1, 35, 140), (1, 220, 301)]
    assert_agrees(model, tmp_path / "model.onnx", shapes)


@pytest.mark.parametrize("bands", [(), (4, 2)])
def test_the_graph_selects_bands_and_replaces_nodata_and_outliers(bands, tmp_path):
    preprocessing = create_band_preprocessing(len(bands) or 5, bands, size=0.75)
    model = create_perturbed_model("detail", "resnet18", preprocessing=preprocessing)
    export_onnx(model, tmp_path / "model.onnx")
    images = create_five_band_images(2, 60, 75)
    expected = compute_expected_logits(model, images[..., [3, 1]] if bands else images)
    assert_close(load_runner(tmp_path / "model.onnx")(images), expected)


def test_the_file_is_valid_and_has_metadata(tmp_path):
    model = create_perturbed_model(output_stride=32)
    export_onnx(model, tmp_path / "model.onnx")
    onnx_model = onnx.load(tmp_path / "model.onnx")
    onnx.checker.check_model(onnx_model, full_check=True)
    metadata = {entry.key: json.loads(entry.value) for entry in onnx_model.metadata_props}
    assert metadata["classes"] == list(model.spec.label_map.classes)
    assert metadata["palette"] == [[1, 2, 3], [4, 5, 6], [7, 8, 9]]
    assert get_input_shape(onnx_model) == ["batch", 3, "height", "width"]


@pytest.mark.parametrize(
    "case", [("realtime", "mobilenetv3_small"), ("detail", "dinov2_small")], ids="-".join
)
def test_a_fixed_size_graph_is_static_and_does_not_resize_its_input(case, tmp_path):
    model = create_perturbed_model(*case, preprocessing=Preprocessing(size=2))
    export_onnx(model, tmp_path / "model.onnx", size=(45, 64))
    onnx_model = onnx.load(tmp_path / "model.onnx")
    onnx.checker.check_model(onnx_model, full_check=True)
    assert get_input_shape(onnx_model) == [1, 3, 45, 64]
    assert {node.domain for node in onnx_model.graph.node} == {""}
    assert "Shape" not in {node.op_type for node in onnx_model.graph.node}
    images = create_rgb_images(1, 45, 64)
    expected = compute_expected_logits(model, images, (45, 64))
    assert_close(load_runner(tmp_path / "model.onnx")(images), expected)


@pytest.mark.parametrize(("size", "message"), [((64,), "a height and a width"), ((60, 64), r"\[56, 70\]")])
def test_an_invalid_size_is_refused(size, message, tmp_path):
    model = create_perturbed_model(preprocessing=Preprocessing(multiple=14), pad_input=False)
    with pytest.raises(UserError, match=message):
        export_onnx(model, tmp_path / "model.onnx", size=size)


@pytest.mark.parametrize("size", [(), (150, 128)])
def test_int8_is_smaller_and_predicts_similar_labels(size, tmp_path):
    model, photo = load_model("fcn_resnet50_voc", aux=False), Image.open(PHOTO_PATH).resize((128, 150))
    model.spec = replace(model.spec, preprocessing=Preprocessing())
    photo.save(tmp_path / "photo.png")
    export_onnx(model, tmp_path / "int8.onnx", size=size, calibrate=[tmp_path])
    assert (tmp_path / "int8.onnx").stat().st_size < 36e6  # The model has 33 million parameters.
    images = np.array(photo)[None, :, ::-1]
    labels = load_runner(tmp_path / "int8.onnx")(images).argmax(1)
    assert np.mean(labels == compute_expected_logits(model, images).argmax(1)) > 0.9
    assert len(np.unique(labels)) > 1


def test_an_inaccurate_int8_graph_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr(quantization, "MIN_MIOU", 1.01)
    with pytest.raises(UserError, match="the int8 graph scores"):
        export_onnx(create_perturbed_model(), tmp_path / "a.onnx", size=(32, 32), calibrate=[PHOTO_PATH])
    assert not list(tmp_path.iterdir())


def test_a_graph_that_disagrees_is_not_written(tmp_path, monkeypatch):
    path = tmp_path / "model.onnx"
    path.write_text("previous")
    monkeypatch.setitem(operators.OPERATORS, "Dropout", lambda builder, node, x: builder.add("Mul", x, 1.001))
    with pytest.raises(UserError, match="differ from MXNet's"):
        export_onnx(create_perturbed_model(), path, overwrite=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["previous"]


def test_a_diverged_model_is_not_written(tmp_path):
    model = create_perturbed_model()
    model.head.classifier.bias.data()[:] = np.nan
    with pytest.raises(UserError, match="not finite"):
        export_onnx(model, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(UserError, match=r'pip install "\.\[onnx\]"'):
        export_onnx(None, tmp_path / "model.onnx")
