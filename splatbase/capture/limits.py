"""How much input is accepted, and the flags' ranges."""

from splatbase.capture.options import CaptureOptions
from splatbase.capture.wording import counted, flag
from splatbase.errors import Refusal

MAX_PHOTOS = 20_000
MAX_PHOTOS_TO_POSE = 2_000
MAX_SIDE = 8192
MIN_SIDE = 11  # SSIM's window


def check_options(options: CaptureOptions, scale_factor: float) -> None:
    if options.train_views is not None and options.train_views < 1:
        raise Refusal(f"{flag('train_views')} is {options.train_views}. It must be at least 1.")
    if options.hold_out_every is not None and options.hold_out_every < 0:
        raise Refusal(f"{flag('hold_out_every')} is {options.hold_out_every}. It must be 0 or more.")
    if options.hold_out_every is not None and options.held_out_photos:
        raise Refusal(f"{flag('hold_out_every')} and {flag('held_out_photos')} both say what to hold out. Give one.")
    if not MIN_SIDE <= options.max_photo_size <= MAX_SIDE:
        raise Refusal(
            f"{flag('max_photo_size')} is {options.max_photo_size}. It must be between {MIN_SIDE} and {MAX_SIDE}."
        )
    if not 0 < scale_factor <= 1:
        raise Refusal(f"{flag('camera_res_scale_factor')} is {scale_factor}. It must be above 0 and at most 1.")


def check_photo_count(count: int, source: object, limit: int = MAX_PHOTOS, noun: str = "photo") -> None:
    if count > limit:
        raise Refusal(
            f"{source} has {counted(count, noun)}, and the limit is {limit:,}. Thin them out or divide the scene."
        )
