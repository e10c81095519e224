"""Collective operations on host arrays between the worker processes of one job."""

import numpy as np


class ProcessGroup:
    """A group of one process. In a subclass, every rank must make the same calls in the same order."""

    def __init__(self, rank: int = 0, size: int = 1) -> None:
        self.rank, self.size, self.is_main_process = rank, size, rank == 0

    def all_reduce(self, values: np.ndarray) -> np.ndarray:
        """Return the sum of ``values`` over all ranks."""
        return values

    def all_gather(self, *numbers: float) -> list[list[float]]:
        """Return, for each of ``numbers``, every rank's value in rank order."""
        table = np.zeros((len(numbers), self.size))
        table[:, self.rank] = numbers
        return self.all_reduce(table).tolist()

    def barrier(self) -> None:
        self.all_gather(0)
