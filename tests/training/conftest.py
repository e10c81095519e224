import shutil

import pytest

from gluonseg.data import draw_dataset
from gluonseg.training.callbacks import report_writer
from tests.training.support import SMALL_RUN


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """Eight training images, which make two steps an epoch, and two validation images."""
    return draw_dataset(tmp_path_factory.mktemp("data") / "scenes", 12, 64)


@pytest.fixture
def reports(monkeypatch):
    """The keywords of each report, which is not rendered: that would cost more than the steps."""
    calls = []
    monkeypatch.setattr(report_writer, "write_report", lambda path, **keywords: calls.append(keywords))
    return calls


@pytest.fixture
def options(scenes, tmp_path, reports):
    """The options of a run of four steps."""
    yield SMALL_RUN | {"dataset": str(scenes), "runs_dir": str(tmp_path / "runs")}
    shutil.rmtree(tmp_path / "runs", ignore_errors=True)
