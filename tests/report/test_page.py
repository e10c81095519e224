import os
import shlex
import shutil
import subprocess
from collections import Counter
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

from gluonseg.data import LabelMap
from gluonseg.metrics import BoundaryIoU, ConfusionMatrix
from gluonseg.report import Examples, TensorBoardWriter, write_report

HISTORY = [
    {"step": 10, "epoch": 0, "seconds": 1.0, "train_loss": 2.0, "train_miou": 0.1, "lr": 0.1},
    {
        "step": 20,
        "epoch": 1,
        "seconds": 2.0,
        "train_loss": 1.0,
        "train_miou": 0.4,
        "val_loss": 1.2,
        "val_miou": 0.3,
    },
]
HTML_LIKE_TEXT = {
    "title": "</title><script>",
    "command": "gluonseg train <script> && x",
    "facts": {"<script>": "<script>"},
}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts = Counter(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags[tag] += 1
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data.strip())


def assert_complete(page, results):
    assert page.tags["script"] == 0
    assert page.tags["polyline"] == 4
    assert page.tags["tr"] == len(results["label_map"].classes) + 1
    assert page.links and all(link.startswith("data:image/") for link in page.links)
    expected = {
        *results["label_map"].classes,
        results["label_map"].describe(),
        HTML_LIKE_TEXT["command"],
        "<script>",
    }
    assert expected | {r'"><script>0\udcff.jpg', "84.6", "91.7"} <= set(page.texts)  # IoU is 1100 / 1300


@pytest.mark.parametrize("class_count", [2, 300])
def test_the_report_is_complete_and_names_stay_text(class_count, create_results, tmp_path):
    results = create_results(class_count)
    write_report(tmp_path / "report.html", history=HISTORY, **HTML_LIKE_TEXT, **results)
    assert_complete(Page((tmp_path / "report.html").read_text("utf-8")), results)
    assert os.listdir(tmp_path) == ["report.html"]


@pytest.mark.parametrize("results", [{}, {"confusion": ConfusionMatrix("ab"), "examples": Examples(2)}])
def test_a_report_can_be_written_before_there_are_results(results, tmp_path):
    write_report(tmp_path / "report.html", label_map=LabelMap.of_classes("ab"), **HTML_LIKE_TEXT, **results)
    page = Page((tmp_path / "report.html").read_text("utf-8"))
    assert HTML_LIKE_TEXT["command"] in page.texts
    assert "nan" not in page.texts and not page.links


def test_the_boundary_score_is_shown(create_results, tmp_path):
    boundary = BoundaryIoU(2)
    boundary.counts[:] = [[1, 3], [4, 4], [4, 4]]
    write_report(tmp_path / "report.html", boundary=boundary, **HTML_LIKE_TEXT, **create_results(2))
    assert {"Boundary IoU", "14.3", "60.0", "37.1"} <= set(Page((tmp_path / "report.html").read_text()).texts)


@pytest.mark.parametrize(
    "shape", [(1, 1, 3), (1, 4000, 3), (4000, 1, 3), (8, 4000, 1), (3, 3, 7), (2, 900, 2)]
)
@pytest.mark.parametrize("value", [0, np.nan])
def test_thin_and_odd_images_are_shown(shape, value, tmp_path):
    labels, label_map, examples = np.zeros(shape[:2], np.int16), LabelMap.of_classes("ab"), Examples(2)
    examples.add("thin", np.full(shape, value, np.float32), labels, labels + 1)
    write_report(tmp_path / "report.html", label_map=label_map, examples=examples, **HTML_LIKE_TEXT)
    assert Page((tmp_path / "report.html").read_text()).tags["img"] == 8
    writer = TensorBoardWriter(tmp_path)
    writer.write_examples(1, examples, label_map)
    writer.close()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_chromium_shows_it(create_results, tmp_path):
    results, report, screenshot = create_results(2), tmp_path / "report.html", tmp_path / "screenshot.png"
    write_report(report, history=HISTORY, **HTML_LIKE_TEXT, **results)
    flags = shlex.split(
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --window-size=1200,3000 --dump-dom"
    ) + ["--no-sandbox"] * (os.geteuid() == 0)
    command = ["chromium", *flags, f"--user-data-dir={tmp_path}/profile", f"--screenshot={screenshot}"]
    assert_complete(
        Page(subprocess.check_output([*command, report.as_uri()], encoding="utf-8", timeout=180)), results
    )
    pixels = np.asarray(Image.open(screenshot).convert("RGB"))
    for color in [(128, 128, 128), results["label_map"].palette[1]]:  # a photo and a mask were decoded
        assert (pixels == color).all(-1).sum() > 20_000
