"""A short video that any browser plays: H.264 in 8-bit 4:2:0, with its index first."""

import math
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import av
import numpy as np
import torch
from av.video.reformatter import ColorRange, Colorspace

from splatbase.capture.capture import Photo, Pinhole
from splatbase.capture.progress import tracked
from splatbase.capture.video.frames import TOUR_TAG
from splatbase.host.model import SplatModel
from splatbase.host.photos import cameras_of
from splatbase.host.subject import Subject, distance_ahead
from splatbase.render import Gaussians
from splatcli.export.path import tour_poses

_SECONDS, _RATE = 10, 30
_LONGEST_SIDE = 1280
_ZOOM = 1.08  # the photos' very borders are seen by few others
_MOST_PHOTOS = 1000
_BT709, _SRGB_CURVE = 1, 13


def write_tour(file: BinaryIO, model: SplatModel, gaussians: Gaussians, subject: Subject) -> None:
    photos = model.training_photos.photos
    photos = [
        subject.photo,
        *(one for one in photos[:: math.ceil(len(photos) / _MOST_PHOTOS)] if one is not subject.photo),
    ]
    known = np.array([photo.camera_to_world for photo in photos])
    poses = tour_poses(known, 0, distance_ahead(model, subject.photo), subject.up, _SECONDS * _RATE)
    camera, background = _camera(subject.photo.camera), model.scoring_background.to(model.device)
    # Moving the index to the front reopens the file by its name.
    with TemporaryDirectory() as scratch:
        with av.open(path := Path(scratch) / "tour.mp4", "w", options={"movflags": "+faststart"}) as video:
            video.metadata.update(TOUR_TAG)
            stream = video.add_stream("libx264", _RATE, {"crf": "18", "preset": "fast"})
            stream.width, stream.height, stream.pix_fmt = *camera.size, "yuv420p"
            codec = stream.codec_context
            codec.colorspace, codec.color_primaries, codec.color_trc = _BT709, _BT709, _SRGB_CURVE
            for pose in tracked(poses, "Rendering", len(poses)):
                view = model.view_of(cameras_of([Photo("", pose, camera)]))
                rgb = model.project(view, gaussians).composite(background).rgb
                pixels = (255 * rgb).round().to(torch.uint8).contiguous().cpu().numpy()
                frame = av.VideoFrame.from_ndarray(pixels, "rgb24").reformat(
                    format="yuv420p", dst_colorspace=Colorspace.ITU709, dst_color_range=ColorRange.MPEG
                )
                video.mux(stream.encode(frame))
            video.mux(stream.encode())
        file.write(path.read_bytes())


def _camera(photo: Pinhole) -> Pinhole:
    """Centred, no finer than the photos, and with the even sides that the codec needs."""
    scale = min(_LONGEST_SIDE / max(photo.size), 1)
    width, height = (2 * round(scale * side / 2) for side in photo.size)
    return Pinhole(width, height, _ZOOM * scale * photo.fx, _ZOOM * scale * photo.fy, width / 2, height / 2)
