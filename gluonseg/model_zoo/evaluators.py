"""GluonCV's wrappers that run a segmentation model for evaluation."""

import math
from collections.abc import Sequence
from itertools import cycle, product
from typing import Any

import mxnet as mx
from mxnet import nd
from mxnet.gluon import ParameterDict
from mxnet.ndarray import NDArray

from gluonseg.data.transforms.preprocessing import Preprocessing

_MAX_EXPONENT = 80  # keeps the sums of exponentials finite in float32


class SegEvalModel:
    """Calls ``module.evaluate``, or ``module.predict``, which return the main head's logits."""

    def __init__(self, module: Any, use_predict: bool = False) -> None:
        self.module, self.use_predict = module, use_predict

    def __call__(self, *inputs: NDArray) -> NDArray:
        return (self.module.predict if self.use_predict else self.module.evaluate)(*inputs)

    def collect_params(self) -> ParameterDict:
        return self.module.collect_params()


class MultiEvalModel:
    """GluonCV's multi-scale evaluation. A call maps a normalised CHW image to (1, nclass, H, W) scores.

    The long side is resized to ``module.base_size`` times each of ``scales``, and predicted in overlapping
    windows of ``module.crop_size``. A score is the sum of the exponentiated logits, not a probability.
    """

    def __init__(
        self,
        module: Any,
        nclass: int,
        ctx_list: Sequence[mx.Context],
        flip: bool = True,
        scales: Sequence[float] = (0.5, 0.75, 1.0, 1.25, 1.5, 1.75),
    ) -> None:
        self.nclass, self.ctx_list, self.flip, self.scales = nclass, list(ctx_list), flip, scales
        self.base_size, self.crop_size = getattr(module, "base_size", 520), getattr(module, "crop_size", 480)
        self.evalmodule = SegEvalModel(module)
        self.collect_params().reset_ctx(self.ctx_list)

    def __call__(self, image: NDArray) -> NDArray:
        size, scores = image.shape[1:], []
        for scale in self.scales:
            long_side = math.ceil(self.base_size * scale)
            scaled_size = [max(int(length * long_side / max(size) + 0.5), 1) for length in size]
            scores.append(_resize(self._score_windows(_resize(image.expand_dims(0), scaled_size)), size))
        return nd.add_n(*scores)

    def parallel_forward(self, inputs: Sequence[NDArray]) -> list[tuple[NDArray]]:
        """Return a tuple of one score array for each image, assigning the images to devices in turn."""
        return [(self(image.as_in_context(context)),) for image, context in zip(inputs, cycle(self.ctx_list))]

    def collect_params(self) -> ParameterDict:
        return self.evalmodule.collect_params()

    def _score_windows(self, batch: NDArray) -> NDArray:
        (height, width), side, stride = batch.shape[2:], self.crop_size, self.crop_size * 2 // 3
        tops, lefts = (range(0, max(length - side, 0) + stride, stride) for length in (height, width))
        padded_size = tops[-1] + side, lefts[-1] + side
        black = [-mean / std for mean, std in zip(Preprocessing.mean, Preprocessing.std, strict=True)]
        padded = nd.array(black, batch.context).reshape((1, 3, 1, 1)).tile((1, 1, *padded_size))
        padded[:, :, :height, :width] = batch
        total, count = (nd.zeros((1, depth, *padded_size), batch.context) for depth in (self.nclass, 1))
        for top, left in product(tops, lefts):
            window = slice(None), slice(None), slice(top, top + side), slice(left, left + side)
            logits = self.evalmodule(padded[window])
            if self.flip:
                logits = logits + self.evalmodule(padded[window].flip(3)).flip(3)
            total[window] += nd.minimum(logits, _MAX_EXPONENT).exp()
            count[window] += 1
        return (total / count)[:, :, :height, :width]


def _resize(batch: NDArray, size: Sequence[int]) -> NDArray:
    return nd.contrib.BilinearResize2D(batch, height=size[0], width=size[1])
