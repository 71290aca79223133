"""Keeping memory management out of the steps."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
STEPS_PER_RETURN = 50


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the system, and each step would then pay to fault them in again."""
    if _GLIBC:
        for setting in (_TRIM_THRESHOLD, _MMAP_THRESHOLD):
            _GLIBC.mallopt(setting, 2**30)


def return_freed_memory() -> None:
    """Small, lasting objects split the kept blocks, and after densification none has the size that is wanted."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)


@contextmanager
def sparing_old_objects() -> Iterator[None]:
    """A full garbage collection walks all that Nerfstudio has imported, which takes as long as ten steps."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
