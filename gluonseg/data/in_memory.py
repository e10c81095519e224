"""Samples from a Python sequence of (image, mask) pairs, which is indexed on demand."""

import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from PIL import Image

from gluonseg.data.layout import Layout, Sample
from gluonseg.data.readers.arrays import convert_to_hwc
from gluonseg.data.readers.decoder import translate_errors
from gluonseg.data.readers.masks import Mask, MaskFile, MaskSource, read_mask
from gluonseg.errors import UserError

# A user's __getitem__ may share a file handle between items or call MXNet, and neither is thread-safe.
_ITEM_LOCK = threading.RLock()


class PairSequence(Protocol):
    """A list of (image, mask) pairs, or a Gluon or PyTorch dataset that gives them."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Any: ...


@dataclass(frozen=True, eq=False)
class _MaskArray:
    path: Path
    pixels: Any

    def read(self) -> Mask:
        if isinstance(self.pixels, np.ndarray) and _is_scaled_from_8bit(self.pixels):
            raise UserError(
                f"The mask of {self.path} holds multiples of 1/255, as after ToTensor(). "
                "Return the mask's integer values instead."
            )
        return read_mask(self.pixels)


@dataclass(frozen=True, eq=False)
class _SequenceItem:
    """The mask source of ``pairs[index]``. ``path`` is only a name for messages."""

    path: Path
    pairs: PairSequence
    index: int

    def load(self) -> tuple[Any, MaskSource]:
        with _ITEM_LOCK:
            image, mask = map(_detach, _unpack_pair(self.pairs[self.index], self.path))
        return image, MaskFile(Path(mask)) if _is_path(mask) else _MaskArray(self.path, mask)

    def read(self) -> Mask:
        return self.load()[1].read()


def load_sample(sample: Sample) -> tuple[Any, MaskSource]:
    """Return what ``open_raster`` opens for the image of ``sample``, and its mask.

    A sequence is indexed once for both, so they correspond even if it augments at random.
    """
    return sample.mask.load() if isinstance(sample.mask, _SequenceItem) else (sample.image, sample.mask)


def create_sequence_layout(pairs: Any, parameter: str) -> Layout:
    """Return the samples of ``pairs``, which messages call ``parameter``."""
    pairs = list(pairs) if isinstance(pairs, zip) else pairs
    if isinstance(pairs, Mapping) or not (hasattr(pairs, "__len__") and hasattr(pairs, "__getitem__")):
        raise UserError(
            f"{parameter} must be a directory, the name of a data set, or a sequence of (image, mask) pairs "
            f"that supports len() and indexing, not {type(pairs).__name__}."
        )
    if not len(pairs):
        raise UserError(f"{parameter} is empty.")
    samples = []
    for index in range(len(pairs)):
        path = Path(f"{parameter}[{index}]")
        pair = _unpack_pair(pairs[index], path) if isinstance(pairs, list | tuple) else None
        if pair and all(map(_is_path, pair)):
            image, mask = (Path(os.path.abspath(os.path.expanduser(part))) for part in pair)
            samples.append(Sample(image, MaskFile(mask)))
        else:
            samples.append(Sample(path, _SequenceItem(path, pairs, index)))
    return Layout(f"a {type(pairs).__name__} of pairs", samples)


def get_class_names(pairs: Any) -> tuple[str, ...]:
    """Return the ``classes`` attribute that Gluon and PyTorch datasets have, if it is a list of names."""
    names = getattr(pairs, "classes", None)
    is_valid = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
    return tuple(names) if is_valid and names and len(names) > 1 else ()


def _unpack_pair(item: Any, name: Path) -> tuple[Any, Any]:
    if isinstance(item, Mapping) and {"image", "mask"} <= item.keys():
        return item["image"], item["mask"]
    if isinstance(item, list | tuple) and len(item) == 2:
        return item[0], item[1]
    length = f" of length {len(item)}" if isinstance(item, list | tuple) else ""
    raise UserError(
        f"{name} must be an (image, mask) pair, not {type(item).__name__}{length}. "
        "For separate sequences of images and masks, pass zip(images, masks)."
    )


def _is_scaled_from_8bit(mask: np.ndarray) -> bool:
    """Such a mask would otherwise be thresholded as a soft matte, which merges its classes."""
    if mask.dtype.kind != "f":
        return False
    levels = 255 * mask[(mask > 0) & (mask < 1)]
    return bool(levels.size) and np.allclose(levels, np.rint(levels), atol=1e-3) and levels.min() > 0.5


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _detach(value: Any) -> Any:
    """Return ``value`` in a form that another thread can read while the sequence is indexed again."""
    if isinstance(value, Image.Image):
        with translate_errors("The image"):
            value.load()
        return value
    return value if _is_path(value) else convert_to_hwc(value).copy()
