"""Scores the model while it trains."""

from collections.abc import Callable

from gluonseg.backends import NonFiniteOutputError
from gluonseg.backends.process_group import ProcessGroup
from gluonseg.inference import Evaluation, Segmenter
from gluonseg.inference.evaluation.evaluator import evaluate_split
from gluonseg.inference.options import InferenceOptions
from gluonseg.metrics import BoundaryIoU, ConfusionMatrix
from gluonseg.report import Examples
from gluonseg.training.callbacks.base import Callback, DivergenceError, MetricsRow
from gluonseg.training.planning.validation_subset import ValidationSubset
from gluonseg.training.state import TrainerState


class Validator(Callback):
    """Each rank scores its own ``subset`` of whole images, and all ranks receive the total."""

    def __init__(
        self,
        create_segmenter: Callable[[], Segmenter],
        subset: ValidationSubset,
        process_group: ProcessGroup,
    ) -> None:
        self._create_segmenter, self._subset = create_segmenter, subset
        self._process_group = process_group
        self.evaluation: Evaluation | None = None

    def evaluate(self, state: TrainerState) -> MetricsRow:
        try:
            local = self._evaluate_subset(self._create_segmenter())
        except NonFiniteOutputError:
            raise DivergenceError.at_step(state.step) from None
        self.evaluation = self._reduce(local) if self._process_group.size > 1 else local
        scores = self.evaluation.scores
        return {
            "val_loss": self.evaluation.loss,
            "val_miou": scores.miou,
            "val_pixel_accuracy": scores.pixel_accuracy,
        }

    def _evaluate_subset(self, segmenter: Segmenter) -> Evaluation:
        # A centre crop would otherwise be taken for a whole image of lower resolution.
        scale = segmenter.model.spec.preprocessing.size if self._subset.side_fraction < 1 else None
        options, examples = InferenceOptions(scale=scale), Examples(len(segmenter.classes))
        return evaluate_split(segmenter, self._subset.split, options, examples, verbose=False)

    def _reduce(self, local: Evaluation) -> Evaluation:
        confusion = ConfusionMatrix(local.confusion.classes)
        confusion.counts += self._process_group.all_reduce(local.confusion.counts)
        total_loss = sum(self._process_group.all_gather(local.loss * local.confusion.counts.sum())[0])
        boundary = BoundaryIoU(len(confusion.classes))
        if local.boundary:
            boundary.counts += self._process_group.all_reduce(local.boundary.counts)
        loss = total_loss / max(int(confusion.counts.sum()), 1)
        return Evaluation(confusion, loss, local.examples, boundary=boundary)
