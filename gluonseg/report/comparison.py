"""Several training runs in one table and one plot."""

import json
import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gluonseg.errors import UserError
from gluonseg.files import PathLike
from gluonseg.metrics import percent
from gluonseg.report import charts
from gluonseg.report.rendering import write_page

_METRICS_NAME, _CONFIG_NAME = "metrics.jsonl", "config.json"
_MAX_SEARCH_DEPTH = 3  # runs/<data set>/<model>/<checkname>
_UNCOMPARED_OPTIONS = {"checkname", "runs_dir", "overwrite", "resume"}
# Runs that differ in one of these were validated on different images or classes.
_VALIDATION_OPTIONS = (
    *("dataset", "images", "masks", "missing_masks", "split_lists", "val_fraction", "split_seed"),
    *("train_split", "ignore", "label_map"),
)


@dataclass(frozen=True)
class RunSummary:
    name: str
    directory: Path
    config: dict[str, Any]
    history: list[dict[str, float]]

    def get_scores(self) -> dict[str, float | None]:
        """Return the run's length, and the scores of its best and its last validation."""
        validations = [row for row in self.history if math.isfinite(row.get("val_miou", math.nan))]
        best = max(validations, key=lambda row: row["val_miou"], default={})
        last = self.history[-1] if self.history else {}
        return {
            "best_miou": best.get("val_miou"),
            "best_step": best.get("step"),
            "best_pixel_accuracy": best.get("val_pixel_accuracy"),
            "last_miou": validations[-1]["val_miou"] if validations else None,
            "steps": last.get("step"),
            "seconds": last.get("seconds"),
        }


@dataclass(frozen=True)
class RunComparison:
    runs: list[RunSummary]
    """Ordered by their best validation mIoU, highest first."""

    def get_differing_options(self) -> list[str]:
        """Return the options whose values differ between the runs that record them."""
        names = dict.fromkeys(name for run in self.runs for name in run.config)
        return [
            name
            for name in names
            if name not in _UNCOMPARED_OPTIONS
            and len({json.dumps(run.config[name]) for run in self.runs if name in run.config}) > 1
        ]

    def get_warning(self) -> str:
        """Return why the scores are not comparable, or an empty string."""
        names = ", ".join(name for name in self.get_differing_options() if name in _VALIDATION_OPTIONS)
        return names and f"The runs differ in {names}, so they may have been scored on different data."

    def format_table(self) -> list[list[str]]:
        """Return the table as text: a header row, then a row for each run."""
        rows = [["Run", "Best mIoU", "At step", "Pixel accuracy", "Last mIoU", "Steps", "Seconds"]]
        for run in self.runs:
            best_miou, best_step, accuracy, last_miou, steps, seconds = run.get_scores().values()
            counts = ["n/a" if count is None else f"{count:,.0f}" for count in (best_step, steps, seconds)]
            rows.append(
                [run.name, percent(best_miou), counts[0], percent(accuracy), percent(last_miou), *counts[1:]]
            )
        return rows

    def format_options(self) -> list[list[str]]:
        """Return a row for each differing option: its name, then its value in each run."""
        return [
            [name, *(_format_value(run.config.get(name)) for run in self.runs)]
            for name in self.get_differing_options()
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return the output of ``gluonseg compare --json``."""
        names = self.get_differing_options()
        runs = [
            {
                "name": run.name,
                "directory": str(run.directory),
                **run.get_scores(),
                "options": {name: run.config.get(name) for name in names},
            }
            for run in self.runs
        ]
        return {"runs": runs, "warning": self.get_warning() or None}

    def write_page(self, path: PathLike) -> None:
        """Write the table and the plot of validation mIoU against time as one HTML file."""
        series = {
            run.name: charts.extract_points(run.history, "seconds", "val_miou") * (1, 100)
            for run in self.runs
        }
        chart = charts.create_line_chart("Validation mIoU (%)", "seconds", series, from_zero=False)
        write_page(path, "comparison.html", title="Comparison of runs", comparison=self, chart=chart)


def compare_runs(paths: Iterable[PathLike]) -> RunComparison:
    """Read runs for comparison. A path is a run's directory, one of its files, or a parent of runs."""
    directories = list(dict.fromkeys(directory for path in paths for directory in _find_runs(Path(path))))
    if not directories:
        raise UserError("There is no run to compare.")
    runs = map(_read_run, directories, _create_names(directories), strict=True)
    return RunComparison(sorted(runs, key=lambda run: -(run.get_scores()["best_miou"] or 0)))


def _find_runs(path: Path) -> list[Path]:
    directory = Path(os.path.abspath(path.expanduser()))
    if directory.is_file():
        directory = directory.parent
    runs: list[Path] = []
    for depth in range(1 if path.is_file() else _MAX_SEARCH_DEPTH + 1):
        found = sorted(metrics.parent for metrics in directory.glob("*/" * depth + _METRICS_NAME))
        runs += [run for run in found if run.parent not in runs]  # A run may hold the one that it replaces.
    if not runs:
        raise UserError(f"{path} is not a run's directory and contains none: there is no {_METRICS_NAME}.")
    return runs


def _create_names(directories: Sequence[Path]) -> list[str]:
    """Return each path below the directories' common parent."""
    parent = os.path.commonpath([directory.parent for directory in directories])
    return [directory.relative_to(parent).as_posix() for directory in directories]


def _read_run(directory: Path, name: str) -> RunSummary:
    config_path = directory / _CONFIG_NAME
    try:
        config = dict(json.loads(config_path.read_bytes())) if config_path.is_file() else {}
        # A run in progress may have written only a part of its last line.
        lines = (directory / _METRICS_NAME).read_bytes().split(b"\n")[:-1]
        history = [
            {key: value for key, value in json.loads(line).items() if isinstance(value, int | float)}
            for line in lines
            if line.strip()
        ]
        if not all("step" in row and "seconds" in row for row in history):
            raise ValueError("a row has no step or no seconds")
    except (ValueError, TypeError, AttributeError) as error:
        raise UserError(
            f"The {_METRICS_NAME} or {_CONFIG_NAME} in {directory} is damaged ({error})."
        ) from error
    return RunSummary(name, directory, config, history)


def _format_value(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(_format_value, value)) or "-"
    return "-" if value is None else f"{value:g}" if isinstance(value, float) else str(value)
