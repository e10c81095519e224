"""A training run's directory: its lock, its history and its protection against overwriting."""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from filelock import FileLock, Timeout

from gluonseg.errors import UserError
from gluonseg.files import PathLike, write_atomically
from gluonseg.inference import Segmenter, load
from gluonseg.inference.run_directory import RunDirectory, get_run_path
from gluonseg.options import format_option
from gluonseg.runtime.logging import logger
from gluonseg.training.config import TrainConfig

BACKUP_NAME = "overwritten_run"


class Run(RunDirectory):
    """What :func:`train` returns: the paths of a run's files, its history and its best model."""

    def __init__(self, folder: PathLike) -> None:
        super().__init__(folder)
        self.config = self.folder / "config.json"
        self.report = self.folder / "report.html"
        self.metrics = self.folder / "metrics.jsonl"
        self.tensorboard = self.folder / "tensorboard"

    @classmethod
    def from_config(cls, config: TrainConfig) -> Run:
        return cls(get_run_path(config.runs_dir, config.dataset, config.model, config.checkname))

    @property
    def history(self) -> list[dict[str, float]]:
        """The rows of ``metrics.jsonl``."""
        return [json.loads(line) for line in self.metrics.read_text().splitlines()]

    def load(self) -> Segmenter:
        """Return the best model, ready to predict."""
        return load(self.best)

    def check_unused(self) -> None:
        """Refuse a directory in which a new run would replace a model, or a file that no run wrote."""
        if self.checkpoint.exists() or self.best.exists():
            problem = f"holds an earlier run. Continue it with {format_option('resume', self.checkpoint)},"
        elif (paths := self._list_outputs()) and not (
            self.config.is_file() and b'"checkname"' in self.config.read_bytes()
        ):
            problem = f"holds a {paths[0].name} that no run wrote. Move that,"
        else:
            return
        raise UserError(
            f"{self.folder} {problem} give this run another {format_option('checkname')}, "
            f"or replace it with {format_option('overwrite', True)}."
        )

    @contextmanager
    def lock(self) -> Iterator[None]:
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.folder / ".lock").acquire(timeout=0)
        except Timeout:
            raise UserError(
                f"Another run is using {self.folder}. Give this one another {format_option('checkname')}."
            ) from None
        with lock:
            yield

    @contextmanager
    def replace_earlier_run(self, has_new_checkpoint: Callable[[], bool]) -> Iterator[None]:
        """Clear the directory for a new run, and keep the earlier run in a subdirectory until that completes.

        Its models also stay in place until they are replaced. A failure before then restores everything.
        """
        backup = self.folder / BACKUP_NAME
        is_backed_up = (
            self.best.exists() and not backup.exists()
        )  # else it holds the last complete run already
        with self.explain_write_errors():
            if is_backed_up:
                backup.mkdir()
            for path in self._list_outputs():
                if path in (self.checkpoint, self.best):
                    if is_backed_up:
                        shutil.copy2(path, backup)
                elif is_backed_up:
                    path.rename(backup / path.name)
                else:
                    _delete(path)
        try:
            yield
        except BaseException:
            if is_backed_up and not has_new_checkpoint():
                for path in list(backup.iterdir()):
                    _delete(self.folder / path.name)
                    path.replace(self.folder / path.name)
                backup.rmdir()
            elif backup.exists():
                logger.info(f"The run that this one replaces is kept in {backup} until this one is complete.")
            raise

    def write_config(self, config: TrainConfig) -> None:
        with self.explain_write_errors(), write_atomically(self.config) as partial:
            partial.write_text(json.dumps(asdict(config), indent=2) + "\n")

    def delete_backup(self) -> None:
        _delete(self.folder / BACKUP_NAME)

    @contextmanager
    def explain_write_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            hint = f" The last checkpoint is intact: continue with {format_option('resume', self.checkpoint)}"
            raise UserError(
                f"Could not write in {self.folder}: {error.strerror or error}. Free some space there."
                + hint * self.checkpoint.exists()
            ) from None

    def _list_outputs(self) -> list[Path]:
        paths = (self.checkpoint, self.best, self.config, self.report, self.metrics, self.tensorboard)
        return [path for path in paths if path.exists()]


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
