"""Other libraries' tensors, read from any of their file formats and matched to parameters by name."""

import math
import re
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import safetensors

from gluonseg.errors import UserError
from gluonseg.files import PathLike
from gluonseg.weights.hub import SHARD_INDEX_SUFFIX, read_shard_names
from gluonseg.weights.params import MAGIC, create_corruption_error, read_params
from gluonseg.weights.pth import BFLOAT16, decode_values, read_pth

Tensors = Mapping[str, np.ndarray]
Shapes = Mapping[str, tuple[int, ...]]
Renames = Sequence[tuple[str, str]]
"""Regular expressions and their replacements, applied in order.

A tensor whose name becomes empty is dropped. One whose name becomes ``a|b|c`` is split on its first axis.
"""

_WRAPPER_RENAME = (r"^(module\.|_orig_mod\.)+", "")  # Prefixes from DataParallel and torch.compile.
_NORM_RENAMES = ((r"\.gamma$", ".weight"), (r"\.beta$", ".bias"), (r"^.*\.num_batches_tracked$", ""))


def read_tensors(path: PathLike) -> Tensors:
    """Read a shard index, or a ``.params``, ``.safetensors`` or ``torch.save`` file with any extension."""
    path = Path(path)
    if path.name.endswith(SHARD_INDEX_SUFFIX):
        return ChainMap(*(read_tensors(path.with_name(name)) for name in read_shard_names(path)))  # type: ignore[arg-type]
    with path.open("rb") as file:
        signature = file.read(len(MAGIC))
    if signature == MAGIC:
        return read_params(path)
    if signature[8:9] == b"{":
        return _Safetensors(path)
    if signature.startswith((b"PK", b"\x80")):
        return read_pth(path)
    raise UserError(
        f"{path} is not a weights file, or is truncated. Pass a .params, .pth or .safetensors file."
    )


def match_tensors(
    shapes: Shapes, tensors: Tensors, renames: Renames, error_prefix: str
) -> dict[str, np.ndarray]:
    """Return an array for each of ``shapes``, or raise UserError for a missing, extra or misshapen tensor."""
    sources: dict[str, tuple[str, int, int]] = {}
    for name in tensors:
        keys = rename_tensor(name, renames).split("|")
        sources |= {key: (name, index, len(keys)) for index, key in enumerate(keys) if key}
    targets = {rename_tensor(name, ()): name for name in shapes}
    if missing := [name for key, name in targets.items() if key not in sources]:
        raise UserError(
            f"{error_prefix}: it lacks {len(missing)} of {len(targets)} tensors, such as {missing[0]}."
        )
    if extra := [name for key, (name, _, _) in sources.items() if key not in targets]:
        raise UserError(f"{error_prefix}: it has {len(extra)} unexpected tensors, such as {extra[0]!r}.")
    arrays = {}
    for key, name in targets.items():
        (source_name, part_index, part_count), shape = sources[key], shapes[name]
        array, expected_shape = tensors[source_name], (part_count * shape[0], *shape[1:])
        if not _has_same_layout(array.shape, expected_shape):
            raise UserError(
                f"{error_prefix}: {source_name!r} has shape {array.shape} instead of {expected_shape}."
            )
        arrays[name] = array.reshape(part_count, *shape)[part_index].astype(np.float32, copy=False)
    return arrays


def _has_same_layout(shape: tuple[int, ...], expected_shape: tuple[int, ...]) -> bool:
    dense_shape = (expected_shape[0], math.prod(expected_shape[1:]))
    return shape == dense_shape or [n for n in shape if n != 1] == [n for n in expected_shape if n != 1]


def rename_tensor(name: str, renames: Renames) -> str:
    """Apply ``renames``, and normalise the suffixes that differ between Gluon and PyTorch."""
    for pattern, replacement in (_WRAPPER_RENAME, *renames, *_NORM_RENAMES):
        name = re.sub(pattern, replacement, name)
    return name


class _Safetensors(Tensors):
    """Reads each tensor on access, because a backbone is often a small part of its file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.file = safetensors.safe_open(path, "numpy")
        except safetensors.SafetensorError as error:
            raise create_corruption_error(path, error) from None
        self.names = dict.fromkeys(self.file.keys())

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.names:
            raise KeyError(name)
        if self.file.get_slice(name).get_dtype() == "BF16":
            return self._bfloat16_tensors[name]
        try:
            return self.file.get_tensor(name)
        except (TypeError, AttributeError) as error:
            raise UserError(f"{self.path}: cannot read {name!r} ({error}). Save it as float32.") from None

    @cached_property
    def _bfloat16_tensors(self) -> Tensors:
        """The library's NumPy reader lacks bfloat16, so these are decoded from their bytes."""
        return {
            name: decode_values(view["data"], BFLOAT16).reshape(view["shape"])
            for name, view in safetensors.deserialize(self.path.read_bytes())
            if view["dtype"] == "BF16"
        }

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)
