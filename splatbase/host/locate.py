"""Where the config.yml that is being loaded lies."""

import inspect
from pathlib import Path


def config_being_loaded() -> Path | None:
    """Nerfstudio hands YAML the file's text and keeps its path to itself, so the path is read from its frames."""
    frame = inspect.currentframe()
    while frame is not None:
        caller = (frame.f_globals.get("__name__"), frame.f_code.co_name)
        if caller == ("nerfstudio.utils.eval_utils", "eval_setup"):
            return Path(frame.f_locals["config_path"])
        if frame.f_code.co_name == "main" and frame.f_code.co_filename.endswith(str(Path("scripts/train.py"))):
            return frame.f_locals["config"].load_config
        frame = frame.f_back
    return None
