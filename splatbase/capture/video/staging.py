"""A folder of our own in which each video is a subfolder of frames, beside links to the user's photos."""

import hashlib
import json
import re
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from splatbase.caches import FOLDER_VARIABLE, cache_folder
from splatbase.capture.capture import Capture
from splatbase.capture.digests import digest
from splatbase.capture.files import PHOTO_SUFFIXES, VIDEO_SUFFIXES, name_from, photos_in
from splatbase.capture.messages import counted, some
from splatbase.capture.progress import announce
from splatbase.errors import Refusal

FRAMES = "frames"
_MOST_FRAMES, _FEWEST_SHARE = 400, 60  # of all videos together, and the least that one is allowed
_COMPANIONS = re.compile(r"(masks?|depths?|depth_maps)(_\d+)?|.*\.txt", re.IGNORECASE)


def videos_in(folders: list[Path], notes: list[str]) -> list[Path]:
    """Without the clips of Live Photos, and without our own tours."""
    found = [path for folder in folders for path in sorted(folder.glob("[!.]*")) if is_video(path)]
    if not found:
        return []
    from splatbase.capture.video.frames import is_tour  # imports PyAV

    stills = {photo.with_suffix("") for folder in folders for photo in photos_in(folder)}
    skipped = [path for path in found if path.with_suffix("") in stills or is_tour(path)]
    if skipped:
        notes.append(f"Skipped the clips of Live Photos, and exported tours: {some([one.name for one in skipped], 3)}.")
    return [path for path in found if path not in skipped]


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and path.is_file()


def stage(root: Path, folders: list[Path], videos: list[Path], side: int, notes: list[str]) -> Path:
    """`folders` are those in `root` whose photos go along."""
    from splatbase.capture.video.frames import save_frames

    most = max(_MOST_FRAMES // len(videos), _FEWEST_SHARE)
    code = [digest(path) for path in sorted(Path(__file__).parent.glob("*.py"))]
    links = {
        name_from(root, path): path for folder in folders for path in sorted(folder.iterdir()) if _goes_along(path)
    }
    for video in videos:

        def fill(folder: Path, video: Path = video) -> None:
            announce(f"Picking frames from {video.name}")
            save_frames(video, folder, side, most)

        frames = photos_in(_cached([digest(video), side, most, code], fill))
        notes.append(f"Picked {counted(len(frames), 'frame')} from {name_from(root, video)}.")
        links |= {f"{name_from(root, video)}/{frame.name}": frame for frame in frames}
    if sum(Path(name).suffix.lower() in PHOTO_SUFFIXES for name in links) < 3:
        raise Refusal(f"The picture in {videos[0]} hardly moves, or shows nothing. Walk round the subject as you film.")

    def link(folder: Path) -> None:
        for name, target in links.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).symlink_to(target.absolute())

    return _cached({name: str(target) for name, target in links.items()}, link)


def kept_in(run: Path, capture: Capture) -> Capture:
    """With its photos in the run's folder, so that the run outlives the cache and the video."""
    folder = (run / FRAMES).absolute()
    if capture.videos_in is None or capture.root.resolve() == folder.resolve():
        return capture
    for name in (name for photo in capture.train + capture.held_out for name in photo.files):
        if not Path(name).is_absolute():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(capture.root / name, folder / name)
    return replace(capture, root=folder)


def _goes_along(path: Path) -> bool:
    return bool(_COMPANIONS.fullmatch(path.name)) or (path.suffix.lower() in PHOTO_SUFFIXES and path.is_file())


def _cached(key: object, fill: Callable[[Path], None]) -> Path:
    """A folder that is there whole or not at all."""
    folder = cache_folder().absolute() / FRAMES / hashlib.sha256(json.dumps(key).encode()).hexdigest()[:32]
    try:
        if not folder.is_dir():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                (draft := Path(scratch) / "draft").mkdir()
                fill(draft)
                draft.rename(folder)
    except OSError as error:
        if not folder.is_dir():  # or else another run was first
            raise Refusal(
                f"Frames cannot be kept in {folder.parent}: {error.strerror}. {FOLDER_VARIABLE} names another folder."
            ) from error
    return folder
