"""Scoring a directory of predicted masks against the true ones."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gluonseg.data.dataset import Split
from gluonseg.data.discovery.directory_names import get_role
from gluonseg.data.discovery.frames import count_frames
from gluonseg.data.discovery.search import discover_layout, find_plain_masks, match_predictions
from gluonseg.data.formats import is_unedited_prediction
from gluonseg.data.labels.class_files import is_metadata_file, is_text_table
from gluonseg.data.labels.label_map import LabelMap
from gluonseg.data.labels.mask_statistics import MaskHistogram
from gluonseg.data.labels.resolution import resolve_prediction_label_map
from gluonseg.data.layout import Layout, Sample
from gluonseg.data.loading import open_layout
from gluonseg.data.naming import group_by
from gluonseg.data.options import SampleOptions
from gluonseg.data.problems import Problem, raise_fatal_problems, report_error, report_note
from gluonseg.data.readers.masks import IGNORE, MaskFile
from gluonseg.data.readers.paths import find_files, is_image, is_video
from gluonseg.data.scanning import map_samples
from gluonseg.errors import UserError, escape_unprintable
from gluonseg.files import PathLike
from gluonseg.metrics import BoundaryIoU, ConfusionMatrix, Scores
from gluonseg.options import format_option, option
from gluonseg.runtime.progress import track_progress


@dataclass(frozen=True)
class ScoreOptions(SampleOptions):
    """How the truth is read, and what the predictions hold."""

    predicted: str = option(
        "auto",
        "whether predictions hold class ids or the truth's own values",
        ("auto", "ids", "values"),
        group="mask values",
    )


@dataclass(frozen=True)
class ScoreReport:
    scores: Scores
    pair_count: int
    truth_label_map: LabelMap
    prediction_label_map: LabelMap
    notes: list[Problem]

    def describe(self) -> str:
        lines = [
            f"Pairs: {self.pair_count}",
            f"Truth: {self.truth_label_map.describe()}",
            f"Predictions: {self.prediction_label_map.describe()}",
        ]
        return "\n".join([*map(escape_unprintable, lines), *(f"Note: {note}" for note in self.notes)])


def score_directories(
    truth: PathLike, predictions: PathLike, options: ScoreOptions | None = None
) -> ScoreReport:
    """Score every true mask against the prediction of its name. ``truth`` holds masks or a whole data set."""
    options = options or ScoreOptions()
    options.validate()
    root, predictions_root = Path(os.path.abspath(truth)), Path(os.path.abspath(predictions))
    split, notes = open_layout(root, _discover_truth(root, predictions_root, options), options)
    raise_fatal_problems(truth, notes)
    masks, problems = _match_samples(split.samples, root, predictions_root)
    raise_fatal_problems(f"{predictions} against {truth}", problems)

    histograms = _scan_predictions(masks, split)
    encoding = options.predicted
    if (
        encoding == "auto"
        and histograms[0].palette_values is not None
        and is_unedited_prediction(masks[0].path)
    ):
        encoding = "ids"
    truth_histograms = [scan.histogram for scan in split.scans]
    truth_label_map, label_map, value_problems = resolve_prediction_label_map(
        histograms, truth_histograms, split.label_map, encoding, options
    )
    raise_fatal_problems(predictions, value_problems)
    scores, nodata_notes = _compute_scores(replace(split, label_map=truth_label_map), masks, label_map)
    return ScoreReport(scores, len(masks), truth_label_map, label_map, notes + problems + nodata_notes)


def _find_files_outside(directory: Path, excluded: Path) -> list[Path]:
    """The truth's directory may contain that of the predictions, or the reverse."""
    files = find_files(directory)
    return (
        [path for path in files if excluded not in path.parents] if directory in excluded.parents else files
    )


def _discover_truth(root: Path, predictions_root: Path, options: ScoreOptions) -> Layout:
    """Return the data set in ``root``, or else the masks in it."""
    files = _find_files_outside(root, predictions_root)
    layout = discover_layout(root, options, files)
    if layout.is_recognized or not (masks := find_plain_masks(root, files)):
        return layout

    top = next((path for path in (root, root.parent) if get_role(path.name) == "masks"), None)
    siblings = sorted(top.parent.iterdir()) if top else []
    tables = [path for path in files if is_text_table(path) or is_metadata_file(path)]
    tables = tables or [path for path in siblings if is_text_table(path) or is_metadata_file(path)]
    # The images beside the masks supply their EXIF orientation and nodata, as they do in `evaluate`.
    images = [
        path
        for directory in siblings
        if get_role(directory.name) == "images" and directory.is_dir() and directory != predictions_root
        for path in _find_files_outside(directory, predictions_root)
        if is_image(path)
    ]
    if top and images:
        paired = discover_layout(top.parent, options, masks + images)
        if {sample.mask.path for sample in paired.samples} == set(masks):
            return replace(paired, problems=[], files=tables)
    frame_counts = count_frames(masks)
    samples = [
        Sample(path, MaskFile(path, frame), frame=frame)
        for path in masks
        for frame in (range(frame_counts[path]) if path in frame_counts else [None])
    ]
    return Layout("masks", samples, files=tables)


def _match_samples(
    samples: Sequence[Sample], root: Path, predictions_root: Path
) -> tuple[list[MaskFile], list[Problem]]:
    """Return the prediction of each of ``samples``."""
    paths = [
        path for path in _find_files_outside(predictions_root, root) if is_image(path) and not is_video(path)
    ]
    by_stem = group_by(paths, lambda path: path.with_suffix(""))
    paths = [path for copies in by_stem.values() for path in _select_copy(copies)]
    images = list(dict.fromkeys(sample.image for sample in samples))
    matches = match_predictions(images, root, paths, predictions_root)
    problems = report_error(
        "No prediction, or more than one, is named after these",
        "Add or rename the predictions",
        (image for image in images if image not in matches),
    )
    problems += report_note(
        "Files with no true mask are not scored", sorted(set(paths) - set(matches.values()))
    )
    frame_counts = count_frames(matches.values())
    true_counts = count_frames({sample.image for sample in samples if sample.frame is not None})
    problems += report_error(
        "Predictions whose frame count differs from their input's",
        "Predict the whole sequence as one stack",
        (
            f"{path} has {frame_counts.get(path, 1)}, and {image} has {true_counts[image]}"
            for image, path in matches.items()
            if image in true_counts and frame_counts.get(path, 1) != true_counts[image]
        ),
    )
    return [
        MaskFile(matches[sample.image], sample.frame) for sample in samples if sample.image in matches
    ], problems


def _select_copy(paths: list[Path]) -> list[Path]:
    """Of the PNG and the GeoTIFF that ``predict`` wrote for one input, keep the GeoTIFF, which has nodata."""
    if len(paths) > 1 and all(map(is_unedited_prediction, paths)):
        return [path for path in paths if path.suffix == ".tif"] or paths
    return paths


def _scan_predictions(masks: Sequence[MaskFile], split: Split) -> list[MaskHistogram]:
    def scan_prediction(index: int) -> MaskHistogram:
        histogram = MaskHistogram.from_mask(masks[index], masks[index].read())
        if histogram.size != (size := split.get_size(index)):
            raise UserError(
                f"{masks[index].path} is {histogram.size[1]}x{histogram.size[0]}, but "
                f"{split.samples[index].image} is {size[1]}x{size[0]}"
            )
        return histogram

    histograms, errors = map_samples(scan_prediction, range(len(masks)), "Checking predictions")
    if errors:
        raise UserError(str(Problem("Some predictions are unreadable or have the wrong size:", errors)))
    return histograms


def _compute_scores(
    split: Split, masks: Sequence[MaskFile], label_map: LabelMap
) -> tuple[Scores, list[Problem]]:
    """Return the scores, and a note about the pixels that were left out as nodata."""
    confusion, boundary = ConfusionMatrix(label_map.classes), BoundaryIoU(len(label_map.classes))
    excluded = []
    for index, source in enumerate(track_progress(masks, "Scoring")):
        sample, mask = split.samples[index], source.read()
        has_image = sample.image != sample.mask.path
        # A JPEG has no nodata, so it need not be decoded.
        may_have_nodata = has_image and sample.image.suffix.lower() not in (".jpg", ".jpeg")
        truth = split[index][1] if may_have_nodata else split.read_labels(index)
        prediction = label_map.decode(mask, source.path)
        is_missing = (prediction == IGNORE) & (truth != IGNORE)
        if not has_image and (is_nodata := is_missing & (mask.values == IGNORE)).any():
            excluded.append(f"{source.path}: {np.count_nonzero(is_nodata)} pixels")
            truth[is_nodata], is_missing[is_nodata] = IGNORE, False
        if is_missing.any():
            raise UserError(_describe_missing_pixels(source.path, mask.values[is_missing], label_map))
        confusion.update(truth, prediction)
        boundary.update(truth, prediction)
    return confusion.scores(boundary), report_note("Nodata in these predictions is not scored", excluded)


def _describe_missing_pixels(path: Path, values: np.ndarray, label_map: LabelMap) -> str:
    message = f"{path} gives no class at {len(values)} labelled pixels: it holds nodata or an ignored value."
    if values.min() >= 0 and values.max() < len(label_map.classes):
        return f"{message} If it holds class ids, pass {format_option('predicted', 'ids')}."
    return f"{message} Predict a class for each."
