"""Finds the packages and selects the build of MXNet. All other metadata is in pyproject.toml."""

import os
import runpy
import sysconfig

from setuptools import find_packages, setup

DEPENDENCIES = [
    "defusedxml>=0.7",
    "filelock",
    "huggingface_hub>=2.10",
    "imagecodecs>=2027.1",
    "jinja2",
    "matplotlib>=3.11",
    "numpy>=2.6",
    "opencv-python-headless>=5.1",
    "pillow>=13.1",
    "pooch>=1.9",
    "psutil",
    "pycocotools",
    "pyyaml>=6",
    "rich",
    "safetensors",
    "scipy>=1.18",
    "tensorboardX",
    "threadpoolctl",
    "tifffile>=2027.1",
    "xxhash",
]
CUDA_LIBRARIES = ["cuda-runtime", "cuda-nvrtc", "cublas", "cufft", "curand", "cusolver", "nccl", "nvtx"]
CUDA_DEPENDENCIES = ["nvidia-cudnn-cu11<9", *(f"nvidia-{name}-cu11" for name in CUDA_LIBRARIES)]

# Not an extra: an extra can only add packages, and the two builds of MXNet have the same file names.
use_cuda = os.environ.get("GLUONSEG_GPU") == "1"
mxnet_directory = runpy.run_path("setup_mxnet.py")["prepare_mxnet"]("mxnet-cu112" if use_cuda else "mxnet")

# The model cards and bundled weights in model_zoo/ are installed as gluonseg/cards/.
setup(
    install_requires=[*DEPENDENCIES, *(CUDA_DEPENDENCIES if use_cuda else [])],
    packages=[
        *find_packages(include=["gluonseg*"]),
        "gluonseg.cards",
        *find_packages(mxnet_directory, include=["mxnet*"]),
    ],
    package_dir={"gluonseg.cards": "model_zoo", "mxnet": str(mxnet_directory / "mxnet")},
    package_data={
        "gluonseg.cards": ["*.json", "*.params"],
        "mxnet": ["lib*.so*", "lib*.dylib"],
        "": ["*.html", "*.txt", "py.typed"],
    },
    options={
        "build": {"build_base": f"build/{mxnet_directory.name}"},  # a shared one would mix the two builds
        "egg_info": {"tag_build": "+cu112" if use_cuda else ""},  # so that installers tell them apart
        "bdist_wheel": {"plat_name": sysconfig.get_platform()},
    },
)
