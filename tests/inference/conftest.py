import pytest

import gluonseg
from gluonseg.data import draw_dataset
from tests.inference.support import create_segmenter


@pytest.fixture(scope="session")
def drawn_dataset(tmp_path_factory):
    return draw_dataset(tmp_path_factory.mktemp("data") / "shapes", count=14, size=64)


@pytest.fixture(scope="session")
def camvid_segmenter():
    return gluonseg.load("fcn_resnet18_camvid", device="cpu")


@pytest.fixture
def segmenter():
    return create_segmenter()
