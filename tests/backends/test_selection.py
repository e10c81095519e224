import subprocess
import sys

import pytest

from gluonseg import UserError
from gluonseg.backends import select_backend, selection
from gluonseg.options import use_flag_syntax


@pytest.fixture
def set_gpu_counts(monkeypatch):
    def set_counts(torch, mxnet=0, has_driver=True):
        monkeypatch.setattr(selection, "has_gpu_driver", lambda: has_driver)
        monkeypatch.setattr(selection, "get_gpu_count", {"torch": torch, "mxnet": mxnet}.get)

    return set_counts


@pytest.mark.parametrize(
    ("gpu_counts", "options", "expected"),
    [
        ((0, 0), {}, "mxnet cpu:0"),
        ((2, 0), {}, "torch gpu:0 gpu:1"),
        ((2, 2), {"ngpus": 1}, "torch gpu:0"),
        ((0, 2), {}, "mxnet gpu:0 gpu:1"),
        ((2, 2), {"backend": "mxnet", "devices": "gpu:1"}, "mxnet gpu:1"),
        ((2, 0), {"ngpus": 0}, "mxnet cpu:0"),
        ((2, 0), {"cuda": False}, "mxnet cpu:0"),
        ((2, 0), {"devices": "cpu:0, cpu:1"}, "mxnet cpu:0 cpu:1"),
        ((0, 0), {"backend": "torch"}, "torch cpu:0"),
    ],
)
def test_selection(set_gpu_counts, gpu_counts, options, expected):
    set_gpu_counts(*gpu_counts)
    backend = select_backend(**options)
    assert " ".join([backend.name, *map(str, backend.devices)]) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ngpus": 2}, "--ngpus 2 needs 2 GPU"),
        ({"devices": "gpu:1"}, "--devices gpu:1 needs 2 GPU"),
        ({"devices": "tpu", "option_name": "device"}, "--device tpu: 'tpu' is not a device"),
        ({"devices": ""}, "not a device"),
        ({"devices": "gpu,cpu"}, "mixes"),
        ({"backend": "jax"}, "Unknown --backend 'jax'"),
    ],
)
def test_errors_name_the_flag(set_gpu_counts, options, message):
    set_gpu_counts(1)
    with use_flag_syntax(), pytest.raises(UserError, match=message):
        select_backend(**options)


def test_a_machine_with_an_idle_gpu_is_told_how_to_use_it(set_gpu_counts, monkeypatch, capsys):
    set_gpu_counts(0)
    monkeypatch.setattr(selection, "find_spec", lambda name: None)
    assert select_backend().name == "mxnet"
    assert 'pip install ".[gpu]"' in capsys.readouterr().err


def test_a_cpu_user_never_imports_torch():
    script = "import sys, gluonseg; gluonseg.train; gluonseg.load('fcn_resnet18_camvid', device='cpu'); "
    subprocess.run([sys.executable, "-c", script + "sys.exit('torch' in sys.modules)"], check=True)
