"""Detection of NVIDIA's driver, and loading of the libraries that MXNet's CUDA build links to."""

import ctypes
import os
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

# Each library and its PyPI package. NVRTC opens its built-ins by name, so they are loaded before it.
LIBRARIES = {
    "libcudart.so.11.0": "nvidia-cuda-runtime-cu11",
    "libcublas.so.11": "nvidia-cublas-cu11",
    "libcufft.so.10": "nvidia-cufft-cu11",
    "libcurand.so.10": "nvidia-curand-cu11",
    "libcusolver.so.11": "nvidia-cusolver-cu11",
    "libcudnn.so.8": "nvidia-cudnn-cu11<9",
    "libnccl.so.2": "nvidia-nccl-cu11",
    "libnvrtc-builtins.so.11.8": "nvidia-cuda-nvrtc-cu11",
    "libnvrtc.so.11.2": "nvidia-cuda-nvrtc-cu11",
    "libnvToolsExt.so.1": "nvidia-nvtx-cu11",
}


def has_gpu_driver() -> bool:
    """Return whether NVIDIA's driver loads and CUDA_VISIBLE_DEVICES does not hide every GPU."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def is_mxnet_cuda_build() -> bool:
    """Read the marker file that setup_mxnet.py writes, because MXNet itself may fail to import."""
    spec = find_spec("mxnet")
    marker = Path(spec.origin).with_name("distribution.txt") if spec and spec.origin else None
    return bool(marker and marker.exists() and marker.read_text().startswith("mxnet-cu"))


def preload_mxnet_libraries() -> None:
    """Load ``LIBRARIES`` by path, because pip installs them outside the dynamic loader's search path."""
    if not is_mxnet_cuda_build():
        return
    spec = find_spec("nvidia")
    for directory in (spec and spec.submodule_search_locations) or ():
        for name in LIBRARIES:
            for path in Path(directory).glob(f"*/lib/{name}"):
                with suppress(OSError):  # MXNet's import then fails with the library's name
                    ctypes.CDLL(str(path))
