"""Selection of the backend and its devices."""

from importlib.util import find_spec
from typing import Any

from gluonseg.backends.base import Backend
from gluonseg.backends.devices import CPU, Device, parse_devices
from gluonseg.errors import UserError, create_unknown_name_error
from gluonseg.options import format_option
from gluonseg.runtime.cuda import has_gpu_driver
from gluonseg.runtime.installation import format_install_command
from gluonseg.runtime.logging import logger

BACKEND_NAMES = ("auto", "mxnet", "torch")


def select_backend(
    backend: str = "auto",
    devices: str | None = None,
    ngpus: int | None = None,
    cuda: bool = True,
    option_name: str = "devices",
) -> Backend:
    """Return ``backend`` on ``devices``, else on ``ngpus`` GPUs, else on every visible GPU, else on the CPU.

    "auto" is PyTorch if a GPU is allowed and PyTorch sees one. Errors call ``devices`` by ``option_name``.
    """
    if backend not in BACKEND_NAMES:
        raise create_unknown_name_error(format_option("backend"), backend, BACKEND_NAMES)
    if devices is not None:
        selected, request = parse_devices(devices, option_name), format_option(option_name, devices)
    else:
        selected = [Device("gpu", index) for index in range(ngpus or 0)] if cuda else [CPU]
        selected, request = [CPU] if ngpus == 0 else selected, format_option("ngpus", ngpus)
    allows_gpu = not selected or selected[0].is_gpu
    if backend == "auto":
        can_use_torch = allows_gpu and has_gpu_driver() and find_spec("torch")
        backend = "torch" if can_use_torch and get_gpu_count("torch") else "mxnet"
    elif backend == "torch" and not find_spec("torch"):
        raise UserError(
            f"{format_option('backend', backend)} needs PyTorch. Run {format_install_command('gpu')}."
        )
    gpu_count = get_gpu_count(backend) if allows_gpu else 0
    if (
        required_count := max((device.id + 1 for device in selected if device.is_gpu), default=0)
    ) > gpu_count:
        raise UserError(
            f"{request} needs {required_count} GPU(s), and the {backend} backend sees {gpu_count}. "
            "Omit that option to use the available devices, or run `gluonseg doctor`."
        )
    if not (selected or gpu_count) and has_gpu_driver():
        hint = (
            "Run `gluonseg doctor` for the cause"
            if find_spec("torch")
            else f"To use it, run {format_install_command('gpu')}"
        )
        logger.info(f"This machine has an NVIDIA driver, but the {backend} backend sees no GPU. {hint}.")
    return _import_backend(backend)(selected or [Device("gpu", index) for index in range(gpu_count)] or [CPU])


def get_gpu_count(backend: str) -> int:
    return _import_backend(backend).get_gpu_count()


def _import_backend(name: str) -> Any:
    if name == "torch":
        from gluonseg.backends.torch.backend import TorchBackend

        return TorchBackend
    from gluonseg.backends.mxnet.backend import MXNetBackend

    return MXNetBackend
