"""Progress for the steps that take a while."""

import io
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count

from rich.console import Console
from rich.progress import track

MAX_THREADS = 8  # each may hold a full-size photo
QUICK_COUNT = 100


def in_threads[Item, Result](work: Callable[[Item], Result], items: Sequence[Item], description: str) -> list[Result]:
    """`work` on every item, in order. The first failure cancels the rest."""
    if len(items) < 2:
        return list(map(work, items))
    pool = ThreadPoolExecutor(min(MAX_THREADS, cpu_count() or 1))
    try:
        results = pool.map(work, items)
        return list(results if len(items) <= QUICK_COUNT else tracked(results, description, len(items)))
    finally:
        pool.shutdown(cancel_futures=True)


def tracked[Item](items: Iterable[Item], description: str, total: int | None) -> Iterable[Item]:
    """With a bar on a terminal."""
    console = Console(stderr=True)
    return track(items, description, total, console=console, transient=True) if console.is_terminal else items


def print_any_name() -> None:
    """From now on, a file name that is not UTF-8 is printed with escapes, by Nerfstudio too."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def announce(step: str) -> None:
    Console(stderr=True).print(step, markup=False, highlight=False, emoji=False)
