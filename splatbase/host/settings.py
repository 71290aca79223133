"""A config's nested fields as flags: by dotted names such as `pipeline.model.sh_degree`."""

import sys
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from itertools import product
from typing import Any

from splatbase.errors import Refusal
from splatbase.host.flags import Idle
from splatbase.host.messages import say

# A subcommand chooses its class, so it is one setting as a whole. The other has keys of the user's.
_WHOLE = ("dataparser", "gradient_accumulation_steps")


def leaves(config: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    parts = config if isinstance(config, dict) else {one.name: getattr(config, one.name) for one in fields(config)}
    for name, value in parts.items():
        if (is_dataclass(value) or isinstance(value, dict)) and name not in _WHOLE and name != "_target":
            yield from leaves(value, f"{prefix}{name}.")
        elif name != "_target":
            yield prefix + name, value


def get_setting(config: Any, name: str) -> Any:
    for key in name.split("."):
        config = config[key] if isinstance(config, dict) else getattr(config, key)
    return config


def set_setting(config: Any, name: str, value: Any) -> None:
    above, _, key = name.rpartition(".")
    owner = get_setting(config, above) if above else config
    (owner if isinstance(owner, dict) else vars(owner))[key] = value


def as_text(value: Any) -> str:
    """For comparing and showing. A dataparser's folder is left out, as photos may be moved."""
    if is_dataclass(value):
        own = (f"{name}={inner}" for name, inner in leaves(value) if name != "data")
        return f"{type(value).__name__}({', '.join(own)})"
    return " ".join(map(str, value)) or "empty" if isinstance(value, tuple) else str(value)


def as_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def on_command_line(name: str) -> bool:
    return any(word.partition("=")[0].replace("_", "-") == as_flag(name) for word in sys.argv[1:])


def chosen_settings(config: Any, default: Any) -> dict[str, bool]:
    """Those that the user gave, and whether each differs from its default.

    tyro does not say, so they are the ones that differ or that the command names.
    """
    usual = {name: as_text(value) for name, value in leaves(default)}
    differs = {name: as_text(value) != usual.get(name) for name, value in leaves(config)}
    return {name: changed for name, changed in differs.items() if changed or on_command_line(name)}


def check_idle(chosen: dict[str, bool], causes: dict[str, Idle], refuse: bool = True) -> None:
    """`causes` are by setting, or by group of settings. Whoever turned the feature off too is only reminded."""
    for name, (group, (reason, switch)) in product(chosen, causes.items()):
        if chosen[name] and f"{name}.".startswith(f"{group}."):
            if refuse and not any(f".{other}".endswith(f".{switch}") for other in chosen):
                raise Refusal(f"{as_flag(name)} would change nothing, as {reason}. Leave it out.")
            say(f"{as_flag(name)} changes nothing, as {reason}.", "yellow")
