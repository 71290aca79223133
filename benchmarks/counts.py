"""What a view costs a GPU in kernels, bytes and waits, beside the stock splatfacto, counted on the emulated device.

python -m tests.second_device -m benchmarks.counts
"""

import contextlib
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import torch

from benchmarks.gpu import EQUAL_WORK, timed_steps, trainer_on
from benchmarks.jobs import DATA, MODEL, print_table
from splatcli.town import TOWNS, write_town

_GAUSSIANS, _COUNTED = 50, 4
_POSES = f"{MODEL}camera-optimizer.mode SO3xR3"
# The method, its flags, and the views in a step.
_RUNS = {
    "`splatfacto`": ("splatfacto", "", 1),
    "`splatfacto`, optimising poses": ("splatfacto", _POSES, 1),
    "a plain step": ("crossgrad", f"{DATA}pairing single", 1),
    "a plain step, optimising poses": ("crossgrad", f"{DATA}pairing single {_POSES}", 1),
    "`crossgrad`": ("crossgrad", "", 2),
    "`dropoutgs`": ("dropoutgs", "", 1),
    "`dropoutgs`, with depth maps": ("dropoutgs", f"{DATA}depth-folder depth {MODEL}soft-depth-start 0", 1),
}


def _count(method: str, town: Path, flags: str, gaussians: int) -> Counter[str]:
    """Of `_COUNTED` steps, once all photos are on the device."""
    trainer = trainer_on(method, town, town.parent, f"{EQUAL_WORK} {MODEL}num-random {gaussians} {flags}")
    counts: Counter[str] = sys.modules["tests.second_device"].COUNTS
    timed_steps(trainer, range(2))
    counts.clear()
    timed_steps(trainer, range(2, 2 + _COUNTED))
    return counts.copy()


def main() -> None:
    torch.compiler.set_stance("force_eager")  # splatfacto compiles the inversion of its pose
    rows, spec = [], replace(TOWNS["tiny"], width=32, height=32, street_photos=3, aerial_photos=0)
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(sys.stderr):
        write_town(town := Path(scratch) / "town", spec, depth=True)
        write_town(wider := Path(scratch) / "wider", replace(spec, width=2 * spec.width), depth=True)
        for name, (method, flags, views) in _RUNS.items():
            sizes = ((town, _GAUSSIANS), (wider, _GAUSSIANS), (town, 2 * _GAUSSIANS))
            base, more_pixels, more_gaussians = (_count(method, data, flags, count) for data, count in sizes)
            totals = (
                base["kernels"],
                sum(count for key, count in base.items() if key.startswith("wait")),
                (more_pixels["bytes"] - base["bytes"]) / (spec.width * spec.height),
                (more_gaussians["bytes"] - base["bytes"]) / _GAUSSIANS,
            )
            rows.append([name, *(f"{total / views / _COUNTED:,.0f}" for total in totals)])
    print_table("For each view", ["", "kernels", "waits", "bytes a pixel", "bytes a Gaussian"], rows)


if __name__ == "__main__":
    main()
