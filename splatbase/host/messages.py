"""Talking to the user."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from nerfstudio.utils.rich_utils import CONSOLE

from splatbase.capture.progress import print_any_name
from splatbase.errors import Refusal


def say(text: str, style: str | None = None) -> None:
    """Prints `text` as it is: file names are not markup, and a command must not be broken across lines."""
    if CONSOLE.is_terminal:
        print(end="\x1b[K")  # the progress line
    CONSOLE.print(text, style=style, markup=False, emoji=False, highlight=False, soft_wrap=True)


@contextmanager
def refusals_end_the_command() -> Iterator[None]:
    """Nerfstudio's commands catch nothing, so each hook that they call turns a refusal into a message and an exit."""
    print_any_name()
    try:
        yield
    except Refusal as refusal:
        raise SystemExit(f"Error: {refusal}") from None
    except torch.cuda.OutOfMemoryError:
        raise SystemExit(
            "Error: The GPU ran out of memory. Close other programs that use it, or train with a lower "
            "--pipeline.model.max-gaussians or --pipeline.datamanager.max-photo-size."
        ) from None
    except KeyboardInterrupt:  # ns-train would print a traceback and report success
        raise SystemExit(130) from None


@contextmanager
def host_is_quiet() -> Iterator[None]:
    """Hides Nerfstudio's notes on features that are not in use, and its calls to deprecated parts of torch."""
    was_quiet, CONSOLE.quiet = CONSOLE.quiet, True
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            yield
    finally:
        CONSOLE.quiet = was_quiet
