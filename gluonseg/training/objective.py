"""The training graph: a model and its loss, with the inputs that the loss takes in each step."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import islice
from typing import Any

import mxnet as mx
import numpy as np
from mxnet.symbol import Symbol

from gluonseg.backends import Backend, Tensor
from gluonseg.graph import Graph
from gluonseg.loss import SegmentationLoss, compute_error_costs, flatten_to_pixels, resize_to_pixels
from gluonseg.model_zoo import SegModel
from gluonseg.model_zoo.tracing import trace_logits
from gluonseg.nn.interpolation import compute_resize_matrix
from gluonseg.training.config import TrainConfig

CONFUSION_GRID_SIDE = 24  # so few pixels of each crop cost nothing to score, and are enough for a curve
CONFUSION_WINDOW_STEPS = 50


class Objective:
    """The loss on crops of ``config.crop_size``, for heads whose logits have ``logit_sizes``."""

    def __init__(
        self,
        model: SegModel,
        config: TrainConfig,
        class_weights: Sequence[float] | None,
        logit_sizes: Sequence[Sequence[int]],
        backend: Backend,
    ) -> None:
        assert config.crop_size
        self._model, self._config, self._logit_sizes, self._backend = model, config, logit_sizes, backend
        self._loss = SegmentationLoss(
            config.aux_weight,
            class_weights=class_weights,
            focal=config.focal,
            dice=config.dice,
            hard_fraction=config.hard_fraction,
        )
        self._crop_size, self._stride = config.crop_size, min(config.loss_stride, config.crop_size)
        self._grid_side = self._crop_size // self._stride
        coordinates = ((np.arange(CONFUSION_GRID_SIDE) + 0.5) * self._grid_side / CONFUSION_GRID_SIDE).astype(
            int
        )
        scored_pixels = (coordinates[:, None] * self._grid_side + coordinates).ravel()
        self._scored_pixels = backend.from_numpy(scored_pixels.astype(np.int32))
        self._recent_confusion = backend.from_numpy(np.zeros((model.nclass, model.nclass), np.float32))
        self._get_resize_matrices = cache(self._create_resize_matrices)

    def trace(self, from_features: bool) -> Graph:
        """Trace a micro-batch's contributions to the batch's mean loss and to its confusion matrix.

        The inputs are images, any features, :meth:`select_labels` and :meth:`get_constants`.
        """
        F, class_count, config = mx.sym, self._model.nclass, self._config

        def compute_outputs(logits: Sequence[Symbol], *inputs: Symbol) -> list[Symbol]:
            labels, class_weights, scored_pixels, recent_confusion, *matrices = inputs
            labels = F.cast(labels, "float32").reshape((0, -1))
            pixel_logits, matrix_iterator = [], iter(matrices)
            for head_logits, size in zip(logits, self._logit_sizes, strict=True):
                if self._needs_resize(size):
                    row_matrix, column_matrix = islice(matrix_iterator, 2)
                    pixel_logits.append(
                        resize_to_pixels(F, head_logits, row_matrix, column_matrix, class_count)
                    )
                else:
                    pixel_logits.append(flatten_to_pixels(head_logits))
            costs = (
                compute_error_costs(F, recent_confusion, config.iou / self._grid_side**2)
                if config.iou
                else None
            )
            losses = self._loss.compute(F, pixel_logits, labels, class_weights, class_count, costs)
            predictions = F.argmax(F.take(F.BlockGrad(pixel_logits[0]), scored_pixels, axis=1), axis=2)
            truth, predicted = (
                F.one_hot(class_ids.reshape((-1,)), class_count)
                for class_ids in (F.take(labels, scored_pixels, axis=1), predictions)
            )
            return [F.sum(losses) / config.batch_size, F.BlockGrad(F.dot(truth, predicted, transpose_a=True))]

        matrix_count = 2 * sum(map(self._needs_resize, self._logit_sizes))
        return trace_logits(self._model, compute_outputs, 4 + matrix_count, from_features)

    def select_labels(self, labels: np.ndarray, step: int) -> tuple[np.ndarray, float]:
        """Return the labels on this step's pixel grid, and their contribution to the batch's mean weight."""
        rows, columns = map(self._get_grid_slice, self._get_grid_offsets(step))
        labels = np.ascontiguousarray(labels[:, rows, columns])
        mean_weight = self._loss.compute_mean_weight(labels, self._model.nclass)
        return labels, mean_weight * len(labels) / self._config.batch_size

    def get_constants(self, step: int, mean_weight: float) -> list[Tensor]:
        """Return the inputs that all samples share. ``mean_weight`` is that of the whole batch."""
        class_weights = self._backend.from_numpy(
            self._loss.normalize_class_weights(mean_weight, self._model.nclass)
        )
        matrices = self._get_resize_matrices(self._get_grid_offsets(step))
        return [class_weights, self._scored_pixels, self._recent_confusion, *matrices]

    def update_recent_confusion(self, confusion: Tensor) -> None:
        self._recent_confusion = self._recent_confusion * (1 - 1 / CONFUSION_WINDOW_STEPS) + confusion

    def state_dict(self) -> dict[str, Any]:
        return {"recent_confusion": self._backend.to_numpy(self._recent_confusion)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if "recent_confusion" in state:
            self._recent_confusion = self._backend.from_numpy(state["recent_confusion"].astype(np.float32))

    def _needs_resize(self, logit_size: Sequence[int]) -> bool:
        return self._stride > 1 or tuple(logit_size) != (self._crop_size, self._crop_size)

    def _get_grid_offsets(self, step: int) -> tuple[int, int]:
        return divmod(step % self._stride**2, self._stride)

    def _get_grid_slice(self, offset: int) -> slice:
        return slice(offset, self._grid_side * self._stride, self._stride)

    def _create_resize_matrices(self, offsets: tuple[int, int]) -> list[Tensor]:
        align_corners = self._model.spec.align_corners
        return [
            self._backend.from_numpy(
                compute_resize_matrix(length, self._crop_size, align_corners)[self._get_grid_slice(offset)]
            )
            for size in filter(self._needs_resize, self._logit_sizes)
            for length, offset in zip(size, offsets, strict=True)
        ]
