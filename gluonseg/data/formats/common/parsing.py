"""Giving each candidate file to the format that accepts it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gluonseg.data.formats.common.base import AnnotationFormat, ImageAnnotation
from gluonseg.data.formats.common.documents import Document, convert_parse_errors
from gluonseg.data.formats.prediction_mark import is_unedited_prediction
from gluonseg.data.problems import Problem, report_bad_files
from gluonseg.errors import UserError


@dataclass
class ParsedFiles:
    annotations: dict[AnnotationFormat, list[ImageAnnotation]] = field(default_factory=dict)
    files: set[Path] = field(default_factory=set)
    """Every file that belongs to some format, or that could not be parsed."""
    unreadable: dict[Path, str] = field(default_factory=dict)
    predictions: list[Path] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


def parse_files(
    paths: Sequence[Path], formats: Sequence[AnnotationFormat], accept_predictions: bool
) -> ParsedFiles:
    parsed = ParsedFiles()
    predictions = set() if accept_predictions else _find_predictions(paths)
    for path in paths:
        document, suffix = Document(path), path.suffix.lower()
        try:
            with convert_parse_errors(path):
                owner = next(
                    (each for each in formats if suffix in each.suffixes and each.accepts(document)), None
                )
                if owner is None:
                    continue
                if path in predictions:
                    parsed.predictions.append(path)
                else:
                    annotations = list(owner.parse(document))
                    parsed.annotations.setdefault(owner, []).extend(annotations)
        except UserError as error:
            parsed.unreadable[path] = str(error)
        parsed.files.add(path)
    parsed.problems += report_bad_files(
        "Unreadable annotation files", "Correct them", dict.fromkeys(parsed.unreadable.values())
    )
    for owner, annotations in list(parsed.annotations.items()):
        del parsed.annotations[owner]
        try:
            with convert_parse_errors(
                f"The {owner.name} annotations" + "".join(f" in {item.path}" for item in annotations[:1])
            ):
                if finalized := owner.finalize(annotations):
                    parsed.annotations[owner] = finalized
        except UserError as error:
            parsed.problems.append(Problem(str(error)))
        parsed.files |= owner.auxiliary_files
        parsed.problems += owner.problems
    return parsed


def _find_predictions(paths: Sequence[Path]) -> set[Path]:
    """Return the unedited predictions. An empty file has no mark, so it counts only beside a marked one."""
    predictions = list(filter(is_unedited_prediction, paths))
    marked = {(path.parent, path.suffix) for path in predictions if path.stat().st_size}
    return {path for path in predictions if (path.parent, path.suffix) in marked}
