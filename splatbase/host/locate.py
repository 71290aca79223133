"""What Nerfstudio's commands keep to themselves while they load a config.yml, read from their frames."""

import inspect
from pathlib import Path
from typing import Any

_LOADERS = [("nerfstudio.utils.eval_utils", "eval_setup"), ("splatbase.host.stored", "read_config")]


def config_being_loaded() -> tuple[Path | None, Any]:
    """The file's path and, under `ns-train --load-config`, the config that the command line gave."""
    frame = inspect.currentframe()
    while frame is not None:
        if (frame.f_globals.get("__name__"), frame.f_code.co_name) in _LOADERS:
            return Path(frame.f_locals["config_path"]), None
        if frame.f_code.co_name == "main" and frame.f_code.co_filename.endswith(str(Path("scripts/train.py"))):
            return frame.f_locals["config"].load_config, frame.f_locals["config"]
        frame = frame.f_back
    return None, None
