"""Small, upright copies of the photos for COLMAP to work on."""

import hashlib
from pathlib import Path

from PIL import ExifTags, Image

from splatbase.capture.decode import opened, read_photo

SHORTEST_SIDE = 32  # COLMAP's affine detector crashes the process on a few pixels
CAMERA_TAGS = (ExifTags.Base.Make, ExifTags.Base.Model)
LENS_TAGS = (ExifTags.Base.FocalLength, ExifTags.Base.FocalLengthIn35mmFilm)


def write_copy(photo: Path, number: int, folder: Path, subfolder: str, side: int) -> str:
    """Returns the copy's name in `folder`. Photos from one camera, at one zoom and rotation, share a subfolder."""
    exif = Image.Exif()  # only what COLMAP guesses the focal length from
    with opened(photo) as original:
        size, tags = original.size, original.getexif()
        lens = tags.get_ifd(ExifTags.IFD.Exif)
        camera_tags = {tag.value: tags[tag] for tag in CAMERA_TAGS if tag in tags}
        lens_tags = {tag.value: lens[tag] for tag in LENS_TAGS if tag in lens}
    exif.update(camera_tags)
    exif.get_ifd(ExifTags.IFD.Exif).update(lens_tags)
    copy = Image.fromarray(read_photo(photo, apply_exif=True, scale=side / max(size))).convert("RGB")
    copy.thumbnail((side, side), Image.Resampling.LANCZOS)
    copy = copy.resize((max(copy.width, SHORTEST_SIDE), max(copy.height, SHORTEST_SIDE)))
    # Without tags, a subfolder is the only sign of a second camera.
    camera = repr((size, copy.size, camera_tags or subfolder, lens_tags))
    name = f"{hashlib.sha256(camera.encode()).hexdigest()[:16]}/{number:05}.jpg"
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    copy.save(folder / name, quality=98, exif=exif)
    return name
