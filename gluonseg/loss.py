"""The training loss: cross-entropy over labelled pixels, with the usual remedies for class imbalance."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mxnet import nd
from mxnet.gluon import Block
from mxnet.ndarray import NDArray

from gluonseg.errors import UserError
from gluonseg.nn.interpolation import compute_resize_matrix

MIN_UNION = 2e-3  # as a fraction of all pixels, so that a rare class cannot dominate a step
MIN_LIKELIHOOD = 1e-30  # its reciprocal, times a loss scale, fits in float32


class SegmentationLoss(Block):
    """``loss(*logits, target)`` returns a value per sample, whose mean is the mean over labelled pixels.

    Logits after the first are auxiliary. Logits smaller than the target are resized to it.

    Args:
        class_weights: a weight per class, for a weighted mean.
        focal: the focal loss's exponent.
        dice: the weight of an added Dice loss, computed per image over the classes that it contains.
        hard_fraction: the fraction of each image's labelled pixels that count, hardest first.
    """

    def __init__(
        self,
        aux_weight: float = 0.5,
        ignore_label: int = -1,
        *,
        class_weights: Sequence[float] | None = None,
        focal: float = 0.0,
        dice: float = 0.0,
        hard_fraction: float = 1.0,
        align_corners: bool = False,
    ) -> None:
        super().__init__()
        self.aux_weight, self.ignore_label, self.align_corners = aux_weight, ignore_label, align_corners
        self.class_weights = None if class_weights is None else np.array(class_weights, np.float32)
        self.focal, self.dice, self.hard_fraction = focal, dice, hard_fraction

    def forward(self, *inputs: NDArray) -> NDArray:
        *logits, target = inputs
        if isinstance(logits[0], tuple | list):
            logits = list(logits[0])
        labels = target.asnumpy()
        return self.compute_sample_losses(
            logits, labels, self.compute_mean_weight(labels, logits[0].shape[1])
        )

    def compute_mean_weight(self, labels: np.ndarray, class_count: int) -> float:
        """Return the total weight of the labelled pixels per sample, which is the loss's denominator."""
        labelled = labels[labels != self.ignore_label]
        if labelled.size and not 0 <= labelled.min() <= labelled.max() < class_count:
            invalid = labelled.min() if labelled.min() < 0 else labelled.max()
            raise UserError(
                f"Label {invalid:g} is out of range for {class_count} classes. "
                f"Expected 0 to {class_count - 1}, "
                f"or ignore_label={self.ignore_label}."
            )
        if self.class_weights is None:
            return labelled.size / len(labels)
        return float(self.class_weights[labelled.astype(np.intp)].sum(dtype=np.float64)) / len(labels)

    def normalize_class_weights(self, mean_weight: float, class_count: int) -> np.ndarray:
        weights = np.ones(class_count, np.float32) if self.class_weights is None else self.class_weights
        return weights / np.float32(mean_weight or 1)

    def compute_sample_losses(
        self, logits: Sequence[NDArray], labels: np.ndarray, mean_weight: float
    ) -> NDArray:
        """Return the losses of part of a batch, given the whole batch's :meth:`compute_mean_weight`."""
        ctx, class_count = logits[0].context, logits[0].shape[1]
        pixel_logits = []
        for head_logits in logits:
            head_logits = head_logits.astype("float32", copy=False)
            if head_logits.shape[2:] == labels.shape[1:]:
                pixel_logits.append(flatten_to_pixels(head_logits))
            else:
                lengths = zip(head_logits.shape[2:], labels.shape[1:], strict=True)
                rows, columns = (
                    nd.array(compute_resize_matrix(*pair, self.align_corners), ctx) for pair in lengths
                )
                pixel_logits.append(resize_to_pixels(nd, head_logits, rows, columns, class_count))
        class_ids = np.where(labels == self.ignore_label, np.int16(-1), labels)  # labels may be unsigned
        weights = nd.array(self.normalize_class_weights(mean_weight, class_count), ctx)
        return self.compute(nd, pixel_logits, nd.array(class_ids, ctx).reshape((0, -1)), weights, class_count)

    def compute(
        self,
        F: Any,
        pixel_logits: Sequence[Any],
        labels: Any,
        class_weights: Any,
        class_count: int,
        error_costs: tuple[Any, Any] | None = None,
    ) -> Any:
        """Return the (N,) losses of each head's (N, pixels, classes) logits. It can be traced.

        ``labels`` is (N, pixels), with -1 where ignored. ``class_weights`` are normalised. ``error_costs``
        adds the cost of each class's expected false negatives and false positives.
        """
        is_labelled = labels >= 0
        weights = F.take(class_weights, labels) * is_labelled
        one_hot = F.one_hot(labels, class_count) if self.dice or error_costs is not None else None
        losses = []
        for logits in pixel_logits:
            if one_hot is not None:  # the overlap loss needs the softmax, which saves a log-softmax
                probabilities = F.softmax(logits)
                likelihood = F.pick(probabilities, labels)
                log_likelihood = F.log(likelihood + MIN_LIKELIHOOD)
                counts = [
                    _sum_over_pixels(F, likelihood, one_hot),
                    _sum_over_pixels(F, is_labelled, probabilities),
                    _sum_over_pixels(F, is_labelled, one_hot),
                ]
                overlap_loss = self._compute_overlap_loss(F, counts, error_costs)
            else:
                log_likelihood, overlap_loss = F.pick(F.log_softmax(logits), labels), 0
            losses.append(self._compute_cross_entropy(F, log_likelihood, weights, is_labelled) + overlap_loss)
        return sum((self.aux_weight * loss for loss in losses[1:]), losses[0])

    def _compute_cross_entropy(self, F: Any, log_likelihood: Any, weights: Any, is_labelled: Any) -> Any:
        losses = -1 * log_likelihood
        if self.focal:
            losses = losses * F.maximum(1 - F.exp(log_likelihood), 1e-12) ** self.focal
        if self.hard_fraction < 1:
            labelled_count = F.maximum(F.sum(is_labelled, axis=1, keepdims=True), 1)
            ranked = F.BlockGrad(F.sort(F.BlockGrad(losses) + (1 - is_labelled) * 1e30, axis=1))
            threshold = F.pick(ranked, F.ceil((labelled_count - 1) * (1 - self.hard_fraction)), keepdims=True)
            is_hard = F.broadcast_greater_equal(F.BlockGrad(losses), threshold) * is_labelled
            hard_count = F.maximum(F.sum(is_hard, axis=1, keepdims=True), 1)
            weights = F.BlockGrad(F.broadcast_mul(weights * is_hard, labelled_count / hard_count))
        return _sum_over_pixels(F, weights, losses.reshape((0, 0, 1))).reshape((-1,))

    def _compute_overlap_loss(
        self, F: Any, counts: Sequence[Any], error_costs: tuple[Any, Any] | None
    ) -> Any:
        """``counts`` are each class's expected true positives, predicted pixels and labelled pixels."""
        correct, predicted, labelled = counts
        is_present = labelled > 0
        dice_losses = (1 - (2 * correct + 1) / (predicted + labelled + 1)) * is_present
        loss = self.dice * F.sum(dice_losses, axis=1) / F.maximum(F.sum(is_present, axis=1), 1)
        if error_costs is None:
            return loss
        return loss + F.dot(labelled - correct, error_costs[0]) + F.dot(predicted - correct, error_costs[1])


class SoftmaxCrossEntropyLossWithAux(SegmentationLoss):
    """Cross-entropy on a model's main logits and, with ``aux``, on its auxiliary ones too."""

    def __init__(self, aux: bool = True, aux_weight: float = 0.2, ignore_label: int = -1) -> None:
        super().__init__(aux_weight if aux else 0.0, ignore_label)


class MixSoftmaxCrossEntropyLoss(SoftmaxCrossEntropyLossWithAux):
    """The same loss with GluonCV 0.10's name and argument order."""

    def __init__(
        self, aux: bool = True, mixup: bool = False, aux_weight: float = 0.2, ignore_label: int = -1
    ) -> None:
        if mixup:
            raise UserError("mixup=True is not supported.")
        super().__init__(aux, aux_weight, ignore_label)


def flatten_to_pixels(logits: Any) -> Any:
    """Convert NCHW logits to (N, pixels, classes)."""
    return logits.reshape((0, 0, -1)).transpose((0, 2, 1))


def resize_to_pixels(F: Any, logits: Any, row_matrix: Any, column_matrix: Any, class_count: int) -> Any:
    """Resize NCHW logits to (N, pixels, classes). MXNet's softmax is fast only on the last axis."""
    # Each product resizes the last axis and moves it to the front.
    lines = logits.reshape((0, -3, 0))
    lines = F.batch_dot(_repeat_for_batch(F, column_matrix, logits), lines, transpose_b=True)
    lines = lines.reshape((0, 0, -4, class_count, -1)).reshape((0, -3, 0))
    lines = F.batch_dot(_repeat_for_batch(F, row_matrix, logits), lines, transpose_b=True)
    return lines.reshape((0, -1, class_count))


def compute_error_costs(F: Any, confusion: Any, scale: float) -> tuple[Any, Any]:
    """Return ``scale`` times the mIoU lost per false negative and per false positive of each class.

    A class's IoU is I / U: a false negative costs 1 / U and a false positive IoU / U. With I and U from a
    ``confusion`` matrix of recent steps, the loss has the data set's mIoU gradient however a batch is split.
    """
    fractions = F.broadcast_div(confusion, F.maximum(F.sum(confusion, keepdims=True), 1e-30))
    correct, labelled = F.diag(fractions), F.sum(fractions, axis=1)
    union = F.maximum(F.sum(fractions, axis=0) + labelled - correct, MIN_UNION)
    is_seen = labelled > 0
    costs = F.broadcast_div(scale * is_seen / union, F.maximum(F.sum(is_seen, keepdims=True), 1))
    return F.BlockGrad(costs), F.BlockGrad(costs * correct / union)


def _repeat_for_batch(F: Any, matrix: Any, batch: Any) -> Any:
    matrices = F.expand_dims(matrix, 0)
    return F.BlockGrad(F.broadcast_like(matrices, F.BlockGrad(batch), lhs_axes=(0,), rhs_axes=(0,)))


def _sum_over_pixels(F: Any, weights: Any, values: Any) -> Any:
    """Return the (N, C) sums of (N, pixels, C) ``values`` with (N, pixels) ``weights``."""
    return F.batch_dot(F.expand_dims(weights, 1), values).reshape((0, -1))
