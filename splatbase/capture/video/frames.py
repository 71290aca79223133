"""Decoding a video, and saving the picked frames as upright sRGB photos."""

from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter
from PIL import Image

from splatbase.capture.messages import refusing
from splatbase.capture.progress import tracked
from splatbase.capture.video.picking import Picker
from splatbase.capture.video.tones import from_hdr

TOUR_TAG = {"comment": "A tour rendered by ns-splat"}
_FIX = "Copy it again from the camera, or save it as an MP4 with H.264 or HEVC."
_JUDGED_SIDE = 640
_HDR_CURVES = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)


def is_tour(video: Path) -> bool:
    """Whether `ns-splat export` made it."""
    with refusing(video, _FIX, av.FFmpegError), _opened(video) as container:
        return TOUR_TAG.items() <= container.metadata.items()


def save_frames(video: Path, folder: Path, side: int, most: int) -> None:
    """They are named by their numbers, and no longer than `side`."""

    def path(number: int) -> Path:
        return folder / f"{number:06}.jpg"

    with refusing(video, _FIX, av.FFmpegError), _opened(video) as container:
        if (stream := container.streams.best("video")) is None or not isinstance(stream, av.VideoStream):
            raise ValueError("it holds no video")
        stream.thread_type, squeeze = "AUTO", float(stream.sample_aspect_ratio or 1)
        shrinking, saving = VideoReformatter(), VideoReformatter()

        def keep(number: int, frame: av.VideoFrame) -> None:
            _as_photo(frame, saving, _size(frame, side, squeeze)).save(path(number), quality=96, subsampling=0)

        picker = Picker(keep, lambda number: path(number).unlink(), most)
        for number, frame in enumerate(tracked(container.decode(stream), "Picking frames", stream.frames or None)):
            small = shrinking.reformat(frame, *_size(frame, _JUDGED_SIDE, squeeze), "gray", interpolation="AREA")
            picker.add(number, frame, small.to_ndarray())
        picker.finish()


def _opened(video: Path) -> av.container.InputContainer:
    # Named, as a playlist under this ending would have other files or hosts read.
    return av.open(f"file:{video}", format="mov")


def _size(frame: av.VideoFrame, side: int, squeeze: float) -> tuple[int, int]:
    """With square pixels."""
    scale = min(side / max(frame.width * squeeze, frame.height), 1)
    return max(round(scale * squeeze * frame.width), 1), max(round(scale * frame.height), 1)


def _as_photo(frame: av.VideoFrame, reformatter: VideoReformatter, size: tuple[int, int]) -> Image.Image:
    is_hdr = frame.color_trc in _HDR_CURVES
    pixels = reformatter.reformat(frame, *size, "rgb48le" if is_hdr else "rgb24", interpolation="LANCZOS").to_ndarray()
    if is_hdr:
        pixels = from_hdr(pixels, frame.color_trc == ColorTrc.SMPTE2084, frame.color_primaries == ColorPrimaries.BT2020)
    return Image.fromarray(np.rot90(pixels, round(frame.rotation / 90)))
