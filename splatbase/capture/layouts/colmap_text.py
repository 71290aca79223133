"""cameras.txt, images.txt and points3D.txt."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from splatbase.capture.capture import Lens
from splatbase.capture.layouts.colmap_model import FIX, PosedImage, posed_image
from splatbase.capture.lens import colmap_lens
from splatbase.capture.listing import Cloud
from splatbase.capture.messages import refusing


def read_cameras(path: Path) -> dict[int, Lens]:
    return dict(_parse_lines(path, _camera))


def read_images(path: Path) -> list[PosedImage]:
    return [image for image in _parse_lines(path, _image) if image is not None]


def read_points(path: Path) -> Cloud:
    table = np.array(sorted(_parse_lines(path, _point))).reshape(-1, 7)  # by id, so that text and binary agree
    return table[:, 1:4], table[:, 4:].astype(np.uint8)


def _parse_lines[Row](path: Path, parse: Callable[[str], Row]) -> list[Row]:
    rows = []
    with refusing(path, FIX), path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(map(str.strip, file), 1):
            if line and not line.startswith("#"):
                try:
                    rows.append(parse(line))
                except ValueError as error:
                    raise ValueError(f"on line {number}, {error}") from error
    return rows


def _fields(line: str, columns: str) -> list[str]:
    """The last field is the rest of the line."""
    count = len(columns.split())
    fields = line.split(maxsplit=count - 1)
    if len(fields) < count:
        raise ValueError(f"expected {columns}, separated by spaces")
    return fields


def _camera(line: str) -> tuple[int, Lens]:
    camera_id, model, width, height, parameters = _fields(line, "CAMERA_ID MODEL WIDTH HEIGHT PARAMS")
    return int(camera_id), colmap_lens(model.upper(), int(width), int(height), list(map(float, parameters.split())))


def _image(line: str) -> PosedImage | None:
    """None for a line of keypoints. They are known by their content, since editors drop the empty ones."""
    if _is_keypoints(line):
        return None
    _, *pose, camera_id, name = _fields(line, "IMAGE_ID QW QX QY QZ TX TY TZ CAMERA_ID NAME")
    numbers = list(map(float, pose))
    return posed_image(name, int(camera_id), numbers[:4], numbers[4:])


def _is_keypoints(line: str) -> bool:
    fields = line.split()
    return len(fields) % 3 == 0 and all(field.removeprefix("-").isdigit() for field in (fields[2], fields[-1]))


def _point(line: str) -> tuple[float, ...]:
    point_id, x, y, z, *colour, _ = _fields(line, "POINT3D_ID X Y Z R G B ERROR")
    return int(point_id), float(x), float(y), float(z), *bytes(map(int, colour))
