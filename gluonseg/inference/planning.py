"""The files that each input gives, checked before the network runs."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gluonseg.data.formats import is_unedited_prediction
from gluonseg.data.readers.paths import find_images
from gluonseg.errors import UserError
from gluonseg.files import PathLike
from gluonseg.inference.prediction import SourceInfo
from gluonseg.inference.writers.base import Output, Scope, Writer


class Job(NamedTuple):
    """One input file. ``stem`` is the path of its outputs without their suffixes."""

    path: Path
    source: SourceInfo
    writers: list[type[Writer]]
    stem: Path
    source_id: str
    is_scene: bool

    def get_outputs(self, scope: Scope, frame: int | None = None) -> list[Output]:
        name = self.stem.name if frame is None else f"{self.stem.name}_{frame:06}"
        return [
            Output(self.stem.with_name(name + writer.suffix), writer, self.source_id)
            for writer in self.writers
            if writer.scope is scope
        ]

    def iterate_outputs(self) -> Iterator[Output]:
        yield from self.get_outputs(Scope.SOURCE)
        for frame in self.source.frames:
            yield from self.get_outputs(Scope.FRAME, frame)


def find_inputs(inputs: Iterable[PathLike], output_directory: Path) -> dict[Path, Path]:
    """Return each input file with the stem of its outputs, which mirrors its subdirectory."""
    stems: dict[Path, Path] = {}
    resolved_output = output_directory.resolve()
    for given in (Path(os.path.normpath(each)) for each in inputs):
        if given.is_dir():
            paths = find_images(given)
            # Earlier outputs are not inputs.
            if given.resolve() == resolved_output:
                paths = [path for path in paths if not is_unedited_prediction(path)]
            elif given.resolve() in resolved_output.parents:
                paths = [path for path in paths if resolved_output not in path.resolve().parents]
            if not paths:
                raise UserError(f"There are no images in {given}.")
            stems |= {path: output_directory / path.parent.relative_to(given) / path.stem for path in paths}
        elif given.exists():
            stems[given] = output_directory / given.stem
        else:
            raise UserError(f"{given} does not exist.")
    return stems


def get_source_id(path: PathLike, output_directory: Path) -> str:
    """Return the relative path from an output to its input, which stays valid if both are moved."""
    return os.path.relpath(os.path.realpath(path), os.path.realpath(output_directory))


def get_run_outputs(jobs: Sequence[Job], inputs: Sequence[PathLike], output_directory: Path) -> list[Output]:
    source_id = "\0".join(sorted(get_source_id(path, output_directory) for path in inputs))
    writers = dict.fromkeys(writer for job in jobs for writer in job.writers if writer.scope is Scope.RUN)
    return [Output(output_directory / writer.suffix, writer, source_id) for writer in writers]


def check_outputs(
    jobs: Sequence[Job], run_outputs: Sequence[Output], input_paths: Iterable[Path], overwrite: bool
) -> None:
    """Refuse an output that would replace an input, another output or a user's file."""
    resolved_inputs = set(map(os.path.realpath, input_paths))
    outputs = [(str(job.path), output) for job in jobs for output in job.iterate_outputs()]
    outputs += [("all inputs", output) for output in run_outputs]
    owners: dict[str, str] = {}
    for owner, output in outputs:
        if output.path.exists() and os.path.realpath(output.path) in resolved_inputs:
            raise UserError(
                f"The output for {owner} would replace the input {output.path}. Choose another directory."
            )
        if (other := owners.setdefault(str(output.path).casefold(), owner)) != owner:
            raise UserError(
                f"{other} and {owner} would both be written to {output.path}. "
                "Rename one, or give them separate output directories."
            )
    for _, output in () if overwrite else outputs:
        output.check_replaceable()
