"""Peak memory of short but whole runs at 1,600 pixels, for docs/performance.md."""

import contextlib
import json
import resource
import tempfile
import time
from pathlib import Path
from typing import Literal

import tyro
from PIL import Image
from tyro.conf import Positional

from benchmarks.launch import ready_trainer
from benchmarks.speed import write_variant

_ZOOM, _MANY_PHOTOS = 3.2, 5000
_FLAGS = {
    "gaussians": "--max-num-iterations 14 --pipeline.model.max-gaussians 3000000 --pipeline.model.refine-every 5"
    " --pipeline.model.densify-grad-thresh 0 --pipeline.model.stop-split-at 11 --pipeline.model.sh-degree-interval 1"
    " --pipeline.model.cull-alpha-thresh 0",
    "photos": "--max-num-iterations 300 --pipeline.model.max-gaussians 1000 --pipeline.datamanager.image-cache-gb 0.5"
    " --pipeline.datamanager.hold-out-every 1000 --pipeline.datamanager.check-geometry False",
}


def _repeat_photos(data: Path) -> None:
    listing = json.loads((data / "transforms.json").read_bytes())
    own, listing["frames"] = listing["frames"], []
    for number in range(_MANY_PHOTOS):
        frame, path = own[number % len(own)], data / f"{number}.jpg"
        if number < len(own):
            Image.open(data / frame["file_path"]).save(path)
        else:
            path.hardlink_to(data / f"{number % len(own)}.jpg")
        listing["frames"].append(frame | {"file_path": path.name})
    (data / "transforms.json").write_text(json.dumps(listing))


def main(
    scene: Positional[Path], method: str = "crossgrad", many: Literal["gaussians", "photos"] = "gaussians"
) -> None:
    """`scene` is LLFF's flower. The run grows to 3 million Gaussians, or has 5,000 photos."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(None):
        data = write_variant(scene, Path(scratch) / "data", 2_000_000 if many == "gaussians" else 1000, _ZOOM)
        if many == "photos":
            _repeat_photos(data)
        flags = _FLAGS[many] + " --vis none --pipeline.datamanager.seeding points --steps-per-eval-all-images 0"
        started = time.process_time()
        trainer = ready_trainer(method, ["--data", data, "--output-dir", scratch, *flags.split()])
        start_up = time.process_time() - started
        trainer.train()
    peak, count = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, trainer.pipeline.model.num_points
    print(f"{method}: {count:,} Gaussians, {peak:.1f} GB at the peak, {start_up:.0f} processor seconds to start")


if __name__ == "__main__":
    tyro.cli(main)
