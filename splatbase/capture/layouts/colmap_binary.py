"""cameras.bin, images.bin and points3D.bin."""

import mmap
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from splatbase.capture.capture import Lens
from splatbase.capture.layouts.colmap_model import FIX, PosedImage, posed_image
from splatbase.capture.lens import colmap_lens, parameter_count
from splatbase.capture.listing import Cloud
from splatbase.capture.messages import refusing

KEYPOINT_BYTES = 24
TRACK_ELEMENT_BYTES = 8


class _Cursor:
    def __init__(self, data: mmap.mmap) -> None:
        self.data = data
        self.offset = 0

    def skip(self, size: int) -> int:
        start, self.offset = self.offset, self.offset + size
        if size < 0 or self.offset > len(self.data):
            raise ValueError("it is cut short or damaged")
        return start

    def take(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack_from(layout, self.data, self.skip(struct.calcsize(layout)))

    def text(self) -> str:
        length = self.data.find(b"\0", self.offset) - self.offset
        start = self.skip(length)
        self.skip(1)
        return self.data[start : start + length].decode()


@contextmanager
def _records(path: Path) -> Iterator[tuple[_Cursor, int]]:
    with refusing(path, FIX), path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        cursor = _Cursor(data)
        yield cursor, cursor.take("<Q")[0]


def read_cameras(path: Path) -> dict[int, Lens]:
    cameras = {}
    with _records(path) as (cursor, count):
        for _ in range(count):
            camera_id, model, width, height = cursor.take("<IiQQ")
            cameras[camera_id] = colmap_lens(model, width, height, cursor.take(f"<{parameter_count(model)}d"))
    return cameras


def read_images(path: Path) -> list[PosedImage]:
    images = []
    with _records(path) as (cursor, count):
        for _ in range(count):
            *pose, camera_id = cursor.take("<4x7dI")
            images.append(posed_image(cursor.text(), camera_id, pose[:4], pose[4:]))
            cursor.skip(KEYPOINT_BYTES * cursor.take("<Q")[0])
    return images


def read_points(path: Path) -> Cloud:
    rows = []
    with _records(path) as (cursor, count):
        for _ in range(count):
            rows.append(cursor.take("<Q3d3B8xQ"))
            cursor.skip(TRACK_ELEMENT_BYTES * rows[-1][-1])
    table = np.array(sorted(rows), dtype=np.float64).reshape(-1, 8)  # by id, so that text and binary agree
    return table[:, 1:4], table[:, 4:7].astype(np.uint8)
