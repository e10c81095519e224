"""Many tensors in one allocation, so that one kernel or one collective operation covers them all."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

ALIGNMENT = 64  # elements; vectorised kernels need aligned addresses


class FlatBuffer:
    """Zeroed float32 ``views`` of ``data``, in the order of ``shapes``. 4-D views are channels-last."""

    def __init__(self, shapes: Mapping[str, Sequence[int]], device: torch.device) -> None:
        self._ranges: dict[str, range] = {}
        length = 0
        for name, shape in shapes.items():
            self._ranges[name] = range(length, length + math.prod(shape))
            length += math.ceil(math.prod(shape) / ALIGNMENT) * ALIGNMENT
        self.data = torch.zeros(length, device=device)
        self.views = {name: _view(self.get_span([name]), shape) for name, shape in shapes.items()}

    def get_span(self, names: Sequence[str]) -> Tensor:
        """Return the 1-D part of ``data`` that holds the consecutive tensors ``names``."""
        return self.data[self._ranges[names[0]].start : self._ranges[names[-1]].stop]


def _view(data: Tensor, shape: Sequence[int]) -> Tensor:
    if len(shape) != 4:
        return data.view(*shape)
    return data.view(shape[0], *shape[2:], shape[1]).permute(0, 3, 1, 2)
