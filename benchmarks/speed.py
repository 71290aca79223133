"""Speed on the CPU: the ratios of docs/performance.md, measured side by side. Run it on a quiet machine."""

import contextlib
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
import tyro
from nerfstudio.utils.eval_utils import eval_setup
from tyro.conf import Positional

from benchmarks.jobs import print_table
from benchmarks.launch import ready_trainer
from splatbase.capture.options import CaptureOptions
from splatbase.capture.pixels import load_pixels
from splatbase.capture.read import read_capture
from splatbase.host.allocator import sparing_old_objects
from splatbase.host.photos import cameras_of
from splatbase.ply import write_ply
from splatbase.ply_format import write_points

_FIXED = "--pipeline.model.num-downscales 0 --pipeline.model.stop-split-at 0 --pipeline.model.lpips-net none"
_FIXED += " --pipeline.model.sh-every 1 --pipeline.model.pixel-stride 1"
_SINGLE = "--pipeline.datamanager.pairing single"


def write_variant(scene: Path, folder: Path, points: int, zoom: float = 1.0) -> Path:
    """Eight of the scene's photos, enlarged, with more points scattered round its own."""
    capture, generator, frames = read_capture(scene, CaptureOptions()), np.random.default_rng(0), []
    assert capture.points is not None
    folder.mkdir()
    for number, photo in enumerate(capture.train[:8]):
        camera = photo.camera.resized(*(round(zoom * side) for side in photo.camera.size))
        cv2.imwrite(
            str(folder / f"{number}.png"), cv2.resize(load_pixels(capture.root, photo).image[..., ::-1], camera.size)
        )
        lens = {
            "fl_x": camera.fx,
            "fl_y": camera.fy,
            "cx": camera.cx,
            "cy": camera.cy,
            "w": camera.width,
            "h": camera.height,
        }
        frames.append(
            {"file_path": f"{number}.png", "transform_matrix": [*photo.camera_to_world.tolist(), [0, 0, 0, 1]], **lens}
        )
    (folder / "transforms.json").write_text(
        json.dumps({"camera_model": "OPENCV", "ply_file_path": "points.ply", "frames": frames})
    )
    chosen = generator.integers(len(capture.points.xyz), size=points)
    xyz = capture.points.xyz[chosen]
    xyz = xyz + 0.01 * np.linalg.norm(xyz, axis=1, keepdims=True) * generator.normal(size=xyz.shape)
    with (folder / "points.ply").open("wb") as file:
        write_points(file, xyz, capture.points.rgb[chosen])
    return folder


def side_by_side(actions: dict[str, Callable[[], Any]], rounds: int) -> dict[str, float]:
    """Each action's mean time in ms. They take turns, three calls at a time, so that drift touches all alike."""
    totals = dict.fromkeys(actions, 0.0)
    with contextlib.redirect_stdout(None), sparing_old_objects():
        for turn in range(rounds + 1):
            for name, action in actions.items():
                started = time.perf_counter()
                for _ in range(3):
                    action()
                totals[name] += (time.perf_counter() - started) * (turn > 0)
    return {name: 1000 * total / (3 * rounds) for name, total in totals.items()}


def opensplat_step(binary: Path, scene: Path, sh_interval: int, steps: int, scratch: Path) -> float:
    """In ms, from the times at which it reports its steps, without the first three."""
    flags = [
        "--cpu",
        "--num-downscales",
        0,
        "--sh-degree-interval",
        sh_interval,
        "-n",
        steps + 3,
        "-o",
        scratch / "peer.ply",
    ]
    flags += ["--colmap-image-path", scene / "images_8"] if (scene / "images_8").is_dir() else []
    with subprocess.Popen([binary, scene, *map(str, flags)], stdout=subprocess.PIPE, text=True) as peer:
        times = [time.perf_counter() for line in peer.stdout or () if line.startswith("Step ")]
    return 1000 * (times[steps + 2] - times[2]) / steps


def start_up(scene: Path, cache: Path | None) -> dict[str, float]:
    environment = os.environ | ({"NUMBA_CACHE_DIR": str(cache)} if cache else {})
    command = [sys.executable, "-m", "benchmarks.start_up", str(scene)]
    return json.loads(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)


def measure(scene: Path, opensplat: Path | None, scratch: Path) -> None:
    def trainer(method: str, data: Path, sh_interval: int, flags: str = "") -> Any:
        words = f"{_FIXED} {flags} --pipeline.model.sh-degree-interval {sh_interval} --pipeline.model.sh-degree 3"
        words += " --pipeline.datamanager.seeding points --pipeline.model.max-gaussians 1000000 --vis none"
        with contextlib.redirect_stdout(None):
            ready = ready_trainer(
                method, ["--data", data, "--output-dir", tempfile.mkdtemp(dir=scratch), *words.split()]
            )
        list(ready.pipeline.datamanager.train_photos)  # read before the clock starts, as OpenSplat reads them
        return ready

    def on_one_thread(action: Callable[[], Any]) -> Callable[[], None]:
        def act() -> None:
            torch.set_num_threads(1)
            action()
            torch.set_num_threads(threads)

        return act

    threads, rows = torch.get_num_threads(), []

    def ratio(what: str, first: float, second: float) -> None:
        rows.append([what, f"{first:,.1f} ms", f"{second:,.1f} ms", f"{first / second:.2f}×"])

    large = write_variant(scene, scratch / "large", 100_000)
    million = trainer("crossgrad", write_variant(scene, scratch / "million", 1_000_000), 1, _SINGLE)
    times = side_by_side({"million": million.take_step, "plain": trainer("crossgrad", large, 1, _SINGLE).take_step}, 2)
    ratio("1 million Gaussians against 100,000", times["million"], times["plain"])
    others = {
        "peak memory with 1 million Gaussians": f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB"
    }
    with (scratch / "million.ply").open("wb") as file:
        started = time.perf_counter()
        write_ply(million.pipeline.model.gaussians(), file)
        others["writing their splat.ply"] = f"{time.perf_counter() - started:.2f} s"
    del million
    zoomed = trainer("crossgrad", write_variant(scene, scratch / "zoomed", 100_000, 10**0.5), 1, _SINGLE)
    times = side_by_side({"zoomed": zoomed.take_step, "plain": trainer("crossgrad", large, 1, _SINGLE).take_step}, 2)
    ratio("10× the pixels, 100,000 Gaussians", times["zoomed"], times["plain"])

    for label, data, sh_interval, rounds in ((scene.name, scene, 1000, 6), ("100,000 Gaussians", large, 1, 4)):
        plain = trainer("crossgrad", data, sh_interval, _SINGLE)
        actions = {name: trainer(name, data, sh_interval).take_step for name in ("baseline", "dropoutgs", "crossgrad")}
        actions |= {
            "plain": plain.take_step,
            "one": on_one_thread(trainer("crossgrad", data, sh_interval, _SINGLE).take_step),
        }
        times = side_by_side(actions, rounds)
        if opensplat:
            peer = opensplat_step(opensplat, data, sh_interval, 3 * rounds, scratch)
            ratio(f"{label}: OpenSplat against a plain step", peer, times["plain"])
        ratio(f"{label}: the baseline against a plain step", times["baseline"], times["plain"])
        ratio(f"{label}: dropoutgs against a plain step", times["dropoutgs"], times["plain"])
        ratio(f"{label}: crossgrad against two plain steps", times["crossgrad"], 2 * times["plain"])
        ratio(f"{label}: 1 thread against {threads}", times["one"], times["plain"])

    vga = trainer("crossgrad", write_variant(scene, scratch / "vga", 100_000, 1.28), 1, _SINGLE)
    side_by_side({"warm-up": vga.take_step}, 1)
    vga.save_checkpoint(vga.step)
    started = time.perf_counter()
    with contextlib.redirect_stdout(None):
        opened: Any = eval_setup(vga.base_dir / "config.yml")[1]
    others["opening a run of 100,000 Gaussians"] = f"{time.perf_counter() - started:.2f} s"
    camera = cameras_of(opened.datamanager.capture.train[:1])
    actions = {
        "frame": lambda: opened.model.get_outputs_for_camera(camera),
        "scoring": opened.get_average_eval_image_metrics,
    }
    times = side_by_side(actions | {"plain": vga.take_step}, 2)
    ratio("a viewer frame against a plain step, about 640×480", times["frame"], times["plain"])
    others["viewer frames a second"] = f"{1000 / times['frame']:.0f}"
    others["ns-eval, per photo of that size, without LPIPS"] = f"{times['scoring'] / 8:.0f} ms"

    cached, first = start_up(scene, None), start_up(scene, scratch / "kernels")
    others["importing both entry points"] = f"{cached['plugins']:.2f} s"
    others["start-up to the end of the first step"] = f"{cached['first step']:.1f} s"
    others["the same, compiling the kernels"] = f"{first['first step']:.1f} s"
    print_table("Ratios", ["", "first", "second", "ratio"], rows)
    print_table("Other figures", ["", ""], others.items())


def main(scene: Positional[Path], opensplat: Path | None = None) -> None:
    """`scene` is LLFF's flower, and `opensplat` an OpenSplat binary."""
    with tempfile.TemporaryDirectory() as scratch:
        measure(scene.absolute(), opensplat, Path(scratch))


if __name__ == "__main__":
    tyro.cli(main)
