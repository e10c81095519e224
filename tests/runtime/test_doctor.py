from types import SimpleNamespace

import pytest

from gluonseg.runtime import doctor
from gluonseg.runtime.doctor import ProbeResult

H100, V100 = "NVIDIA H100 PCIe, 9.0", "Tesla V100, 7.0"
WORKING_MXNET = ProbeResult({"version": "1.9.1", "GPUs": 0}, "")


def create_torch_result(gpu_count=0, cuda="13.0", stderr=""):
    return ProbeResult({"version": "2.11.0", "GPUs": gpu_count, "CUDA": cuda}, stderr)


@pytest.fixture
def diagnose(tmp_path, monkeypatch):
    def run(gpu="No devices were found", mxnet=WORKING_MXNET, torch=None, is_cuda_build=False, packages=()):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{gpu}'\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        distributions = [SimpleNamespace(name=name, version="1") for name in packages]
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.setattr(doctor, "find_spec", lambda name: torch)
        monkeypatch.setattr(doctor, "_run_probe", lambda code: torch if "torch" in code else mxnet)
        monkeypatch.setattr(doctor.metadata, "distributions", lambda: distributions)
        monkeypatch.setattr(doctor.cuda, "is_mxnet_cuda_build", lambda: is_cuda_build)
        return doctor.diagnose_installation()

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return run


@pytest.mark.parametrize("setup", [{}, {"gpu": H100, "torch": create_torch_result(1)}])
def test_a_working_installation_has_no_messages(diagnose, setup):
    diagnosis = diagnose(**setup)
    assert diagnosis.problems == diagnosis.notes == []


@pytest.mark.parametrize(
    ("setup", "expected"),
    [
        ({"gpu": H100}, 'run `pip install ".[gpu]"`'),
        ({"gpu": V100}, "run `GLUONSEG_GPU=1 pip install .`"),
        ({"gpu": H100, "torch": create_torch_result(cuda=None)}, "a build without CUDA"),
        (
            {"gpu": H100, "torch": create_torch_result(stderr="a.py:1: UserWarning: old driver\n x")},
            "old driver",
        ),
        ({"is_cuda_build": True}, "MXNet sees no GPU"),
    ],
)
def test_an_idle_gpu_gets_a_note(diagnose, setup, expected):
    diagnosis = diagnose(**setup)
    (note,) = diagnosis.notes
    assert expected in note and not diagnosis.problems


def test_a_hidden_gpu_names_the_variable(diagnose, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "CUDA_VISIBLE_DEVICES=''" in diagnose(gpu=H100, torch=create_torch_result()).notes[0]


@pytest.mark.parametrize(
    ("library", "expected"),
    [
        ("libcuda.so.1", "driver is missing"),
        ("libcudnn.so.8", "'nvidia-cudnn-cu11<9'"),
        ("libquadmath.so.0", "apt install libquadmath0"),
    ],
)
def test_a_missing_library_names_its_package(diagnose, library, expected):
    (problem,) = diagnose(
        mxnet=ProbeResult({}, f"OSError: {library}: cannot open shared object file")
    ).problems
    assert expected in problem


@pytest.mark.parametrize(
    ("setup", "expected"),
    [
        ({"packages": ["mxnet"]}, "pip uninstall -y mxnet`"),
        ({"gpu": H100, "is_cuda_build": True}, "no code for the NVIDIA H100 PCIe"),
        ({"is_cuda_build": True, "torch": create_torch_result()}, "CUDA 11 libraries and PyTorch's"),
        (
            {"gpu": V100, "torch": ProbeResult({}, "AcceleratorError: no kernel image\nhint")},
            "no kernel image",
        ),
    ],
)
def test_conflicts_are_problems(diagnose, setup, expected):
    (problem,) = diagnose(**setup).problems
    assert expected in problem
