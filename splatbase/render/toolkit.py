"""Finding a CUDA toolkit that can compile gsplat."""

import importlib.metadata
import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import torch

from splatbase.errors import Refusal

USE_THE_CPU = "To use the CPU instead, put CUDA_VISIBLE_DEVICES= before the command."


def find_toolkit() -> Path:
    """The folder of the first toolkit that suits torch: CUDA_HOME's, pip's, the PATH's or the usual one."""
    _check_host_tools()
    faults = []
    for nvcc in _candidates():
        found = _toolkit_of(nvcc)
        if isinstance(found, Path):
            return found
        faults.append(f"{nvcc} {found}")
    version = str(torch.version.cuda)
    fix = f"Install the CUDA toolkit, version {version}, and add its bin folder to the PATH"
    if _major(version) >= 13:  # earlier wheels hold no nvcc
        fix = f"Run: pip install 'cuda-toolkit[nvcc,cccl]=={_pip_version() or version + '.*'}'"
    raise _cannot_compile("; ".join(faults) or "there is no nvcc", fix)


def _cannot_compile(cause: str, fix: str) -> Refusal:
    return Refusal(f"There is a GPU, but gsplat cannot compile its kernels: {cause}. {fix}\n{USE_THE_CPU}")


def _check_host_tools() -> None:
    compiler = os.environ.get("CXX", "g++")
    if shutil.which(compiler.split()[0]) is None:
        raise _cannot_compile(f"there is no {compiler}", "Install it; on Debian and Ubuntu: apt install g++")
    if not Path(sysconfig.get_path("include"), "Python.h").is_file():
        package = f"python{sysconfig.get_python_version()}-dev"
        raise _cannot_compile("Python.h is missing", f"Install it; on Debian and Ubuntu: apt install {package}")


def _candidates() -> list[str]:
    chosen = os.environ.get("CUDA_HOME")
    from_pip = Path(torch.__file__).parents[1] / "nvidia" / f"cu{_major(str(torch.version.cuda))}" / "bin" / "nvcc"
    places = [chosen and f"{chosen}/bin/nvcc", str(from_pip), "nvcc", "/usr/local/cuda/bin/nvcc"]
    return list(dict.fromkeys(filter(None, map(shutil.which, filter(None, places)))))


def _toolkit_of(nvcc: str) -> Path | str:
    """Its folder, or what is wrong with it. nvcc is asked, as it is often a link or a script far from its toolkit."""
    nvcc = os.path.realpath(nvcc)
    release = re.search(r"release (\d+\.\d+)", _output(nvcc, "--version"))
    if release is None:
        return "does not run"
    if _major(release[1]) != _major(str(torch.version.cuda)):
        return f"is of CUDA {release[1]}, and torch of {torch.version.cuda}"
    here = re.search(r"_HERE_=(.+)", _output(nvcc, "--dryrun", "-c", "any.cu"))
    # Debian's real nvcc lies in /usr/lib, and its headers in /usr/include.
    for folder in ([Path(here[1].strip()).parent] if here else []) + [Path(nvcc).parents[1]]:
        if (folder / "include" / "cuda_runtime.h").is_file():
            has_cub = any((folder / "include" / inner / "cub" / "cub.cuh").is_file() for inner in (".", "cccl"))
            return folder if has_cub else "lacks the CCCL headers"
    return "has no cuda_runtime.h"


def _output(*command: str) -> str:
    try:
        return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout
    except OSError:
        return ""


def _major(version: str) -> int:
    return int(version.partition(".")[0]) if version[0].isdigit() else 0


def _pip_version() -> str | None:
    """Of the CUDA libraries that torch brought."""
    return next((found.version for found in importlib.metadata.distributions(name="cuda-toolkit")), None)
