"""Reading a data folder."""

from pathlib import Path

from splatbase.capture.capture import Capture
from splatbase.capture.from_listing import capture_from
from splatbase.capture.layouts.recognise import list_photos
from splatbase.capture.limits import check_options
from splatbase.capture.messages import refusing
from splatbase.capture.options import CaptureOptions


def read_capture(data: Path, options: CaptureOptions, scale_factor: float = 1.0) -> Capture:
    """The capture in a folder, a transforms file or a video. Raises `Refusal` for what would fail in training."""
    check_options(options, scale_factor)
    with refusing(data, "Check the folder and its permissions."):
        listing = list_photos(data, options)
    return capture_from(listing, data.parent if data.is_file() else data, options, scale_factor)
