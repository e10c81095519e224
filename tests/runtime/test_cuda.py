import sys

import pytest

from gluonseg.runtime import cuda


@pytest.mark.parametrize(("distribution", "expected"), [("mxnet-cu112", ["libcudnn.so.8"]), ("mxnet", [])])
def test_libraries_are_preloaded_only_for_the_cuda_build(tmp_path, monkeypatch, distribution, expected):
    for name in ("mxnet/__init__.py", "nvidia/__init__.py", "nvidia/cudnn/lib/libcudnn.so.8"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    (tmp_path / "mxnet/distribution.txt").write_text(distribution)
    loaded_paths = []
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("mxnet", "nvidia"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.setattr(cuda.ctypes, "CDLL", loaded_paths.append)
    cuda.preload_mxnet_libraries()
    assert loaded_paths == [str(tmp_path / "nvidia/cudnn/lib" / name) for name in expected]


@pytest.mark.parametrize(("visible_devices", "expected"), [("0", True), ("", False), ("-1", False)])
def test_hidden_gpus_count_as_no_driver(monkeypatch, visible_devices, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible_devices)
    monkeypatch.setattr(cuda.ctypes, "CDLL", lambda name: None)
    assert cuda.has_gpu_driver() == expected
