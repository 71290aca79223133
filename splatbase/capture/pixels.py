"""A photo's pixels, mask and depth, as its camera sees them."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from splatbase.capture.capture import Lens, Photo
from splatbase.capture.decode import read_depth, read_mask, read_photo
from splatbase.capture.lens import is_ideal
from splatbase.capture.messages import dimensions
from splatbase.capture.proportions import check_covers, same_shape
from splatbase.capture.resample import resample
from splatbase.errors import Refusal


@dataclass(frozen=True, eq=False)
class Pixels:
    image: np.ndarray
    """uint8 [H, W, 3], or [H, W, 4] with straight alpha if the photo is partly transparent. Black where masked."""
    mask: np.ndarray | None
    """bool [H, W]; True where the pixel is used."""


def load_pixels(root: Path, photo: Photo) -> Pixels:
    image, mask = _load_image(root, photo), load_mask(root, photo)
    if mask is not None:  # here, so that no picture that is shown or saved can hold what was masked
        image = cv2.bitwise_and(image, image, mask=mask.view(np.uint8))
        image[..., 3:][~mask] = 255
    return Pixels(image, mask)


def load_mask(root: Path, photo: Photo) -> np.ndarray | None:
    if photo.mask is None:
        return None
    mask = read_mask(root / photo.mask, photo.apply_exif)
    check_covers(mask, root / photo.mask, photo.name, _lens(photo).pinhole.size)
    # A pixel that blends masked ones in is masked too. Undistortion's cubic filter reaches one pixel farther.
    used = resample(mask * np.uint8(255), _lens(photo), photo.camera, cv2.INTER_LINEAR)
    return (used if is_ideal(_lens(photo)) else cv2.erode(used, None)) >= 254


def load_depth(root: Path, photo: Photo) -> np.ndarray | None:
    """float32 [H, W] in the file's own units, and 0 where unknown."""
    if photo.depth is None:
        return None
    depth = read_depth(root / photo.depth)
    check_covers(depth, root / photo.depth, photo.name, _lens(photo).pinhole.size)
    # Averaging over known pixels only keeps the zeros from dragging their neighbours down.
    total, known = (
        resample(values, _lens(photo), photo.camera, cv2.INTER_LINEAR)
        for values in (depth, (depth > 0).astype(np.float32))
    )
    return np.divide(total, known, out=np.zeros_like(total), where=known > 0.5)


def _lens(photo: Photo) -> Lens:
    return photo.lens or Lens(photo.camera)


def _load_image(root: Path, photo: Photo) -> np.ndarray:
    lens = _lens(photo)
    image = read_photo(root / photo.name, photo.apply_exif, photo.camera.fx / lens.pinhole.fx, photo.apply_profile)
    if not same_shape((image.shape[1], image.shape[0]), lens.pinhole.size):
        raise Refusal(
            f"{root / photo.name} was {dimensions(lens.pinhole.size)} and now has other proportions. "
            "Restore the photo that the run was started with."
        )
    if image.shape[2] == 3:
        return resample(image, lens, photo.camera, cv2.INTER_CUBIC)
    if lens == Lens(photo.camera) and image.shape[1::-1] == photo.camera.size:
        return image
    # Weighting by alpha keeps the colour of invisible pixels out of the outline.
    weighted = resample(cv2.cvtColor(image, cv2.COLOR_RGBA2mRGBA), lens, photo.camera, cv2.INTER_CUBIC)
    np.minimum(weighted[..., :3], weighted[..., 3:], out=weighted[..., :3])
    return cv2.cvtColor(weighted, cv2.COLOR_mRGBA2RGBA)
