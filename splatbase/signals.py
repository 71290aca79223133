"""The signals that ask a process to end."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

_ENDINGS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def deferring_signals() -> Iterator[list[int]]:
    """Yields the list of signals received so far, so that the work can be saved first."""
    received: list[int] = []
    with handling_signals(received.append):
        yield received


@contextmanager
def signals_unwind() -> Iterator[None]:
    """Ends the process by an exception, so that it cleans up."""

    def end(number: int) -> NoReturn:
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)

    with handling_signals(end):
        yield


@contextmanager
def handling_signals(handle: Callable[[int], None]) -> Iterator[None]:
    """Only the main thread receives signals. Under nohup, a hang-up stays ignored."""
    terminals = [stream for stream in (1, 2) if os.isatty(stream)]

    def handler(number: int, _: object) -> None:
        for stream in terminals:
            if not os.isatty(stream):  # it has hung up, and printing to it would raise
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        handle(number)

    is_main = threading.current_thread() is threading.main_thread()
    ignored = [number for number in _ENDINGS[2:] if signal.getsignal(number) == signal.SIG_IGN]
    usual = {number: signal.signal(number, handler) for number in _ENDINGS if is_main and number not in ignored}
    try:
        yield
    finally:
        for number, previous in usual.items():
            signal.signal(number, previous)
