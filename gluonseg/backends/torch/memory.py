"""Transfers between the host and a device, and errors for exhausted device memory."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from gluonseg.errors import UserError


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    """Return a copy of ``array`` on ``device``, without waiting for the device."""
    dtype = torch.from_numpy(np.empty(0, array.dtype)).dtype
    staging = torch.empty(array.shape, dtype=dtype, pin_memory=device.type == "cuda")
    staging.numpy()[...] = array
    return staging.to(device, non_blocking=True)


def download(tensor: Tensor) -> np.ndarray:
    """Return a C-contiguous copy on the host."""
    return tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True).numpy()


def upload_weight(array: np.ndarray, device: torch.device) -> Tensor:
    """Return a parameter on ``device``. Convolution kernels are channels-last, as tensor cores need."""
    memory_format = torch.channels_last if array.ndim == 4 else torch.contiguous_format
    return torch.from_numpy(array).to(device, memory_format=memory_format)


@contextmanager
def explain_out_of_memory(device: torch.device, hint: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        total_gib = torch.cuda.get_device_properties(device).total_memory / 2**30
        raise UserError(
            f"gpu:{device.index} ran out of memory ({total_gib:.0f} GiB in total). {hint}"
        ) from None
