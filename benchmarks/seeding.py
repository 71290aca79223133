"""How stereo's time and memory grow with the number of photos."""

import multiprocessing
import resource
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import tyro

from benchmarks.jobs import print_table
from splatbase.capture.options import CaptureOptions
from splatbase.capture.read import read_capture
from splatbase.capture.seeding import seed
from splatcli.town import TOWNS, write_town


def _measure(town: Path, count: int) -> list[str]:
    seed(read_capture(town, CaptureOptions(train_views=2, max_photo_size=32)), "stereo", 0, 0)  # loads the kernel
    capture = read_capture(town, CaptureOptions(train_views=count, hold_out_every=0))
    before, started = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    seeds = seed(capture, "stereo", 0, 0)
    seconds, kilobytes = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return [str(count), f"{seconds:.0f}", f"{kilobytes / 1000:.0f}", f"{len(seeds.xyz):,}"]


def main(counts: tuple[int, ...] = (12, 200, 600)) -> None:
    """On aerial photos of the town, of 240×180. Each count has a process of its own."""
    with (
        tempfile.TemporaryDirectory() as town,
        multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
    ):
        write_town(Path(town), replace(TOWNS["small"], street_photos=0, aerial_photos=max(counts)))
        rows = [pool.apply(_measure, (Path(town), count)) for count in counts]
    print_table("Stereo", ["photos", "processor seconds", "added MB at the peak", "seeds"], rows)


if __name__ == "__main__":
    tyro.cli(main)
