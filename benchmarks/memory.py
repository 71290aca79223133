"""Peak memory of a short but whole run at 1,600 pixels that grows to 3 million Gaussians, for docs/performance.md."""

import contextlib
import resource
import tempfile
from pathlib import Path

import tyro
from tyro.conf import Positional

from benchmarks.launch import ready_trainer
from benchmarks.speed import write_variant

_MODEL_FLAGS = "max-gaussians 3000000, densify-grad-thresh 0, refine-every 5, stop-split-at 11, sh-degree-interval 1"


def main(scene: Positional[Path], method: str = "crossgrad") -> None:
    """`scene` is LLFF's flower."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(None):
        data = write_variant(scene, Path(scratch) / "data", 2_000_000, 3.2)
        flags = " ".join(f"--pipeline.model.{flag}" for flag in _MODEL_FLAGS.split(", "))
        flags += " --max-num-iterations 14 --vis none --pipeline.datamanager.seeding points"
        flags += " --pipeline.model.cull-alpha-thresh 0 --steps-per-eval-all-images 0"
        trainer = ready_trainer(method, ["--data", data, "--output-dir", scratch, *flags.split()])
        trainer.train()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{method}: {trainer.pipeline.model.num_points:,} Gaussians, {peak:.1f} GB at the peak")


if __name__ == "__main__":
    tyro.cli(main)
