"""How much input is accepted, and the flags' ranges."""

from types import SimpleNamespace

from splatbase.capture.messages import counted, flag
from splatbase.capture.options import CaptureOptions
from splatbase.errors import Refusal
from splatbase.ranges import FROM_ONE, FROM_ZERO, Range, check_ranges

MAX_PHOTOS = 20_000
MAX_PHOTOS_TO_POSE = 2_000
MAX_SIDE = 8192
MIN_SIDE = 11  # SSIM's window


def check_options(options: CaptureOptions, scale_factor: float) -> None:
    ranges = {
        "train_views": FROM_ONE,
        "hold_out_every": FROM_ZERO,
        "max_photo_size": Range(MIN_SIDE, MAX_SIDE, high_included=True),
        "camera_res_scale_factor": Range(1e-9, 1, high_included=True),
    }
    check_ranges(
        SimpleNamespace(**vars(options) | {"camera_res_scale_factor": scale_factor}), "pipeline.datamanager.", ranges
    )
    if options.hold_out_every is not None and options.held_out_photos:
        raise Refusal(f"{flag('hold_out_every')} and {flag('held_out_photos')} both say what to hold out. Give one.")


def check_photo_count(count: int, source: object, limit: int = MAX_PHOTOS, noun: str = "photo") -> None:
    if count > limit:
        raise Refusal(
            f"{source} has {counted(count, noun)}, and the limit is {limit:,}. Thin them out or divide the scene."
        )
