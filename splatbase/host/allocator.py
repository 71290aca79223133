"""Keeping freed memory for the next step."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the system, and each step would then pay to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        for setting in (_TRIM_THRESHOLD, _MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(setting, 2**30)
