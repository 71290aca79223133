"""Starting runs from tests."""

import os
import re
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import torch

from benchmarks.launch import configure, ready_trainer


def flags(data, output, steps, *more, **settings):
    """`model__sh_degree=0` stands for `--pipeline.model.sh-degree 0`, and `data__…` for the datamanager's flags."""
    words = ["--data", data, "--output-dir", output, "--max-num-iterations", steps, "--timestamp", "t"]
    for name, value in ({"model__lpips_net": "none", "vis": "none"} | settings).items():
        name = name.replace("model__", "pipeline.model.").replace("data__", "pipeline.datamanager.")
        words += ["--" + name.replace("__", ".").replace("_", "-"), *(value if isinstance(value, list) else [value])]
    return [*map(str, words), *more]


def documented_flags(method):
    """Of the first command on the method's page, as bash expands them."""
    page = (Path(__file__).parents[1] / "docs" / f"{method}.md").read_text()
    words = re.findall(rf"```sh\nns-train {method} (.*?)```", page, re.S)[0]
    return subprocess.check_output(["bash", "-c", f"echo {words}"], text=True).split()


def prepare(method, data, output, steps=20, **settings):
    quiet = {"logging__local_writer__enable": False, "machine__device_type": "cpu"}
    return ready_trainer(method, flags(data, output, steps, **quiet | settings))


def train(method, data, output, steps=20, **settings):
    trainer = prepare(method, data, output, steps, **settings)
    trainer.train()
    return trainer


def ns_train(*words):
    """The command itself, but in this process, which saves importing Nerfstudio again."""
    from nerfstudio.scripts.train import main

    method, *rest = map(str, words)
    with patch.object(sys, "argv", ["ns-train", method, *rest]):
        main(configure(method, rest))


def read_ply(path):
    header, body = path.read_bytes().split(b"end_header\n", 1)
    return [line for line in header.decode().splitlines() if not line.startswith("comment")], body


def start_command(name, *args, **options):
    words = [Path(sys.executable).with_name(name), *map(str, args)]
    options = {"env": os.environ | {"PYTHONUNBUFFERED": "1"}} | options
    return subprocess.Popen(
        words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )


def run_commands(*commands, **options):
    """Runs real commands side by side, as most of their time is one core importing Nerfstudio. Returns their output."""
    options = {"env": os.environ | {"OMP_NUM_THREADS": "1"}} | options
    processes = [start_command(*command, **options) for command in commands]
    outputs = [process.communicate(timeout=400)[0] for process in processes]
    for process, output in zip(processes, outputs, strict=True):
        assert process.returncode == 0, output
    return outputs


def same_model(first, second):
    pairs = zip(first.parameters(), second.parameters(), strict=True)
    return all(torch.equal(a.cpu(), b.cpu()) for a, b in pairs)
