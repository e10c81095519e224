"""Device names, and the division of a batch between devices."""

import re
from typing import NamedTuple

import numpy as np

from gluonseg.errors import UserError
from gluonseg.options import format_option


class Device(NamedTuple):
    kind: str
    id: int = 0

    def __str__(self) -> str:
        return f"{self.kind}:{self.id}"

    @property
    def is_gpu(self) -> bool:
        return self.kind == "gpu"


CPU = Device("cpu")


def parse_devices(text: str, option_name: str = "devices") -> list[Device]:
    """Parse a list such as "gpu:0,gpu:1". Errors name the option ``option_name``."""
    devices = []
    for name in text.split(","):
        if not (match := re.fullmatch(r"(cpu|gpu|cuda)(?::(\d{1,3}))?", name.strip())):
            raise UserError(
                f"{format_option(option_name, text)}: {name!r} is not a device. Expected cpu, "
                "gpu or gpu:INDEX."
            )
        devices.append(Device("cpu" if match[1] == "cpu" else "gpu", int(match[2] or 0)))
    if len(set(devices)) < len(devices):
        raise UserError(f"{format_option(option_name, text)} names a device twice.")
    if len({device.kind for device in devices}) > 1:
        raise UserError(f"{format_option(option_name, text)} mixes CPUs and GPUs. Give devices of one kind.")
    return devices


def partition_batch(sample_count: int, part_count: int) -> list[slice]:
    """Divide ``sample_count`` samples into at most ``part_count`` non-empty slices of nearly equal length."""
    parts = np.array_split(np.arange(sample_count), min(part_count, sample_count))
    return [slice(int(part[0]), int(part[-1]) + 1) for part in parts]
