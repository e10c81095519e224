"""A frozen backbone's features, computed once."""

import time

import cv2
import numpy as np
import xxhash

from gluonseg.backends import Backend, Predictor, Tensor
from gluonseg.model_zoo import SegModel
from gluonseg.model_zoo.tracing import trace_features
from gluonseg.training.sampling.array_store import ArrayStore


class FeatureCache:
    """Keeps features in ``store``, under a hash of the network's input."""

    def __init__(self, model: SegModel, backend: Backend, store: ArrayStore) -> None:
        self._backend, self._store = backend, store
        self._backbone = backend.create_predictor(trace_features(model), model.named_parameters())
        self.cached_seconds = 0.0
        """The time spent on features that will not be computed again."""

    def get_features(self, images: np.ndarray) -> list[np.ndarray]:
        """Return the float16 CHW features of one normalised NCHW image."""
        if not (features := self._store.get(key := compute_key(images))):
            start_time, outputs = time.monotonic(), self._backbone(self._backend.from_numpy(images))
            features = [_convert(self._backend.to_numpy(output)[0], cv2.CV_16F) for output in outputs]
            if self._store.put(key, features):
                self.cached_seconds += time.monotonic() - start_time
        return features

    def wrap_head(self, head: Predictor) -> Predictor:
        """Return a predictor of the whole model that runs the backbone only on new images."""

        def predict(*inputs: Tensor) -> list[Tensor]:
            features = self.get_features(self._backend.to_numpy(inputs[0]))
            return head(*inputs, *(self._backend.from_numpy(to_float32(each)[None]) for each in features))

        return predict


def compute_key(images: np.ndarray) -> tuple[tuple[int, ...], bytes]:
    return images.shape, xxhash.xxh3_128_digest(images.tobytes())


def to_float32(array: np.ndarray) -> np.ndarray:
    return _convert(array, cv2.CV_32F)


def _convert(array: np.ndarray, depth: int) -> np.ndarray:
    """Convert to or from float16, about ten times as fast as NumPy does."""
    rows = array.reshape(len(array), -1)
    return cv2.addWeighted(rows, 1, rows, 0, 0, dtype=depth).reshape(array.shape)
