"""Opening each photo once before training, to settle its camera and find what is broken."""

from dataclasses import dataclass, replace
from pathlib import Path

from splatbase.capture.capture import Photo
from splatbase.capture.decode import exif_orientation, opened, read_depth
from splatbase.capture.digests import digest
from splatbase.capture.framing import frame
from splatbase.capture.limits import MIN_SIDE
from splatbase.capture.listing import Entry
from splatbase.capture.messages import dimensions, flag, refusing
from splatbase.capture.pixels import load_mask
from splatbase.capture.proportions import check_covers, same_shape
from splatbase.errors import Refusal


@dataclass(frozen=True, eq=False)
class Finding:
    photo: Photo
    """Still in the listing's coordinates."""
    transparent: bool
    fully_masked: bool
    over_size_limit: bool
    rotation_in_doubt: bool
    """Whether the photo has an EXIF rotation that its shape neither confirms nor rules out."""
    digests: dict[str, str]


def check_photo(root: Path, entry: Entry, max_side: int, scale_factor: float) -> Finding:
    path = root / entry.name
    size, orientation, transparent, has_profile = _decode_cheaply(path)
    turned = size[::-1] if orientation >= 5 else size
    posed = entry.lens.pinhole
    # COLMAP and nerfstudio pose the pixels as stored, so the tag counts only where those do not fit.
    apply_exif = orientation != 1 and (entry.posed_upright or not same_shape(size, posed.size))
    fits_turned = same_shape(turned, posed.size) or not entry.size_stated
    size = turned if apply_exif else size
    if not same_shape(size, posed.size):
        raise Refusal(
            f"{path} is {dimensions(size)}, but was posed at {dimensions(posed.size)}, so it has been cropped or "
            "rotated since. Use the photo that was posed, at any scale, or pose the photos again."
        )
    with refusing(f"the camera of {path}", "Check the camera's parameters, or pose the photos again."):
        lens, camera = frame(replace(entry.lens, pinhole=posed.resized(*size)), max_side, scale_factor)
    if min(camera.size) < MIN_SIDE:
        raise Refusal(
            f"{path} would be used at {dimensions(camera.size)}, and each side needs {MIN_SIDE} pixels. Use larger "
            f"photos, or raise {flag('max_photo_size')} or {flag('camera_res_scale_factor')}."
        )
    photo = Photo(entry.name, entry.camera_to_world, camera, entry.mask, entry.depth, lens, apply_exif, has_profile)
    if entry.depth is not None:
        check_covers(read_depth(root / entry.depth), root / entry.depth, entry.name, size)
    mask = load_mask(root, photo)
    return Finding(
        photo,
        transparent,
        fully_masked=mask is not None and not mask.any(),
        over_size_limit=max(size) * scale_factor > max_side,
        rotation_in_doubt=orientation != 1 and not apply_exif and fits_turned,
        digests={name: digest(root / name) for name in photo.files},
    )


def _decode_cheaply(path: Path) -> tuple[tuple[int, int], int, bool, bool]:
    """The stored size, the EXIF orientation, whether any pixel is transparent, and whether it has a colour profile.

    Reads the file to its end.
    """
    with opened(path) as image:
        size, orientation, has_profile = image.size, exif_orientation(image), bool(image.info.get("icc_profile"))
        if image.has_transparency_data:
            return size, orientation, any(image.convert("RGBA").getchannel("A").histogram()[:255]), has_profile
        if image.format == "PNG":
            image.verify()
        else:
            image.draft("L", (1, 1))
            image.load()
        return size, orientation, False, has_profile
