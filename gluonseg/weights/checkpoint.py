"""The checkpoint: one ``.params`` file that suffices to rebuild a model. See docs/checkpoints.md."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import numpy as np
import xxhash

from gluonseg.errors import UserError, create_unknown_name_error
from gluonseg.files import PathLike
from gluonseg.weights.params import create_corruption_error, read_params, write_params

VERSION = 3
HEADER_KEY, _CHECKSUM_KEY = "__gluonseg__", "__checksum__"
_STATE_PREFIX, _SCALE_PREFIX = "state:", "scale:"
# Rounding smaller tensors saves little, and they include the first and last layers, which are most sensitive.
_MIN_ROUNDED_SIZE = 2**14

Storage = Literal["float32", "float16", "int8"]


@dataclass
class Checkpoint:
    """``info`` is arbitrary JSON, ``state`` holds the optimiser's arrays, and ``base`` locates the
    backbone weights that ``params`` omits."""

    spec: dict[str, Any]
    params: dict[str, np.ndarray]
    info: dict[str, Any] = field(default_factory=dict)
    state: dict[str, np.ndarray] = field(default_factory=dict)
    base: dict[str, str] = field(default_factory=dict)


def compute_digest(arrays: Mapping[str, np.ndarray]) -> str:
    """Return a hash of names, types, shapes and values."""
    hasher = xxhash.xxh3_128()
    for name, array in sorted(arrays.items()):
        hasher.update(f"{name} {array.dtype.name} {list(array.shape)}\n".encode())
        hasher.update(np.ascontiguousarray(array).data)
    return hasher.hexdigest()


def write_checkpoint(path: PathLike, checkpoint: Checkpoint, storage: Storage = "float32") -> None:
    """Write atomically. ``storage`` rounds the large weights only, and never the optimiser's state."""
    if storage not in get_args(Storage):
        raise create_unknown_name_error("storage", storage, get_args(Storage))
    header = {"version": VERSION, "spec": checkpoint.spec, "info": checkpoint.info, "base": checkpoint.base}
    arrays = {HEADER_KEY: _encode_text(json.dumps(header))}
    for name, array in checkpoint.params.items():
        arrays |= _encode_parameter(name, array.astype(np.float32, copy=False), storage)
    arrays |= {_STATE_PREFIX + name: np.atleast_1d(array) for name, array in checkpoint.state.items()}
    write_params(path, {**arrays, _CHECKSUM_KEY: _encode_text(compute_digest(arrays))})


def read_checkpoint(path: PathLike) -> Checkpoint:
    """Read and verify a checkpoint. Its ``params`` are float32, however they were stored."""
    return decode_checkpoint(read_params(path), path)


def decode_checkpoint(arrays: Mapping[str, np.ndarray], path: PathLike) -> Checkpoint:
    """Verify and decode the arrays that were read from ``path``."""
    if HEADER_KEY not in arrays:
        raise UserError(f"{path} contains weights but is not a gluonseg checkpoint: it has no header.")
    arrays = dict(arrays)
    try:
        header = json.loads(arrays[HEADER_KEY].tobytes())
        if header["version"] > VERSION:
            raise UserError(
                f"{path} has checkpoint format {header['version']}, and this gluonseg reads up to "
                f"{VERSION}. Upgrade gluonseg."
            )
        if arrays.pop(_CHECKSUM_KEY).tobytes() != compute_digest(arrays).encode():
            raise ValueError("its checksum does not match")
        checkpoint = Checkpoint(dict(header["spec"]), {}, dict(header["info"]), {}, dict(header["base"]))
        for name, array in arrays.items():
            if name.startswith(_STATE_PREFIX):
                checkpoint.state[name.removeprefix(_STATE_PREFIX)] = array
            elif array.dtype == np.int8:
                scale = arrays[_SCALE_PREFIX + name].reshape((len(array),) + (1,) * (array.ndim - 1))
                checkpoint.params[name] = np.multiply(array, scale, dtype=np.float32)
            elif name != HEADER_KEY and not name.startswith(_SCALE_PREFIX):
                checkpoint.params[name] = array.astype(np.float32, copy=False)
    except UserError:
        raise
    except KeyError as error:
        raise create_corruption_error(path, f"it lacks {error}") from None
    except (ValueError, TypeError, RecursionError) as error:
        raise create_corruption_error(path, error) from None
    return checkpoint


def _encode_parameter(name: str, array: np.ndarray, storage: Storage) -> dict[str, np.ndarray]:
    if storage == "float32" or array.ndim < 2 or array.size < _MIN_ROUNDED_SIZE:
        return {name: array}
    max_magnitudes = np.abs(array).max(axis=tuple(range(1, array.ndim)), keepdims=True)
    if not max_magnitudes.max() <= np.finfo(np.float16).max:  # Also true for NaN.
        return {name: array}
    if storage == "float16":
        return {name: array.astype(np.float16)}
    scale = np.maximum(max_magnitudes / 127, np.finfo(np.float32).tiny)
    return {name: np.rint(array / scale).astype(np.int8), _SCALE_PREFIX + name: scale.ravel()}


def _encode_text(text: str) -> np.ndarray:
    return np.frombuffer(text.encode(), np.uint8)
