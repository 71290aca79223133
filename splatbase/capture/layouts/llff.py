"""LLFF's poses_bounds.npy, which has one row for each photo in sorted order."""

from pathlib import Path

import numpy as np

from splatbase.capture.capture import Lens, Pinhole
from splatbase.capture.files import name_from, photos_in, reduced_copies
from splatbase.capture.lens import checked
from splatbase.capture.listing import Entry, Listing
from splatbase.capture.masks import part_masks
from splatbase.capture.messages import counted, refusing
from splatbase.errors import Refusal

POSES_FILE = "poses_bounds.npy"


def list_llff(path: Path) -> Listing:
    root = path.parent
    listing = Listing(root, f"LLFF {POSES_FILE}", path)
    with refusing(path, "Write it again with LLFF's imgs2poses.py."):
        table = np.load(path).astype(np.float64)
        if table.ndim != 2 or table.shape[1] != 17:
            raise ValueError(f"its shape is {table.shape}, not (photos, 17)")
        # The last two columns are depth bounds. They come from all the photos, held-out ones too.
        for file, matrix in zip(_photos(path, len(table)), table[:, :15].reshape(-1, 3, 5), strict=True):
            down, right, backward, position, intrinsics = matrix.T
            height, width, focal = np.nan_to_num(intrinsics, posinf=0).tolist()
            lens = checked(Lens(Pinhole(round(width), round(height), focal, focal, width / 2, height / 2)))
            listing.entries.append(
                Entry(name_from(root, file), np.column_stack([right, -down, backward, position]), lens)
            )
    return listing


def _photos(path: Path, count: int) -> list[Path]:
    folders = [path.parent / name for name in ("images", *reduced_copies(path.parent, "images"), ".")]
    folder = next((folder for folder in folders if photos_in(folder)), folders[0])
    files = [folder / name for name in part_masks(folder, [file.name for file in photos_in(folder)])[0]]
    if len(files) != count:
        raise Refusal(
            f"{path} has {counted(count, 'pose')}, but {folder} has {counted(len(files))}. The file names no photos, "
            "so they cannot be matched. Restore the photos that were posed, or pose them again."
        )
    return files
