"""GluonCV's base class for segmentation datasets, and its batch function for images of mixed sizes."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import mxnet as mx
import numpy as np
from mxnet.ndarray import NDArray
from PIL import Image

from gluonseg.data.transforms.augmentation import Augmentation, Pair, warp_pair
from gluonseg.errors import UserError
from gluonseg.files import PathLike

__all__ = ["SegmentationDataset", "ms_batchify_fn"]


class SegmentationDataset(mx.gluon.data.Dataset):
    """A base class whose subclasses define ``NUM_CLASS``, ``__len__`` and ``__getitem__``.

    ``_sync_transform(image, mask)`` returns an augmented crop of two Pillow images, and
    ``_val_sync_transform`` the central square. Both convert the mask with ``_mask_transform`` before they
    crop it, so that padding is labelled -1, and convert the cropped image with ``_img_transform``.
    """

    NUM_CLASS: int
    pred_offset = 0

    def __init__(
        self,
        root: PathLike,
        split: str,
        mode: str | None,
        transform: Callable[[Any], Any] | None,
        base_size: int = 520,
        crop_size: int = 480,
    ) -> None:
        self.root, self.split, self.mode, self.transform = root, split, mode or split, transform
        self.base_size, self.crop_size = base_size, crop_size
        self._creator_pid = os.getpid()

    @property
    def num_class(self) -> int:
        return self.NUM_CLASS

    def _sync_transform(self, img: Image.Image, mask: Image.Image) -> tuple[Any, NDArray]:
        return self._transform_pair(img, mask, self._crop_randomly)

    def _val_sync_transform(self, img: Image.Image, mask: Image.Image) -> tuple[Any, NDArray]:
        return self._transform_pair(img, mask, self._crop_center)

    def _img_transform(self, img: Any) -> Any:
        return mx.nd.array(np.asarray(img), mx.cpu(), np.uint8)

    def _mask_transform(self, mask: Any) -> Any:
        return mx.nd.array(np.asarray(mask), mx.cpu(), np.int32)

    def _crop_randomly(self, image: np.ndarray, labels: np.ndarray) -> Pair:
        # Forked workers share NumPy's global state, so each also seeds with its process id.
        worker_seed = 0 if os.getpid() == self._creator_pid else os.getpid()
        rng = np.random.default_rng([np.random.randint(2**31), worker_seed])
        return Augmentation(self.base_size, self.crop_size)(image, labels, rng)

    def _crop_center(self, image: np.ndarray, labels: np.ndarray) -> Pair:
        axes, center = np.eye(2) * min(labels.shape) / self.crop_size, np.array(labels.shape[::-1]) / 2
        return warp_pair(image, labels, axes, center, self.crop_size)

    def _transform_pair(
        self, image: Image.Image, mask: Image.Image, crop: Callable[[np.ndarray, np.ndarray], Pair]
    ) -> tuple[Any, NDArray]:
        converted = self._mask_transform(mask)
        labels = converted.asnumpy() if isinstance(converted, NDArray) else np.asarray(converted)
        if labels.shape != image.size[::-1]:
            raise UserError(
                f"_mask_transform returned shape {labels.shape}. Expected one class id for each pixel of the "
                f"image: {image.size[::-1]}."
            )
        pixels, class_ids = crop(np.asarray(image.convert("RGB")), labels)
        dtype = labels.dtype if labels.dtype.kind == "f" else np.int32
        return self._img_transform(Image.fromarray(pixels)), mx.nd.array(class_ids, mx.cpu(), dtype)


def ms_batchify_fn(data: Sequence[Any]) -> list[Any]:
    """Collate samples into one list per field, without stacking, for a ``DataLoader``'s ``batchify_fn``."""
    return (
        [ms_batchify_fn(field) for field in zip(*data, strict=True)]
        if isinstance(data[0], tuple)
        else list(data)
    )
