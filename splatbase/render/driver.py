"""Telling why torch cannot use a GPU that is there, and which torch could."""

import os
import re
import shutil
import subprocess
from typing import NamedTuple

import torch

_OLDEST_FOR_GSPLAT = 7.0


class _Build(NamedTuple):
    cuda: str
    oldest_driver: int
    oldest_gpu: float  # compute capabilities
    newest_gpu: float


_BUILDS = [
    _Build("13.0", 580, 7.5, 12.9),
    _Build("12.6", 525, 5.0, 9.9),
    _Build("12.8", 570, 7.5, 12.9),
    _Build("11.8", 450, 5.0, 9.9),
]


def why_no_gpu() -> str | None:
    """For a torch that finds none. None if the machine has none either, or the user hid it."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or (found := _ask_driver()) is None:
        return None
    name, driver, capability = found
    if torch.version.cuda is None:
        return f"There is a {name}, but torch {torch.__version__} has no CUDA. {_advice(driver, capability)}"
    needed = min((build.oldest_driver for build in _BUILDS if build.cuda[:2] == torch.version.cuda[:2]), default=9999)
    if driver < needed:
        return (
            f"The {name}'s driver, {driver}, is too old for torch {torch.__version__} with CUDA {torch.version.cuda}. "
            + _advice(driver, capability)
        )
    return f"There is a {name}, but torch cannot start CUDA. Check CUDA_VISIBLE_DEVICES, or restart the machine."


def why_unusable() -> str | None:
    """For the GPU that torch found. None if it can run torch's and gsplat's kernels."""
    major, minor = torch.cuda.get_device_capability()
    capability, built_for = major + minor / 10, re.findall(r"(sm|compute)_(\d+)(\d)", str(torch.cuda.get_arch_list()))
    # Machine code runs within its major version, and PTX on anything newer.
    runs = any(
        (int(a), int(b)) <= (major, minor) and (kind == "compute" or int(a) == major) for kind, a, b in built_for
    )
    if runs and capability >= _OLDEST_FOR_GSPLAT:
        return None
    found = _ask_driver()
    return (
        f"The {torch.cuda.get_device_name()}, of compute capability {capability}, cannot render with torch "
        f"{torch.__version__}. {_advice(found[1] if found else 9999, capability)}"
    )


def _advice(driver: int, capability: float | None) -> str:
    if capability and capability < _OLDEST_FOR_GSPLAT:
        return f"gsplat needs a GPU of compute capability {_OLDEST_FOR_GSPLAT} or more."
    for build in _BUILDS:
        if driver >= build.oldest_driver and (not capability or build.oldest_gpu <= capability <= build.newest_gpu):
            index = f"https://download.pytorch.org/whl/cu{build.cuda.replace('.', '')}"
            return (
                f"Install the torch for CUDA {build.cuda}: "
                f"pip install --force-reinstall torch torchvision --index-url {index}"
            )
    return f"Update the driver to {_BUILDS[0].oldest_driver} or later."


def _ask_driver() -> tuple[str, int, float | None] | None:
    """The first GPU's name, its driver's major version, and its compute capability, which old drivers do not tell."""

    def query(fields: str) -> str:
        command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
        return subprocess.run(command, capture_output=True, text=True).stdout

    found = re.match(r"(.+), (\d+)\.", query("name,driver_version")) if shutil.which("nvidia-smi") else None
    if found is None:
        return None
    capability = re.match(r"\d+\.\d", query("compute_cap"))
    return found[1], int(found[2]), float(capability[0]) if capability else None
