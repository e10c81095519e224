"""Scoring a Segmenter on a split."""

import html
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from gluonseg.data import Split
from gluonseg.inference.evaluation.cross_entropy import CrossEntropy
from gluonseg.inference.options import InferenceOptions
from gluonseg.inference.scale_selection import Scale, ScaleLogger, get_ground_resolution
from gluonseg.inference.scenes import allocate_labels, get_worker_count
from gluonseg.inference.segmenter import Segmenter
from gluonseg.inference.tiling import blend_tiles
from gluonseg.metrics import BoundaryIoU, ConfusionMatrix, Scores, percent
from gluonseg.runtime.prefetch import prefetch
from gluonseg.runtime.progress import track_progress


class ExampleSink(Protocol):
    def add(self, name: str, image: np.ndarray, truth: np.ndarray, prediction: np.ndarray) -> None: ...


class ImageScores(NamedTuple):
    """Fractions, or None for an image with no labelled pixel."""

    name: str
    miou: float | None
    pixel_accuracy: float | None


@dataclass(frozen=True, repr=False)
class Evaluation:
    """``loss`` is the mean cross-entropy, estimated on a grid of the labelled pixels."""

    confusion: ConfusionMatrix
    loss: float
    examples: Any = None
    """The ``examples`` that were given to ``evaluate_split``."""
    per_image: Sequence[ImageScores] = ()
    boundary: BoundaryIoU | None = None
    trained_on_count: int = 0
    """The number of images that were left out because the model was trained on them."""

    @property
    def scores(self) -> Scores:
        return self.confusion.scores(self.boundary)

    def to_dict(self) -> dict[str, Any]:
        """Return the output of ``gluonseg eval --json``."""
        return self.scores.to_dict() | {
            "images": len(self.per_image),
            "trained_on": self.trained_on_count,
            "per_image": [row._asdict() for row in self.per_image],
        }

    def __repr__(self) -> str:
        scores = self.scores
        return (
            f"<Evaluation of {len(self.per_image)} images: mIoU {percent(scores.miou)}, "
            f"pixel accuracy {percent(scores.pixel_accuracy)}>"
        )

    def _repr_html_(self) -> str:
        rows = "".join(
            f"<tr><td>{html.escape(row.name)}</td><td>{percent(row.iou)}</td><td>{row.pixels:,}</td></tr>"
            for row in self.scores.per_class
        )
        header = "<tr><th>Class</th><th>IoU</th><th>Pixels</th></tr>"
        return f"<table><caption>{html.escape(repr(self)[1:-1])}</caption>{header}{rows}</table>"


class _Sample(NamedTuple):
    position: int
    image: np.ndarray
    truth: np.ndarray
    labels: np.ndarray
    loss: CrossEntropy
    scale: Scale


class _Counts(NamedTuple):
    sample: _Sample
    confusion: ConfusionMatrix
    boundary: BoundaryIoU
    loss: float


def evaluate_split(
    segmenter: Segmenter,
    split: Split,
    options: InferenceOptions = InferenceOptions(),  # noqa: B008  (frozen)
    examples: ExampleSink | None = None,
    verbose: bool = True,
    score_boundaries: bool = True,
) -> Evaluation:
    """Score every image of ``split`` at its mask's size. ``verbose`` logs the scale and shows progress.

    The images must be in the model's bands and units. Threads read and count, while the calling thread
    runs the network.
    """
    network, scale_logger = segmenter.network, ScaleLogger()
    network.check_options(options)
    sizes = [split.get_size(index) for index in range(len(split))]
    worker_count = get_worker_count(sizes)

    def read(index: int) -> _Sample:
        image, truth = split[index]
        selector = segmenter.scale_selector
        resolution = get_ground_resolution(split, index) if selector.needs_ground_resolution else None
        scale = selector.select_scale(image, options, resolution)
        labels = allocate_labels(truth.shape, len(segmenter.classes))
        return _Sample(index, image, truth, labels, CrossEntropy(truth, segmenter.backend), scale)

    def predict() -> Iterator[_Sample]:
        # Equal sizes are adjacent, so that each graph is built once.
        get_working_size = network.spec.preprocessing.get_working_size
        order = sorted(range(len(split)), key=lambda index: get_working_size(*sizes[index]))
        for sample in prefetch(read, order, worker_count):
            if verbose:
                scale_logger.log(sample.scale)
            tiles, grid = network.predict_tiles(sample.image, sample.scale.working_size, options)
            for tile in blend_tiles(tiles, grid, segmenter.backend):
                network.write_labels(tile, sample.labels, options.threshold)
                sample.loss.add(tile)
            yield sample

    def create_totals() -> tuple[ConfusionMatrix, BoundaryIoU]:
        return ConfusionMatrix(segmenter.classes), BoundaryIoU(len(segmenter.classes))

    def count(sample: _Sample) -> _Counts:
        counts = _Counts(sample, *create_totals(), sample.loss.compute_sum())
        counts.confusion.update(sample.truth, sample.labels)
        if score_boundaries:
            counts.boundary.update(sample.truth, sample.labels)
        return counts

    (confusion, boundary), per_image, losses = create_totals(), {}, []

    def accumulate(counts: _Counts) -> None:
        sample, scores = counts.sample, counts.confusion.scores()
        name, is_scored = split.names[sample.position], counts.confusion.counts.any()
        fractions = (scores.miou, scores.pixel_accuracy) if is_scored else (None, None)
        per_image[sample.position] = ImageScores(name, *fractions)
        confusion.counts += counts.confusion.counts
        boundary.counts += counts.boundary.counts
        losses.append(counts.loss)
        if examples is not None:
            examples.add(name, sample.image, sample.truth, sample.labels)

    # One thread accumulates, in order, so that the result does not depend on timing.
    steps = prefetch(accumulate, prefetch(count, predict(), worker_count), min(worker_count, 1))
    for _ in track_progress(steps, "Scoring", len(split)) if verbose else steps:
        pass
    loss = sum(losses) / max(int(confusion.counts.sum()), 1)
    rows = [per_image[index] for index in range(len(split))]
    return Evaluation(confusion, loss, examples, rows, boundary if score_boundaries else None)
