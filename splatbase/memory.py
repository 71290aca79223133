"""How much memory is still to be had."""

from contextlib import suppress
from pathlib import Path

import psutil
import torch

_CGROUP = Path("/sys/fs/cgroup")
_CONTAINER_LIMITS = ("memory.max", "memory/memory.limit_in_bytes")


def free_memory(device: torch.device) -> int:
    """In bytes."""
    if device.type != "cpu":
        return torch.cuda.mem_get_info(device)[0]
    free = psutil.virtual_memory().available
    for name in _CONTAINER_LIMITS:  # psutil sees the whole machine
        with suppress(OSError, ValueError):
            free = min(free, int((_CGROUP / name).read_text()) - psutil.Process().memory_info().rss)
    return max(free, 0)
