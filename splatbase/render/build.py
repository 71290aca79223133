"""Compiling gsplat before it is needed. Left to itself, it does so in the first step, silently and in ten jobs."""

import importlib
import importlib.util
import io
import os
import sysconfig
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import gsplat
import torch
from filelock import FileLock
from rich.console import Console

from splatbase.errors import Refusal
from splatbase.memory import free_memory
from splatbase.render.toolkit import USE_THE_CPU, find_toolkit

_BYTES_PER_JOB = 3.5e9
_SECONDS_TO_LOAD = 5  # what takes longer is being compiled


def build_gsplat() -> None:
    """Loads gsplat's kernels, and first compiles them if they were neither installed prebuilt nor compiled before."""
    if importlib.util.find_spec("gsplat.csrc") is not None:
        return
    from torch.utils import cpp_extension

    toolkit, jobs = find_toolkit(), os.environ.get("MAX_JOBS") or str(job_count())
    try:
        folder = Path(cpp_extension._get_build_directory("gsplat_cuda", verbose=False))
        with (
            FileLock(folder.with_suffix(".lock")),  # gsplat deletes a build that another process has under way
            patch.dict(os.environ, _environment(toolkit, folder.with_name("gsplat_links")), MAX_JOBS=jobs),
            patch.object(cpp_extension, "CUDA_HOME", str(toolkit)),
            _showing_progress(folder, jobs),
            redirect_stdout(io.StringIO()),
        ):
            importlib.import_module("gsplat.cuda._backend")
    except OSError as error:
        raise Refusal(f"gsplat cannot be compiled ({error}). TORCH_EXTENSIONS_DIR names another folder.") from error
    except (RuntimeError, ImportError) as error:
        (log := folder.with_suffix(".log")).write_text(str(error))
        lines = str(error).splitlines()
        cause = next((line for line in lines if "error" in line[20:].lower() or "Killed" in line), lines[0])
        raise Refusal(f"gsplat did not compile: {cause[:300]}\nThe whole output is in {log}. {USE_THE_CPU}") from None


def job_count() -> int:
    return max(min(int(free_memory(torch.device("cpu")) // _BYTES_PER_JOB), os.cpu_count() or 1), 1)


def _environment(toolkit: Path, links: Path) -> dict[str, str]:
    # The linker wants libcudart.so, and pip's toolkit has only libcudart.so.13.
    links.mkdir(exist_ok=True)
    (link := links / "libcudart.so").unlink(missing_ok=True)
    if runtime := next(toolkit.glob("lib*/libcudart.so*"), None):
        link.symlink_to(runtime)

    def before(variable: str, *folders: object) -> str:
        return os.pathsep.join(filter(None, [*map(str, folders), os.environ.get(variable)]))

    # ninja lies among the venv's scripts, and the venv need not be active.
    path = before("PATH", toolkit / "bin", sysconfig.get_path("scripts"))
    return {"CUDA_HOME": str(toolkit), "PATH": path, "LIBRARY_PATH": before("LIBRARY_PATH", links)}


@contextmanager
def _showing_progress(folder: Path, jobs: str) -> Iterator[None]:
    sources = Path(gsplat.__file__).parent / "cuda" / "csrc"
    total, started, over = len([*sources.glob("*.cu"), *sources.glob("*.cpp")]), time.time(), threading.Event()

    def report() -> None:
        console, shown = Console(stderr=True, highlight=False), None
        while not over.wait(_SECONDS_TO_LOAD):
            done = sum(path.stat().st_mtime > started for path in folder.glob("*.o"))
            if shown is None:
                console.print(f"Compiling gsplat's {total} files, {jobs} at a time. This is done only once.")
            elif done > shown:
                console.print(f"Compiled {done} of {total} files in {time.time() - started:.0f} s.")
            shown = done

    threading.Thread(target=report, daemon=True).start()
    try:
        yield
    finally:
        over.set()
