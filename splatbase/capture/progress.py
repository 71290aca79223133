"""Progress for the steps that take a while."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count
from typing import TypeVar

from rich.console import Console
from rich.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 8  # each may hold a full-size photo
QUICK_COUNT = 100


def in_threads(work: Callable[[Item], Result], items: Sequence[Item], description: str) -> list[Result]:
    """`work` on every item, in order. The first failure cancels the rest."""
    console = Console(stderr=True)
    quiet = len(items) <= QUICK_COUNT or not console.is_terminal
    pool = ThreadPoolExecutor(min(MAX_THREADS, cpu_count() or 1))
    try:
        results = pool.map(work, items)
        return list(results if quiet else track(results, description, len(items), console=console, transient=True))
    finally:
        pool.shutdown(cancel_futures=True)


def announce(step: str) -> None:
    Console(stderr=True).print(step, markup=False, highlight=False, emoji=False)
