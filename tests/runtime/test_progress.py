import pytest

from gluonseg.runtime import progress


@pytest.mark.parametrize(
    ("total", "expected"), [(7, ["Tiles: 3 of 7", "Tiles: 6 of 7"]), (None, ["Tiles: 3", "Tiles: 6"])]
)
def test_progress_is_logged_at_intervals_without_a_terminal(monkeypatch, capsys, total, expected):
    items = []
    monkeypatch.setattr(progress, "monotonic", lambda: 0.4 * progress.LOG_INTERVAL_SECONDS * len(items))
    for item in progress.track_progress(iter(range(7)), "Tiles", total):
        items.append(item)
    assert items == list(range(7)) and capsys.readouterr().err.splitlines() == expected
