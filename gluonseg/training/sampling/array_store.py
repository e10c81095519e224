"""Temporary storage for arrays that are too large to keep in memory."""

import os
import shutil
import tempfile
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np


class _Record(NamedTuple):
    offset: int
    byte_count: int
    dtype: np.dtype
    shape: tuple[int, ...]


class ArrayStore:
    """Arrays in an unnamed file, which is deleted with the process and so can never be stale."""

    def __init__(self, directory: Path, max_gigabytes: float) -> None:
        self._file = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115
        self._records: dict[Hashable, list[_Record]] = {}
        self.size, self.capacity = 0, min(int(max_gigabytes * 2**30), shutil.disk_usage(directory).free // 2)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._records

    def put(self, key: Hashable, arrays: Sequence[np.ndarray]) -> bool:
        """Store ``arrays`` if they fit, and return whether they did."""
        if self.size + sum(array.nbytes for array in arrays) > self.capacity:
            return False
        self._records[key] = []
        for array in arrays:
            self._records[key].append(_Record(self.size, array.nbytes, array.dtype, array.shape))
            self.size += self._file.write(array.tobytes())
        self._file.flush()
        return True

    def get(self, key: Hashable) -> list[np.ndarray]:
        """Return the arrays under ``key``, or an empty list."""
        return [
            np.frombuffer(os.pread(self._file.fileno(), byte_count, offset), dtype).reshape(shape)
            for offset, byte_count, dtype, shape in self._records.get(key, ())
        ]

    def clear(self) -> None:
        self._records.clear()
        self.size = self._file.truncate(self._file.seek(0))

    def close(self) -> None:
        self._file.close()
