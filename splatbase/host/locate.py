"""What Nerfstudio's commands keep to themselves, read from their frames."""

import inspect
import traceback
from pathlib import Path
from types import FrameType
from typing import Any

_LOADERS = [("nerfstudio.utils.eval_utils", "eval_setup"), ("splatbase.host.stored", "read_config")]


def config_being_loaded() -> tuple[Path | None, Any]:
    """The file's path and, under `ns-train --load-config`, the config that the command line gave."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if (frame.f_globals.get("__name__"), frame.f_code.co_name) in _LOADERS:
            return Path(frame.f_locals["config_path"]), None
        if _is_ns_train(frame):
            return frame.f_locals["config"].load_config, frame.f_locals["config"]
    return None, None


def ns_train_globals() -> dict[str, Any] | None:
    """Those of its module, if that is what is running."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    return next((frame.f_globals for frame in frames if _is_ns_train(frame)), None)


def _is_ns_train(frame: FrameType) -> bool:
    return frame.f_code.co_name == "main" and frame.f_code.co_filename.endswith(str(Path("scripts/train.py")))
