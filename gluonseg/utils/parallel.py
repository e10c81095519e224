"""Data parallelism for training loops that are written for GluonCV."""

from collections.abc import Sequence
from typing import Any

import mxnet as mx
from mxnet.ndarray import NDArray

from gluonseg.backends.devices import partition_batch
from gluonseg.backends.mxnet.internals import set_zero_gradient
from gluonseg.errors import UserError
from gluonseg.loss import SegmentationLoss

__all__ = ["DataParallelCriterion", "DataParallelModel"]


class DataParallelModel:
    """Replicates ``module`` on ``ctx_list``. A call splits the batch and returns each device's outputs.

    ``sync`` exists for MXNet's SyncBatchNorm, which is not supported.
    """

    def __init__(self, module: Any, ctx_list: Sequence[mx.Context] | None = None, sync: bool = False) -> None:
        self.module, self.ctx_list = module, list(ctx_list or [mx.current_context()])
        if sync and len(self.ctx_list) > 1:
            raise UserError(
                "sync=True is not supported on several devices, because MXNet's SyncBatchNorm can deadlock. "
                "Use gluonseg.train(syncbn=True)."
            )
        module.collect_params().reset_ctx(self.ctx_list)

    def __call__(self, *inputs: NDArray) -> list[tuple[NDArray, ...]]:
        shards = _scatter_batch(inputs, self.ctx_list)
        if mx.autograd.is_recording():
            self._zero_gradients(self.ctx_list[len(shards) :])
        outputs = (self.module(*shard) for shard in shards)
        return [tuple(output) if isinstance(output, tuple | list) else (output,) for output in outputs]

    def __repr__(self) -> str:
        return f"DataParallelModel({self.module!r}, {self.ctx_list})"

    def _zero_gradients(self, idle_contexts: Sequence[mx.Context]) -> None:
        """A device that receives no sample would otherwise contribute its previous gradient again."""
        for context in idle_contexts:
            for parameter in self.module.collect_params().values():
                if parameter.grad_req == "write":
                    set_zero_gradient(parameter, context)


class DataParallelCriterion:
    """``criterion(model(data), target)`` returns each device's loss, for ``autograd.backward``.

    ``sync`` has no effect, because a loss needs no synchronisation.
    """

    def __init__(self, module: Any, ctx_list: Sequence[mx.Context] | None = None, sync: bool = False) -> None:
        self.module, self.ctx_list = module, list(ctx_list or [mx.current_context()])

    def __call__(self, outputs: Sequence[Sequence[NDArray]], *targets: NDArray) -> list[NDArray]:
        if not isinstance(self.module, SegmentationLoss):
            shards = _scatter_batch(targets, self.ctx_list)
            return [self.module(*output, *shard) for output, shard in zip(outputs, shards, strict=True)]
        # Normalising by the whole batch's labelled pixels gives the same gradient as one device.
        labels = targets[0].asnumpy()
        mean_weight = self.module.compute_mean_weight(labels, outputs[0][0].shape[1])
        return [
            self.module.compute_sample_losses(output, labels[part], mean_weight)
            for output, part in zip(outputs, partition_batch(len(labels), len(self.ctx_list)), strict=True)
        ]


def _scatter_batch(arrays: Sequence[NDArray], contexts: Sequence[mx.Context]) -> list[list[NDArray]]:
    parts = zip(partition_batch(len(arrays[0]), len(contexts)), contexts, strict=False)
    return [[array[part].as_in_context(context) for array in arrays] for part, context in parts]
