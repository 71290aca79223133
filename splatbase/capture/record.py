"""The capture as it is stored with a run."""

import hashlib
import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from splatbase.atomic import replacing
from splatbase.capture.capture import Capture, Lens, Photo, Pinhole, Place
from splatbase.capture.files import absolute
from splatbase.capture.messages import refusing
from splatbase.errors import Refusal

FORMAT_VERSION = 1
RECORD = "capture.json"


def save_record(capture: Capture, path: Path) -> None:
    record = {
        "format_version": FORMAT_VERSION,
        "root": str(capture.root),
        "root_from_record": Path(os.path.relpath(capture.root.resolve(), path.parent.resolve())).as_posix(),
        "root_as_typed": str(capture.root_as_typed),
        "layout": capture.layout,
        "transform": capture.transform.tolist(),
        "scale": capture.scale,
        "has_alpha": capture.has_alpha,
        "may_be_turned": capture.may_be_turned,
        "is_level": capture.is_level,
        "place": capture.place and asdict(capture.place),
        "videos_in": capture.videos_in and str(capture.videos_in),
        "groups": capture.groups,
        "digests": capture.digests,
        "notes": capture.notes,
        "train": [_photo_to_json(photo) for photo in capture.train],
        "held_out": [_photo_to_json(photo) for photo in capture.held_out],
    }
    with replacing(path) as file:
        file.write(json.dumps(record, allow_nan=False).encode())


def load_record(path: Path, data: Path | None = None) -> Capture:
    """The capture as it was, without its points. `data` is where the photos may be now."""
    with refusing(path, "Restore this file, or train again.", KeyError, TypeError):
        record = json.loads(path.read_bytes())
        if record["format_version"] != FORMAT_VERSION:
            raise Refusal(
                f"{path} has format version {record['format_version']}, and this release reads version "
                f"{FORMAT_VERSION}. Upgrade ns-splat."
            )
        train, held_out = ([_photo_from_json(photo) for photo in record[side]] for side in ("train", "held_out"))
        return Capture(
            _find_root(record, path, data, train + held_out),
            Path(record["root_as_typed"]),
            record["layout"],
            train,
            held_out,
            np.array(record["transform"]),
            record["scale"],
            has_alpha=record["has_alpha"],
            may_be_turned=record.get("may_be_turned", False),
            is_level=record.get("is_level", False),
            place=record.get("place") and Place(**record["place"]),
            videos_in=record.get("videos_in") and Path(record["videos_in"]),
            groups=record["groups"],
            digests=record.get("digests", {}),
            notes=record["notes"],
        )


def fingerprint(capture: Capture) -> str:
    """The same for two captures with the same photo names, split and cameras, wherever they lie."""
    sides = [
        [(photo.name, photo.camera_to_world.tolist(), asdict(photo.camera)) for photo in side]
        for side in (capture.train, capture.held_out)
    ]
    return hashlib.sha256(json.dumps(sides).encode()).hexdigest()


def _find_root(record: dict[str, Any], path: Path, data: Path | None, photos: list[Photo]) -> Path:
    """The first place that holds the most photos, since another scene may share some of their names."""
    given = [] if data is None else [data.parent if data.is_file() else data]
    recorded = Path(record["root"])
    places = [*given, recorded, path.parent.resolve() / record["root_from_record"], Path(record["root_as_typed"])]
    if record.get("videos_in"):  # the frames lie in the run's own folder
        places = [path.parent.resolve() / record["root_from_record"]]
    counts = {
        place: sum(os.path.isfile(place / photo.name) for photo in photos)  # noqa: PTH113 (no PermissionError)
        for place in dict.fromkeys(map(absolute, places))
    }
    return max(counts, key=counts.__getitem__) if any(counts.values()) else recorded


def _photo_to_json(photo: Photo) -> dict[str, Any]:
    return asdict(photo) | {"camera_to_world": photo.camera_to_world.tolist()}


def _photo_from_json(fields: dict[str, Any]) -> Photo:
    lens = fields["lens"]
    return Photo(
        fields["name"],
        np.array(fields["camera_to_world"]),
        Pinhole(**fields["camera"]),
        fields["mask"],
        fields["depth"],
        lens and Lens(Pinhole(**lens["pinhole"]), lens["model"], tuple(lens["distortion"])),
        fields["apply_exif"],
        fields.get("apply_profile", False),
    )
