"""Writes the town as a nerfstudio data folder."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from splatcli.town.cameras import HOLD_OUT_EVERY, Photo, focal_length, off_path_poses, plan_photos
from splatcli.town.flaws import exposed, misplaced
from splatcli.town.layout import build_solids
from splatcli.town.points import sample_points, write_ply
from splatcli.town.render import photograph
from splatcli.town.solids import Grid, build_grid
from splatcli.town.spec import BLOCK, TownSpec
from splatcli.town.trace import trace


def write_town(folder: Path, spec: TownSpec, depth: bool = False) -> None:
    """Writes images/GROUP/NNN.png, sparse_pc.ply and transforms.json; a spec always gives the same files.

    With `depth`, depth/GROUP/NNN.npy hold the true z-depth (float32, 0 for sky).
    transforms.json comes last, so a folder that has it is complete.
    """
    solids, photos, focal = build_solids(spec), plan_photos(spec), focal_length(spec)
    if not photos:
        raise ValueError("A town needs at least one street or aerial photo.")
    grid, reach = build_grid(solids), (spec.blocks[0] * BLOCK, spec.blocks[1] * BLOCK)
    if spec.off_path:
        photos += _off_path_photos(photos[1::3], spec.off_path, solids, grid)
    (folder / "transforms.json").unlink(missing_ok=True)

    def take(number: int, photo: Photo) -> np.ndarray:
        image = np.empty((spec.height, spec.width, 3), np.uint8)
        depth_map = np.empty((spec.height, spec.width), np.float32)
        photograph(solids, grid, reach, photo.pose, focal, image, depth_map)
        generator = np.random.default_rng([spec.seed, number])
        image = exposed(image, photo, generator) if spec.is_rough else image
        Image.fromarray(image).save(_with_parents(folder / f"images/{photo.name}.png"), compress_level=3)
        if depth:
            np.save(_with_parents(folder / f"depth/{photo.name}.npy"), depth_map)
        share = (spec.points + number) // len(photos)  # these sum to spec.points
        points = sample_points(image, depth_map, photo.pose, focal, share, generator)
        return points[:0] if spec.is_rough and int(photo.name[-3:]) % HOLD_OUT_EVERY == 0 else points

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        write_ply(folder / "sparse_pc.ply", np.concatenate(list(pool.map(take, range(len(photos)), photos))))
    if spec.is_rough:
        generator = np.random.default_rng(spec.seed)
        photos = [misplaced(photo, focal, generator) for photo in photos]
    transforms = {
        "camera_model": "OPENCV",
        "fl_x": focal,
        "fl_y": focal,
        "cx": spec.width / 2,
        "cy": spec.height / 2,
        "w": spec.width,
        "h": spec.height,
        "ply_file_path": "sparse_pc.ply",
        "frames": [{"file_path": f"images/{name}.png", "transform_matrix": pose.tolist()} for name, pose in photos],
    }
    (folder / "transforms.json").write_text(json.dumps(transforms, indent=1))


def _off_path_photos(photos: list[Photo], distance: float, solids: np.ndarray, grid: Grid) -> list[Photo]:
    """Only those that the photographer could reach in a straight line, so none is inside a house or a tree."""
    poses = [
        pose
        for photo in photos
        for pose in off_path_poses(photo.pose, distance)
        if trace(solids, grid, tuple(photo.pose[:3, 3]), tuple((pose - photo.pose)[:3, 3]))[0] > 1
    ]
    return [Photo(f"off-path/{number:03d}", pose) for number, pose in enumerate(poses)]


def _with_parents(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
