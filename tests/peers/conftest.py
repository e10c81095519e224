import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(scope="session")
def peer_directory(tmp_path_factory):
    """The directory with the files that PyTorch's libraries wrote."""
    if not (python := os.environ.get("GLUONSEG_PEERS_PYTHON")):
        pytest.skip("needs a Python with torchvision, transformers, timm and smp (set GLUONSEG_PEERS_PYTHON)")
    directory = tmp_path_factory.mktemp("peers")
    subprocess.run([python, Path(__file__).with_name("references.py"), directory], check=True)
    yield directory
    shutil.rmtree(directory)


@pytest.fixture(scope="session")
def results(peer_directory):
    return dict(np.load(peer_directory / "results.npz"))
