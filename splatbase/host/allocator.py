"""Keeping memory management out of the steps."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the system, and each step would then pay to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        for setting in (_TRIM_THRESHOLD, _MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(setting, 2**30)


@contextmanager
def sparing_old_objects() -> Iterator[None]:
    """A full garbage collection walks all that Nerfstudio has imported, which takes as long as ten steps."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
