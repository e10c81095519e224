"""The backend that a training process uses."""

from collections.abc import Mapping
from typing import Any

from gluonseg.backends import Backend, select_backend
from gluonseg.backends.distributed import get_torch_local_rank
from gluonseg.errors import UserError
from gluonseg.options import format_option

DEVICE_OPTIONS = ("backend", "devices", "ngpus", "cuda")


def select_training_backend(options: Mapping[str, Any]) -> Backend:
    """Return the backend that the ``DEVICE_OPTIONS`` select. A worker of a PyTorch job gets one device."""
    selection = {name: options[name] for name in DEVICE_OPTIONS if name in options}
    if (local_rank := get_torch_local_rank()) is None:
        if options.get("kvstore") == "dist_sync" and selection.get("backend", "auto") == "auto":
            selection["backend"] = "mxnet"
        return select_backend(**selection)
    if selection.get("backend") == "mxnet":
        raise UserError(
            f"{format_option('backend', 'mxnet')} cannot run under torchrun. Use `gluonseg launch`."
        )
    selection["backend"] = "torch"
    devices = select_backend(**selection).devices
    if devices[0].is_gpu and local_rank >= len(devices):
        raise UserError(
            f"Worker {local_rank} of this machine has no GPU: {len(devices)} are selected. Start fewer."
        )
    return select_backend("torch", str(devices[local_rank % len(devices)]))
