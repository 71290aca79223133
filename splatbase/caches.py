"""Where things that can be made again are kept between runs."""

import ast
import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

FOLDER_VARIABLE = "NS_SPLAT_CACHE"


def cache_folder() -> Path:
    user_caches = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111, never raises
    return Path(os.environ.get(FOLDER_VARIABLE) or user_caches / "ns-splat")


def cached_njit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit(cache=True)`, but it notices changes to the files that the kernel's own imports.

    Where nothing can be written, each process compiles afresh.
    """
    import numba

    def decorate(function: Callable[..., Any]) -> Any:
        folder = _kernel_folder(function.__module__, numba.config.CACHE_DIR)
        with patch.object(numba.config, "CACHE_DIR", folder):
            return numba.njit(**options, cache=bool(folder))(function)

    return decorate


@cache
def _kernel_folder(module: str, chosen: str) -> str:
    file = Path(str(sys.modules[module].__file__))
    sources = _with_imports(file, file.parents[module.count(".")], set())
    digest = hashlib.sha256(b"\0".join(path.read_bytes() for path in sorted(sources))).hexdigest()[:16]
    for place in [*([Path(chosen)] if chosen else []), file.parent / "__pycache__", cache_folder()]:
        with suppress(OSError):
            (folder := place / "kernels" / digest).mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return str(folder)
    return ""


def _with_imports(file: Path, root: Path, found: set[Path]) -> set[Path]:
    """Adds the file, and those of its own package that it imports, directly or not."""
    found.add(file)
    package = file.relative_to(root).parts[0]
    for name in _imported_names(file):
        stem = root.joinpath(*name.split("."))
        for source in (stem.with_suffix(".py"), stem / "__init__.py"):
            if name.partition(".")[0] == package and source not in found and source.is_file():
                _with_imports(source, root, found)
    return found


@cache
def _imported_names(file: Path) -> list[str]:
    names = []
    for node in ast.parse(file.read_bytes()).body:
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)]
    return names
