"""Prints, as JSON, the seconds that our entry points and a run's start take beyond importing Nerfstudio."""

import contextlib
import importlib
import json
import sys
import tempfile
import time

# What ns-train imports whether or not we are installed.
_HOST = ["engine.trainer", "models.splatfacto", "data.datamanagers.full_images_datamanager", "plugins.types"]


def main(scene: str) -> None:
    for module in _HOST:
        importlib.import_module(f"nerfstudio.{module}")
    started = time.perf_counter()
    for module in ("dropoutgs_ns.config", "crossgrad_ns.config"):
        importlib.import_module(module)
    plugins = time.perf_counter() - started
    from benchmarks.launch import ready_trainer

    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(None):
        ready_trainer("crossgrad", ["--data", scene, "--output-dir", scratch, "--vis", "none"]).take_step()
    print(json.dumps({"plugins": plugins, "first step": time.perf_counter() - started}))


if __name__ == "__main__":
    main(sys.argv[1])
