"""Diagnostics of the installation. Each backend is probed in a subprocess, because a broken one may crash."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from importlib import metadata
from importlib.util import find_spec
from typing import Any, NamedTuple

from gluonseg.runtime import cpu, cuda
from gluonseg.runtime.installation import format_install_command

_MXNET_PROBE = """
import json, gluonseg, mxnet
from gluonseg.backends.mxnet.backend import MXNetBackend
from gluonseg.backends.mxnet.internals import describe_native_library
mxnet.nd.ones(1).wait_to_read()
properties = {"version": mxnet.__version__, "GPUs": MXNetBackend.get_gpu_count()}
print(json.dumps(properties | describe_native_library()))
"""
_TORCH_PROBE = """
import json, gluonseg, torch
gpu_count = torch.cuda.device_count() if torch.cuda.is_available() else 0
for device in ["cpu", *range(gpu_count)]:
    torch.ones(2, device=device).sum().item()
print(json.dumps({"version": torch.__version__, "GPUs": gpu_count, "CUDA": torch.version.cuda}))
"""
_MXNET_CAPABILITIES = range(5, 9)  # mxnet-cu112 has machine code for 5.0 to 8.6, and no PTX
_MIN_TORCH_CAPABILITY = 7.5  # of PyPI's build, which uses CUDA 13
_INSTALL_CPU, _INSTALL_TORCH = format_install_command(), format_install_command("gpu")
_INSTALL_CUDA_MXNET = format_install_command(use_cuda_mxnet=True)


class Gpu(NamedTuple):
    name: str
    capability: float


class ProbeResult(NamedTuple):
    """``properties`` is empty if the probe failed. ``stderr`` is then never empty."""

    properties: dict[str, Any]
    stderr: str

    @property
    def last_message(self) -> str:
        """The exception or warning that the probe printed last."""
        messages = re.findall(r"\w*(?:Error|Warning|Exception)\b.*", self.stderr)
        return (messages or self.stderr.strip().splitlines() or [""])[-1]

    def describe(self) -> str:
        details = [f"{name}: {value}" for name, value in self.properties.items() if name != "version"]
        return f"{self.properties['version']} ({', '.join(details)})" if details else "does not start"


@dataclass
class Diagnosis:
    """``problems`` prevent the installation from working, and ``notes`` do not. Each names its fix."""

    properties: dict[str, str]
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        table = "\n".join(f"{name:<10}{value}" for name, value in self.properties.items())
        problems = [f"Problem: {problem}" for problem in self.problems] or ["No problems found."]
        return "\n\n".join([table, *(f"Note: {note}" for note in self.notes), *problems])


def diagnose_installation() -> Diagnosis:
    with ThreadPoolExecutor() as pool:
        torch_future = pool.submit(_run_probe, _TORCH_PROBE) if find_spec("torch") else None
        mxnet, gpus = _run_probe(_MXNET_PROBE), _list_gpus()
    torch = torch_future.result() if torch_future else None
    versions = {package.name.lower(): package.version for package in metadata.distributions() if package.name}
    mxnet_wheels = sorted(
        name for name in versions if re.fullmatch(r"mxnet([-_](cu\d+\w*|mkl|native))?", name)
    )
    diagnosis = Diagnosis(
        {
            "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
            "Packages": ", ".join(f"{name} {versions.get(name)}" for name in ("gluonseg", "numpy")),
            "Machine": f"{cpu.get_usable_core_count()} cores, {cpu.get_usable_memory() / 2**30:.1f} GiB",
            "GPUs": "; ".join(f"{gpu.name} (compute capability {gpu.capability})" for gpu in gpus) or "none",
            "MXNet": mxnet.describe(),
            "PyTorch": torch.describe() if torch else "not installed",
        }
    )
    if mxnet_wheels:
        diagnosis.problems.append(
            f"{' and '.join(mxnet_wheels)} and gluonseg's own MXNet overwrite each other's files. "
            f"Run `pip uninstall -y {' '.join(mxnet_wheels)}`, and then {_INSTALL_CPU}."
        )
    if not mxnet.properties:
        diagnosis.problems.append(f"MXNet does not start: {mxnet.last_message}\n{_suggest_mxnet_fix(mxnet)}")
    if torch:
        _check_torch(diagnosis, torch, gpus)
    if cuda.is_mxnet_cuda_build():
        _check_cuda_mxnet(diagnosis, mxnet, gpus, has_torch=torch is not None)
    elif gpus and not torch:
        gpu = max(gpus, key=lambda gpu: gpu.capability)
        command = _INSTALL_TORCH if gpu.capability >= _MIN_TORCH_CAPABILITY else _INSTALL_CUDA_MXNET
        diagnosis.notes.append(f"The {gpu.name} is not used. To use it, run {command}.")
    return diagnosis


def _check_torch(diagnosis: Diagnosis, torch: ProbeResult, gpus: list[Gpu]) -> None:
    fix = "Install the build for this GPU and driver from https://pytorch.org/get-started/locally/."
    if not torch.properties:
        fix = fix if gpus else "Run `pip install --force-reinstall torch`."
        diagnosis.problems.append(f"PyTorch does not work: {torch.last_message}\n{fix}")
    elif gpus and not torch.properties["GPUs"]:
        if not torch.properties["CUDA"]:
            cause = f"it is a build without CUDA. {fix}"
        elif (visible_devices := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None and not torch.stderr:
            cause = f"CUDA_VISIBLE_DEVICES={visible_devices!r} hides it."
        else:
            cause = f"{torch.last_message or 'CUDA does not initialise.'}\nUpdate NVIDIA's driver. Or: {fix}"
        diagnosis.notes.append(f"PyTorch does not see the {gpus[0].name}: {cause}")


def _check_cuda_mxnet(diagnosis: Diagnosis, mxnet: ProbeResult, gpus: list[Gpu], has_torch: bool) -> None:
    use_torch = f"In a new environment, run {_INSTALL_TORCH}."
    if has_torch:
        diagnosis.problems.append(
            f"MXNet's CUDA 11 libraries and PyTorch's overwrite each other's files. {use_torch}"
        )
    diagnosis.problems += [
        f"mxnet-cu112 has no code for the {gpu.name}: its compute capability is {gpu.capability}, and the "
        f"supported range is 5.0 to 8.9. {use_torch}"
        for gpu in gpus
        if int(gpu.capability) not in _MXNET_CAPABILITIES
    ]
    if mxnet.properties and not mxnet.properties["GPUs"]:
        diagnosis.notes.append(
            "MXNet sees no GPU and uses the CPU. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES."
        )


def _suggest_mxnet_fix(mxnet: ProbeResult) -> str:
    if not (match := re.search(r"(lib[\w.+-]+): cannot open shared object", mxnet.stderr)):
        return f"Reinstall it: run {_INSTALL_CPU}."
    if (library := match[1]) == "libcuda.so.1":
        return (
            "NVIDIA's driver is missing. Install version 520 or later, and start containers with --gpus all. "
            f"Without a GPU, run {_INSTALL_CPU}."
        )
    if library in cuda.LIBRARIES:
        return f"Run `pip install --force-reinstall '{cuda.LIBRARIES[library]}'`."
    package = re.sub(r"\.so\.?", "", library)
    return f"Install the system library {library}. On Debian or Ubuntu, run `apt install {package}`."


def _run_probe(code: str) -> ProbeResult:
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, errors="replace")
    if process.returncode:
        return ProbeResult(
            {}, process.stderr.strip() or f"the process exited with status {process.returncode}"
        )
    return ProbeResult(json.loads(process.stdout.splitlines()[-1]), process.stderr)


def _list_gpus() -> list[Gpu]:
    """Return the GPUs that NVIDIA's driver lists."""
    if not shutil.which("nvidia-smi"):
        return []
    command = ["nvidia-smi", "--query-gpu=name,compute_cap", "--format=csv,noheader"]
    output = subprocess.run(command, capture_output=True, text=True).stdout
    return [
        Gpu(name, float(capability)) for name, capability in re.findall(r"(?m)^(.+), (\d+\.\d+)$", output)
    ]
