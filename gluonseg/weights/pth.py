"""The state dict in a file that ``torch.save`` wrote, in the zip format or the older one, without PyTorch."""

import io
import math
import re
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from gluonseg.errors import UserError
from gluonseg.files import PathLike
from gluonseg.weights.params import create_corruption_error
from gluonseg.weights.pickle_parser import PERSISTENT_ID, Call, read_pickle

BFLOAT16 = np.dtype("<u2")
"""The storage type of bfloat16, which NumPy lacks."""
_DTYPES: dict[str, Any] = {
    "Float": "<f4",
    "Double": "<f8",
    "Half": "<f2",
    "BFloat16": BFLOAT16,
    "Long": "<i8",
    "Int": "<i4",
}
_DTYPES |= {"Short": "<i2", "Char": "i1", "Byte": "u1", "Bool": "?"}
# The globals that make up tensors, and the settings and scores that training scripts save with them.
_ALLOWED_GLOBALS = re.compile(
    r"torch\.(\w+Storage|Size|device|_utils\._rebuild_\w+)|collections\.\w+|argparse\.Namespace|pathlib\.[\w.]*Path"
    r"|numpy\.(dtype|ndarray|_?core\.multiarray\.(scalar|_reconstruct))|_codecs\.encode"
    r"|(builtins|__builtin__)\.(set|dict|list|int)"
)
_STATE_DICT_KEYS = ("state_dict", "model_state_dict", "model_state", "model")
_PARSE_ERRORS = (ValueError, TypeError, LookupError, AttributeError, OverflowError, EOFError, RuntimeError)


def read_pth(path: PathLike) -> dict[str, np.ndarray]:
    data = Path(path).read_bytes()
    try:
        saved, storages = (_read_zip if data.startswith(b"PK") else _read_legacy)(data, path)
        for key in _STATE_DICT_KEYS:
            if isinstance(saved, dict) and isinstance(saved.get(key), dict):
                saved = saved[key]
        entries = saved.items() if isinstance(saved, dict) else ()
        tensors = {name: _rebuild_tensor(value, storages) for name, value in entries if _is_tensor(value)}
    except UserError:
        raise
    except (*_PARSE_ERRORS, zipfile.BadZipFile) as error:
        raise create_corruption_error(path, str(error)[:200]) from None
    if not tensors:
        raise UserError(f"{path} contains no state dict. Save one with torch.save(model.state_dict(), path).")
    return tensors


def _check_globals(names: Iterable[str], path: PathLike) -> None:
    if forbidden_names := sorted(name for name in names if not _ALLOWED_GLOBALS.fullmatch(name)):
        raise UserError(
            f"{path} refers to the Python code {forbidden_names[0]!r}, and gluonseg runs no code from a "
            "file. Save the weights alone, with torch.save(model.state_dict(), path)."
        )


def _read_zip(data: bytes, path: PathLike) -> tuple[Any, dict[str, np.ndarray]]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = {entry.filename.partition("/")[2]: entry for entry in archive.infolist()}
        if "data.pkl" not in members or any(entry.compress_type for entry in members.values()):
            raise UserError(f"{path} is a zip archive that torch.save did not write. Unpack it first.")
        if sum(entry.compress_size for entry in members.values()) > len(data):
            raise ValueError("its members are larger than the file")
        if "byteorder" in members and archive.read(members["byteorder"]) != b"little":
            raise ValueError("its numbers are not little-endian")
        saved, names, references = read_pickle(io.BytesIO(archive.read(members["data.pkl"])))
        _check_globals(names, path)
        dtypes = _get_storage_dtypes(references)
        return saved, {
            key: decode_values(archive.read(members[f"data/{key}"]), dtypes[key]) for key in dtypes
        }


def _read_legacy(data: bytes, path: PathLike) -> tuple[Any, dict[str, np.ndarray]]:
    """Read five pickles (magic number, version, platform, value, storage keys), then the storages."""
    stream, pickles = io.BytesIO(data), []
    for _ in range(5):
        pickles.append(read_pickle(stream))
        _check_globals(pickles[-1][1], path)
    (saved, _, references), (keys, _, _) = pickles[3:]
    dtypes, storages = _get_storage_dtypes(references), {}
    for key in keys:
        dtype = dtypes[_check_storage_key(key)]
        size = int.from_bytes(stream.read(8), "little") * dtype.itemsize
        if size > len(data) - stream.tell():
            raise ValueError("unexpected end of file")
        storages[key] = decode_values(stream.read(size), dtype)
    return saved, storages


def _get_storage_dtypes(references: list[Any]) -> dict[str, np.dtype]:
    type_names = {
        _check_storage_key(key): storage_type.name
        for _, storage_type, key in (reference[:3] for reference in references)
    }
    return {
        key: np.dtype(_DTYPES[storage_type.removeprefix("torch.").removesuffix("Storage")])
        for key, storage_type in type_names.items()
    }


def _check_storage_key(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("a storage's key is not a string")
    return value


def decode_values(data: bytes, dtype: np.dtype) -> np.ndarray:
    values = np.frombuffer(data, dtype)
    # bfloat16 is the upper half of a float32.
    return (values.astype(np.uint32) << 16).view(np.float32) if dtype == BFLOAT16 else values


def _is_tensor(value: Any) -> bool:
    return isinstance(value, Call) and value.name.startswith("torch._utils._rebuild_")


def _rebuild_tensor(call: Call, storages: dict[str, np.ndarray]) -> np.ndarray:
    if call.name.endswith("_parameter"):
        call = call.arguments[0]
    reference, offset, shape, strides = call.arguments[:4]
    if reference.name != PERSISTENT_ID or max(len(shape), len(strides)) > 8:
        raise ValueError("a tensor has an unsupported layout")
    storage = storages[_check_storage_key(reference.arguments[2])]
    if (
        not all(type(n) is int and n >= 0 for n in (offset, *shape, *strides))
        or math.prod(shape) > storage.size
    ):
        raise ValueError("a tensor is larger than its storage")
    size = storage.itemsize
    # NumPy checks that the view stays inside the buffer.
    return np.ndarray(
        shape, storage.dtype, storage.data, offset * size, [stride * size for stride in strides]
    )
