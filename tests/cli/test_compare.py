import json

import pytest

from gluonseg.cli import main


def write_run(directory, mious, **config):
    directory.mkdir(parents=True)
    rows = [{"step": 10 * n, "seconds": 2.0 * n, "val_miou": miou} for n, miou in enumerate(mious, 1)]
    (directory / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (directory / "config.json").write_text(
        json.dumps({"dataset": "roads", "checkname": directory.name} | config)
    )


@pytest.fixture(autouse=True)
def write_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_run(tmp_path / "runs/roads/fcn/<script>", [0.2, 0.5, 0.4], lr=0.1)
    write_run(tmp_path / "runs/roads/unet/default", [0.3, None, 0.625], lr=0.01)
    write_run(tmp_path / "runs/roads/unet/default/overwritten_run", [0.9])


def test_runs_are_ranked_with_the_options_that_differ(capsys):
    assert main(["compare", "runs", "runs/roads/unet/default/config.json", "--json"]) == 0
    output = json.loads(capsys.readouterr().out)
    keys = ("name", "best_miou", "best_step", "last_miou", "seconds", "options")
    assert [[run[key] for key in keys] for run in output["runs"]] == [
        ["unet/default", 0.625, 30, 0.625, 6, {"lr": 0.01}],
        ["fcn/<script>", 0.5, 20, 0.4, 6, {"lr": 0.1}],
    ]
    assert output["warning"] is None


def test_the_page_has_a_line_for_each_validated_run(tmp_path, capsys):
    write_run(tmp_path / "runs/cells/fcn/new", [], dataset="cells")
    with (tmp_path / "runs/roads/unet/default/metrics.jsonl").open("a") as file:
        file.write('{"step": 4')
    assert main(["compare", "runs"]) == 0
    output, page = capsys.readouterr(), (tmp_path / "comparison.html").read_text()
    assert "62.5" in output.out and "differ in dataset" in output.err
    assert page.count("<polyline") == 2 and "62.5" in page and "<script" not in page


def test_only_an_earlier_page_is_replaced(tmp_path):
    assert main(["compare", "runs"]) == main(["compare", "runs"]) == 0
    (tmp_path / "comparison.html").write_text("notes")
    assert main(["compare", "runs"]) == 2 and (tmp_path / "comparison.html").read_text() == "notes"


@pytest.mark.parametrize("content", ["not JSON\n", "[1]\n", '{"val_miou": 1}\n', None])
def test_a_missing_or_damaged_run_is_named(tmp_path, capsys, content):
    if content:
        (tmp_path / "other").mkdir()
        (tmp_path / "other/metrics.jsonl").write_text(content)
    assert main(["compare", "runs", "other"]) == 2 and "other" in capsys.readouterr().err
