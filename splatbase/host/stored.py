"""Reading a config.yml without building anything but configs. Nerfstudio's own loader runs whatever the file names."""

import importlib
from collections.abc import Iterator
from dataclasses import MISSING, fields, is_dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
import yaml
from nerfstudio.configs.base_config import PrintableConfig
from nerfstudio.utils.writer import EventName

from splatbase.capture.messages import refusing
from splatbase.errors import Refusal
from splatbase.host.checkpoint import choose_checkpoint
from splatbase.host.messages import host_is_quiet

_PYTHON = "tag:yaml.org,2002:python/"
_PATHS = [f"{module}.{kind}Path" for module in ("pathlib", "pathlib._local") for kind in ("Posix", "Windows")]


def read_config(config_path: Path) -> Any:
    """A config of one of our methods."""
    with refusing(config_path, "Restore the file as the run wrote it.", yaml.YAMLError, TypeError):
        config = yaml.load(config_path.read_bytes(), _loader())
        if not hasattr(config, "method_name"):
            raise ValueError("it is empty" if config is None else "it holds no run's settings")
    if not hasattr(type(config), "format_version"):
        raise Refusal(f"{config_path} is of a {config.method_name} run, not of dropoutgs or crossgrad.")
    return config


def config_of(run: Path) -> Path:
    config_path = run / "config.yml" if run.is_dir() else run
    if not config_path.is_file() or config_path.suffix != ".yml":
        raise Refusal(f"{run} is neither a run's folder nor its config.yml.")
    return config_path


def open_run(config_path: Path) -> tuple[Any, Any]:
    """A run's config, and its pipeline ready to be scored."""
    importlib.import_module("nerfstudio.configs.method_configs")  # loads the methods, so that their classes are known
    config = read_config(config_path)
    path = choose_checkpoint(config.get_checkpoint_dir(), config.load_step)
    checkpoint = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    with host_is_quiet():
        pipeline = config.pipeline.setup(device="cuda" if torch.cuda.is_available() else "cpu", test_mode="test")
    pipeline.eval()
    pipeline.load_pipeline(checkpoint["pipeline"], checkpoint["step"])
    return config, pipeline


def _loader() -> type[yaml.SafeLoader]:
    class Loader(yaml.SafeLoader):
        pass

    def allow(tag: str, build: Any) -> None:
        Loader.add_constructor(_PYTHON + tag, build)

    allow("tuple", lambda loader, node: tuple(loader.construct_sequence(node, deep=True)))
    allow(f"object/apply:{_name(EventName)}", lambda loader, node: EventName(*loader.construct_sequence(node)))
    for name in _PATHS:
        allow(f"object/apply:{name}", lambda loader, node: Path(*loader.construct_sequence(node)))
    for kind in filter(is_dataclass, _descendants(PrintableConfig)):
        allow(f"object:{_name(kind)}", partial(_build_config, kind))
        if isinstance(target := _default_target(kind), type):
            allow(f"name:{_name(target)}", lambda loader, node, target=target: target)
    Loader.add_constructor(None, _refuse)
    return Loader


def _default_target(kind: Any) -> Any:
    field = next((field for field in fields(kind) if field.name == "_target"), None)
    return field and (field.default if field.default_factory is MISSING else field.default_factory())


def _build_config(kind: Any, loader: yaml.SafeLoader, node: yaml.MappingNode) -> Any:
    config, state = kind.__new__(kind), loader.construct_mapping(node, deep=True)
    getattr(config, "__setstate__", vars(config).update)(state)
    return config


def _refuse(loader: yaml.SafeLoader, node: yaml.Node) -> None:
    raise ValueError(f"it names {node.tag.rpartition(':')[2]}, which is no part of a run's settings")


def _name(kind: Any) -> str:
    return f"{kind.__module__}.{kind.__name__}"


def _descendants(kind: Any) -> Iterator[type]:
    for child in kind.__subclasses__():
        yield child
        yield from _descendants(child)
