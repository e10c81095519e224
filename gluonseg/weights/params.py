"""MXNet's ``.params`` container. Unlike MXNet's reader, this one validates every size in a file."""

import math
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from gluonseg.errors import UserError
from gluonseg.files import PathLike, write_atomically

MAGIC = struct.pack("<QQ", 0x112, 0)
_ARRAY_V1, _ARRAY_V2, _ARRAY_V3 = 0xF993FAC8, 0xF993FAC9, 0xF993FACA
_DTYPES = [np.dtype(code) for code in ("<f4", "<f8", "<f2", "u1", "<i4", "i1", "<i8")]
_MAX_AXES = 8


def write_params(path: PathLike, arrays: Mapping[str, np.ndarray]) -> None:
    """Write arrays of one axis or more, atomically."""
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        file.write(MAGIC + struct.pack("<Q", len(arrays)))
        for name, array in arrays.items():
            if array.dtype not in _DTYPES:
                raise TypeError(f"{name}: a .params file cannot hold {array.dtype}")
            dense_storage, cpu = 0, (1, 0)
            file.write(struct.pack(f"<Iii{array.ndim}q", _ARRAY_V2, dense_storage, array.ndim, *array.shape))
            file.write(struct.pack("<iii", *cpu, _DTYPES.index(array.dtype)))
            file.write(np.ascontiguousarray(array).data)
        file.write(struct.pack("<Q", len(arrays)))
        for name in arrays:
            file.write(struct.pack("<Q", len(name.encode())) + name.encode())


def read_params(path: PathLike) -> dict[str, np.ndarray]:
    """Return the named arrays, as views of one buffer the size of the file."""
    with open(path, "rb") as file:
        if file.read(len(MAGIC)) != MAGIC:
            raise UserError(f"{path} is not an MXNet .params file. Pass a checkpoint that training wrote.")
        reader = _BufferReader(np.fromfile(file, np.uint8))
    try:
        arrays = [reader.read_array() for _ in range(reader.read_number("Q"))]
        names = [
            reader.read_bytes(reader.read_number("Q")).tobytes().decode()
            for _ in range(reader.read_number("Q"))
        ]
        if len(set(names)) != len(arrays):
            raise ValueError("the array names are missing or not unique")
        return dict(zip(names, arrays, strict=True))
    except ValueError as error:
        raise create_corruption_error(path, error) from None


def create_corruption_error(path: PathLike, cause: object) -> UserError:
    return UserError(f"{path} is truncated or damaged ({cause}). Copy or download it again.")


class _BufferReader:
    def __init__(self, data: np.ndarray) -> None:
        self.data, self.offset = data, 0

    def read_bytes(self, byte_count: int) -> np.ndarray:
        if not 0 <= byte_count <= len(self.data) - self.offset:
            raise ValueError("unexpected end of file")
        self.offset += byte_count
        return self.data[self.offset - byte_count : self.offset]

    def read_number(self, code: str) -> Any:
        return struct.unpack("<" + code, self.read_bytes(struct.calcsize(code)).data)[0]

    def read_array(self) -> np.ndarray:
        version = self.read_number("I")
        if version not in (_ARRAY_V1, _ARRAY_V2, _ARRAY_V3) or (
            version != _ARRAY_V1 and self.read_number("i")
        ):
            raise ValueError("an array is not in MXNet's dense format")
        axis_count = self.read_number("I")
        if axis_count > _MAX_AXES:
            raise ValueError(f"an array has {axis_count} axes")
        shape = [self.read_number("Q") for _ in range(axis_count)]
        self.read_bytes(8)  # The device that it was saved from.
        code = self.read_number("I")
        if code >= len(_DTYPES):
            raise ValueError(f"an array has the unknown type code {code}")
        return self.read_bytes(math.prod(shape) * _DTYPES[code].itemsize).view(_DTYPES[code]).reshape(shape)
