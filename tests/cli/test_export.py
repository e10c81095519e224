from importlib.util import find_spec

import onnx
import pytest

from gluonseg.cli import main
from gluonseg.data import LabelMap
from gluonseg.model_zoo import Spec, build_model, save_model

needs_runtime = pytest.mark.skipif(not find_spec("onnxruntime"), reason="needs ONNX Runtime")


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    path = tmp_path_factory.mktemp("run") / "model_best.params"
    spec = Spec("fcn", "resnet18", LabelMap.of_classes(["a", "b"]), output_stride=32)
    save_model(build_model(spec, pretrained_base=False), path)
    return path


def run_export(weights, output, *flags):
    return main(["export", "--weights", str(weights), "-o", str(output), *flags])


@needs_runtime
def test_a_file_is_replaced_only_with_overwrite(weights, tmp_path, capsys):
    path = tmp_path / "model.onnx"
    path.write_text("previous")
    assert run_export(weights, path) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert path.read_text() == "previous"
    assert run_export(weights, path, "--overwrite") == 0
    onnx.checker.check_model(path)


def test_the_mxnet_format_is_a_pair(weights, tmp_path):
    assert run_export(weights, tmp_path / "new" / "model", "--format", "mxnet") == 0
    assert {file.name for file in (tmp_path / "new").iterdir()} == {"model-0000.params", "model-symbol.json"}


@needs_runtime
def test_a_run_directory_resolves_to_its_best_model(weights, tmp_path):
    assert run_export(weights.parent, tmp_path / "model.onnx") == 0
    assert run_export(weights.parent, weights, "--overwrite") == 2


@needs_runtime
def test_neither_the_checkpoint_nor_a_directory_is_ever_replaced(weights, capsys):
    assert run_export(weights, weights, "--overwrite") == 2
    assert "checkpoint" in capsys.readouterr().err
    assert run_export(weights, weights.parent, "--overwrite") == 2
    assert "is a directory" in capsys.readouterr().err


@needs_runtime
def test_size_fixes_the_input_shape(weights, tmp_path):
    assert run_export(weights, tmp_path / "model.onnx", "--size", "40", "64") == 0
    dimensions = onnx.load(tmp_path / "model.onnx").graph.input[0].type.tensor_type.shape.dim
    assert [axis.dim_value for axis in dimensions] == [1, 3, 40, 64]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--int8"], "pass --calibrate"),
        (["--calibrate", "."], "only with --int8"),
        (["--format", "mxnet", "--size", "64", "64"], "--size applies only to --format onnx"),
    ],
)
def test_inconsistent_flags_are_refused(flags, message, weights, tmp_path, capsys):
    assert run_export(weights, tmp_path / "model.onnx", *flags) == 2
    assert message in capsys.readouterr().err
