"""The PyTorch backend. Its tensors stay on the device."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gluonseg.backends.base import ExecutorOptions, NonFiniteOutputError, ParameterGroup, Parameters
from gluonseg.backends.devices import Device
from gluonseg.backends.torch.executor import TorchExecutor
from gluonseg.backends.torch.memory import download, upload, upload_weight
from gluonseg.backends.torch.predictor import TorchPredictor
from gluonseg.errors import UserError
from gluonseg.graph import Graph
from gluonseg.nn.interpolation import Resampling, compute_resize_matrix
from gluonseg.nn.upsampling import get_label_dtype
from gluonseg.options import format_option

MAX_STRIP_ELEMENTS = 2**26  # of resized logits that exist at once


class TorchBackend:
    """Computes on the first of ``devices``. Data parallelism takes one process for each device."""

    name = "torch"

    def __init__(self, devices: Sequence[Device]) -> None:
        self.devices = devices
        self._device = torch.device("cuda", devices[0].id) if devices[0].is_gpu else torch.device("cpu")

    @staticmethod
    def get_gpu_count() -> int:
        return torch.cuda.device_count() if torch.cuda.is_available() else 0

    def describe(self) -> str:
        model_name = f" ({torch.cuda.get_device_name(self._device)})" if self.devices[0].is_gpu else ""
        return f"torch on {self.devices[0]}{model_name}"

    def create_predictor(
        self, graph: Graph, parameters: Parameters, dtype: str | None = None
    ) -> TorchPredictor:
        weights = {
            name: upload_weight(parameters[name].list_data()[0].asnumpy(), self._device)
            for name in graph.parameter_names
        }
        return TorchPredictor(graph, weights, getattr(torch, self.resolve_dtype(dtype)), self._device)

    def create_executor(
        self, graph: Graph, parameters: Parameters, groups: Sequence[ParameterGroup], options: ExecutorOptions
    ) -> TorchExecutor:
        return TorchExecutor(graph, parameters, groups, options, self._device)

    def resolve_dtype(self, dtype: str | None) -> str:
        if not self.devices[0].is_gpu:
            return dtype or "float32"
        major, minor = torch.cuda.get_device_capability(self._device)
        fastest = "bfloat16" if major >= 8 else "float16" if major == 7 else "float32"
        if dtype == "bfloat16" != fastest:
            raise UserError(
                f"{format_option('dtype', dtype)} needs compute capability 8.0, and {self.devices[0]} has "
                f"{major}.{minor}. Use {format_option('dtype', fastest)}."
            )
        return dtype or fastest

    def from_numpy(self, array: np.ndarray) -> Tensor:
        return upload(array, self._device)

    def to_numpy(self, tensor: Tensor) -> np.ndarray:
        return download(tensor)

    def prepare_images(
        self,
        images: np.ndarray,
        mean: Sequence[float],
        std: Sequence[float],
        size: tuple[int, int] | None = None,
        padded_size: tuple[int, int] | None = None,
    ) -> Tensor:
        pixels = self.from_numpy(images).permute(0, 3, 1, 2).float()
        if size and size != pixels.shape[2:]:
            pixels = functional.interpolate(pixels, size, mode="bilinear", antialias=True)
        offset, scale = _upload_statistics(tuple(mean), tuple(std), self._device)
        pixels = (pixels - offset) / scale
        if images.dtype.kind == "f":
            pixels = pixels.nan_to_num(0)
        if padded_size and padded_size != pixels.shape[2:]:
            padding = (0, padded_size[1] - pixels.shape[3], 0, padded_size[0] - pixels.shape[2])
            pixels = functional.pad(pixels, padding, "replicate")
        return pixels

    def resize_logits(self, logits: Tensor, resampling: Resampling) -> Tensor:
        row_matrix, column_matrix = _upload_resize_matrices(logits.shape[1:], resampling, self._device)
        return row_matrix @ logits @ column_matrix.T

    def compute_labels(self, logits: Tensor, resampling: Resampling) -> np.ndarray:
        row_matrix, column_matrix = _upload_resize_matrices(logits.shape[1:], resampling, self._device)
        strip_height = max(MAX_STRIP_ELEMENTS // (len(logits) * len(column_matrix)), 1)
        dtype = getattr(torch, get_label_dtype(len(logits)).__name__)
        is_finite = logits.isfinite().all()
        strips = [
            (rows @ logits @ column_matrix.T).argmax(0).to(dtype) for rows in row_matrix.split(strip_height)
        ]
        labels = np.concatenate(list(map(download, strips)))
        if not is_finite:
            raise NonFiniteOutputError
        return labels


@lru_cache(16)
def _upload_statistics(
    mean: tuple[float, ...], std: tuple[float, ...], device: torch.device
) -> Sequence[Tensor]:
    return upload(np.array([mean, std], np.float32)[..., None, None], device).unbind()


@lru_cache(16)
def _upload_resize_matrices(
    source_size: Sequence[int], resampling: Resampling, device: torch.device
) -> list[Tensor]:
    return [
        upload(compute_resize_matrix(source_length, length, resampling.align_corners, coverage), device)
        for source_length, length, coverage in zip(
            source_size, resampling.size, resampling.coverage, strict=True
        )
    ]
