"""Photos, masks and depth maps, from their files to arrays."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps
from pillow_heif import register_heif_opener

from splatbase.capture.messages import refusing
from splatbase.errors import Refusal

_FIX = "Restore the file, or save it again as a JPEG or PNG."
_DEPTH_FIX = "Save depth as a one-channel 16-bit PNG or a two-dimensional .npy array."

register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    try:
        # Pillow reports a bad PNG checksum as a SyntaxError, and libheif some damage as a RuntimeError.
        with refusing(path, _FIX, SyntaxError, RuntimeError), Image.open(path) as image:
            if image.mode == "F":
                raise ValueError("its pixels are floating-point numbers, whose range is unknown")
            yield image
    except Image.DecompressionBombError as error:
        limit = 2 * (Image.MAX_IMAGE_PIXELS or 0) // 10**6
        raise Refusal(f"{path} is over the limit of {limit} megapixels. Scale it down.") from error


def stored_size(path: Path) -> tuple[int, int]:
    with opened(path) as image:
        return image.size


def exif_orientation(image: Image.Image) -> int:
    """1 is upright, 2 to 4 keep the shape, and 5 to 8 swap width and height."""
    if image.format == "PNG" and "exif" not in image.info:
        return 1  # looking further would decode the whole file
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    return orientation if orientation in range(1, 9) else 1


def read_photo(path: Path, apply_exif: bool, scale: float = 1.0, apply_profile: bool = False) -> np.ndarray:
    """uint8 [H, W, 3], or 4 if partly transparent. It may come reduced, but not below `scale`."""
    with opened(path) as image:
        # A JPEG decodes faster at 1/2, 1/4 or 1/8. Other sizes than these would gain a partial pixel.
        step = next(n for n in (8, 4, 2, 1) if n == 1 or (n * scale <= 1 and image.width % n == image.height % n == 0))
        image.draft(None, (image.width // step, image.height // step))
        upright = ImageOps.exif_transpose(image) if apply_exif else image
        return _colours(_in_srgb(upright) if apply_profile else upright)


def _in_srgb(image: Image.Image) -> Image.Image:
    with suppress(ImageCms.PyCMSError):  # browsers too ignore a profile that is damaged or does not fit
        mode, profile = "RGBA" if image.has_transparency_data else "RGB", io.BytesIO(image.info.get("icc_profile", b""))
        source = image.convert(mode) if image.mode in ("P", "LA", "RGB") else image
        return ImageCms.profileToProfile(source, profile, ImageCms.createProfile("sRGB"), outputMode=mode) or image
    return image


def read_mask(path: Path, apply_exif: bool) -> np.ndarray:
    """bool [H, W]: True where the mask is neither black nor transparent."""
    with opened(path) as stored:
        image = ImageOps.exif_transpose(stored) if apply_exif else stored
        if len(image.getbands()) == 1 and image.mode != "P" and not image.has_transparency_data:
            levels = np.asarray(image)
        else:
            colours = _colours(image)
            levels = np.maximum.reduce([colours[..., channel] for channel in range(3)])
            if colours.shape[2] == 4:
                levels = np.minimum(levels, colours[..., 3])
        return levels > 127 if stored.format in ("JPEG", "MPO") else _not_black(levels)


def _not_black(levels: np.ndarray) -> np.ndarray:
    """Beside white, what is nearly black or a speck of dark grey is noise from lossy saving, now or earlier."""
    white = int(levels.max())
    if white <= 127:  # labels
        return levels > 0
    bright = levels > white // 2
    grey = ((levels > white // 8) & ~bright).view(np.uint8)
    return bright | (cv2.morphologyEx(grey, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8)) > 0)


def read_depth(path: Path) -> np.ndarray:
    """float32 [H, W], with 0 for anything that is not a positive number."""
    with refusing(path, _DEPTH_FIX, SyntaxError, Image.DecompressionBombError):
        if path.suffix.lower() == ".npy":
            values = np.load(path).squeeze()
        else:
            with Image.open(path) as image:
                values = np.asarray(image.convert("RGB") if image.mode in ("P", "LA", "RGBA") else image)
        if values.ndim == 3 and values.shape[2] == 3 and (values == values[..., :1]).all():
            values = values[..., 0]
        if values.ndim != 2:
            raise ValueError(f"it has colours or several channels (shape {values.shape})")
        depth = values.astype(np.float32)
    return np.where(np.isfinite(depth) & (depth > 0), depth, np.float32(0))


def _colours(image: Image.Image) -> np.ndarray:
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey, not scale it
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        rgba = np.array(image.convert("RGBA"))
        if rgba[..., 3].min() < 255:
            return rgba
        return np.ascontiguousarray(rgba[..., :3])
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))
