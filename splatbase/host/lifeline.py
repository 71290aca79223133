"""Ending a rank when another has died. Left alone, it would wait in NCCL, or for a machine that has lost power."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

_BEAT, _SILENCE, _DEADLINE = 0.5, 40, 55  # seconds; until the deadline, the leader may save
_LOST = "Error: Another process of this run has ended, or its machine cannot be reached."


@contextmanager
def lifeline() -> Iterator[None]:
    """All ranks enter it. It holds until the first leaves in good order."""
    group: Any = dist.new_group(backend="gloo", timeout=timedelta(seconds=_SILENCE))
    is_leaving, is_lost = threading.Event(), threading.Event()

    def beat() -> None:
        leavers, heard_at = torch.zeros(1), time.monotonic()
        try:
            while not leavers:
                leavers += is_leaving.wait(_BEAT)
                dist.all_reduce(leavers, group=group)
                heard_at = time.monotonic()
        except RuntimeError:
            is_lost.set()
            time.sleep(max(heard_at + _DEADLINE - time.monotonic(), 0))
            print(_LOST, file=sys.stderr, flush=True)
            os._exit(1)

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield
    except RuntimeError:
        if is_lost.wait(4 * _BEAT):
            raise SystemExit(_LOST) from None
        raise
    is_leaving.set()
    heart.join()
