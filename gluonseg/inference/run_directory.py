"""The paths of a training run, shared by training and evaluation."""

from pathlib import Path

from gluonseg.data import NAMED_SETS
from gluonseg.files import PathLike


class RunDirectory:
    """A run's ``folder``, with its latest ``checkpoint`` and its ``best`` model."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder).expanduser()
        self.checkpoint = self.folder / "checkpoint.params"
        self.best = self.folder / "model_best.params"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.folder)!r})"

    def __fspath__(self) -> str:
        return str(self.folder)


def get_run_path(runs_dir: PathLike, dataset: PathLike, model: str, checkname: str) -> Path:
    """Return ``runs_dir/<dataset name>/model/checkname``. ``dataset`` is a name or a path."""
    dataset_name = dataset if dataset in NAMED_SETS else Path(dataset).expanduser().resolve().name
    return Path(runs_dir, dataset_name, model, checkname).expanduser()


def resolve_weights_path(weights: PathLike) -> PathLike:
    """Return the best model if ``weights`` is a run directory, else ``weights``."""
    best = RunDirectory(weights).best
    return best if best.is_file() else weights
