"""Pieces of the messages that users read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from splatbase.errors import Refusal


def flag(field: str) -> str:
    return "--pipeline.datamanager." + field.replace("_", "-")


def counted(count: int, noun: str = "photo") -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Sequence[str], shown: int = 10) -> str:
    rest = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + rest


def dimensions(size: tuple[int, int]) -> str:
    return f"{size[0]}×{size[1]}"


@contextmanager
def refusing(place: object, fix: str, *also: type[Exception]) -> Iterator[None]:
    """Turns a failure to read a file, or a place in one, into a refusal."""
    failures: tuple[type[Exception], ...] = (OSError, ValueError, EOFError, *also)
    try:
        yield
    except failures as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else getattr(error, "strerror", None) or error
        raise Refusal(f"Cannot read {place}: {str(cause).rstrip('.')}. {fix}") from error
