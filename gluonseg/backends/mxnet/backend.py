"""The MXNet backend. Its tensors are NumPy arrays on the host."""

from collections.abc import Sequence

import mxnet as mx
import numpy as np

from gluonseg.backends.base import ExecutorOptions, NonFiniteOutputError, ParameterGroup, Parameters
from gluonseg.backends.devices import Device
from gluonseg.backends.mxnet.cpu import Program
from gluonseg.backends.mxnet.executor import MXNetExecutor
from gluonseg.backends.mxnet.predictor import MXNET_LOCK, MXNetPredictor
from gluonseg.errors import UserError
from gluonseg.graph import Graph
from gluonseg.nn import upsampling
from gluonseg.nn.image_transforms import normalize_images, resize_image
from gluonseg.nn.interpolation import Resampling
from gluonseg.options import format_option


class MXNetBackend:
    name = "mxnet"

    def __init__(self, devices: Sequence[Device]) -> None:
        self.devices = devices
        self._contexts = [mx.Context(*device) for device in devices]

    @classmethod
    def from_parameters(cls, parameters: Parameters) -> MXNetBackend:
        """Return the backend on the first device that holds ``parameters``."""
        context = next(iter(parameters.values())).list_ctx()[0]
        return cls([Device(context.device_type, context.device_id)])

    @staticmethod
    def get_gpu_count() -> int:
        try:
            return mx.context.num_gpus()
        except mx.MXNetError:  # a CUDA build without a usable driver
            return 0

    def describe(self) -> str:
        return f"mxnet on {', '.join(map(str, self.devices))}"

    def create_predictor(
        self, graph: Graph, parameters: Parameters, dtype: str | None = None
    ) -> MXNetPredictor:
        with MXNET_LOCK:
            for parameter in parameters.values():
                if self._contexts[0] not in parameter.list_ctx():
                    parameter.reset_ctx(self._contexts)
        return MXNetPredictor(Program(graph, parameters, parameters), self._contexts[0])

    def create_executor(
        self, graph: Graph, parameters: Parameters, groups: Sequence[ParameterGroup], options: ExecutorOptions
    ) -> MXNetExecutor:
        return MXNetExecutor(graph, parameters, groups, options, self._contexts)

    def resolve_dtype(self, dtype: str | None) -> str:
        if dtype == "bfloat16" or (dtype == "float16" and not self.devices[0].is_gpu):
            requirement = format_option("backend", "torch") if dtype == "bfloat16" else "a GPU"
            raise UserError(
                f"{format_option('dtype', dtype)} needs {requirement}: "
                f"{self.describe()} has no {dtype} convolution."
            )
        return dtype or "float32"

    def from_numpy(self, array: np.ndarray) -> np.ndarray:
        return array

    def to_numpy(self, tensor: np.ndarray) -> np.ndarray:
        return tensor

    def prepare_images(
        self,
        images: np.ndarray,
        mean: Sequence[float],
        std: Sequence[float],
        size: tuple[int, int] | None = None,
        padded_size: tuple[int, int] | None = None,
    ) -> np.ndarray:
        if size and size != images.shape[1:3]:
            resized = [resize_image(image, size) for image in images]
            images = resized[0][None] if len(resized) == 1 else np.stack(resized)
        normalized = normalize_images(images, mean, std)
        if padded_size and padded_size != normalized.shape[2:]:
            bottom, right = np.subtract(padded_size, normalized.shape[2:])
            normalized = np.pad(normalized, [(0, 0), (0, 0), (0, bottom), (0, right)], "edge")
        return normalized

    def resize_logits(self, logits: np.ndarray, resampling: Resampling) -> np.ndarray:
        return upsampling.resize_logits(logits, resampling)

    def compute_labels(self, logits: np.ndarray, resampling: Resampling) -> np.ndarray:
        if not np.isfinite(logits).all():
            raise NonFiniteOutputError
        return upsampling.compute_labels(logits, resampling)
