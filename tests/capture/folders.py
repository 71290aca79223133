"""Small data folders. pycolmap writes the COLMAP ones, so our readers are checked against its format."""

import json
from dataclasses import astuple

import numpy as np
import pycolmap
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from splatbase.capture.options import CaptureOptions
from splatbase.capture.read import read_capture
from splatbase.errors import Refusal

WIDTH, HEIGHT, FOCAL = 64, 48, 60.0
POINTS = np.random.default_rng(1).normal(size=(40, 3))
COLOURS = np.random.default_rng(2).integers(0, 256, (40, 3), dtype=np.uint8)


def read(folder, scale_factor=1.0, **options):
    return read_capture(folder, CaptureOptions(**options), scale_factor)


def refusal(folder, **options):
    with pytest.raises(Refusal) as caught:
        read(folder, **options)
    return str(caught.value)


def names(photos):
    return [photo.name for photo in photos]


def numbered(count):
    return [f"{i:02}.png" for i in range(count)]


def poses(count, seed=0):
    """[count, 4, 4] camera to world in OpenGL axes, with the points in front."""
    random = np.random.default_rng(seed)
    matrices = np.tile(np.eye(4), (count, 1, 1))
    matrices[:, :3, :3] = Rotation.from_rotvec(random.normal(0, 0.2, (count, 3))).as_matrix()
    matrices[:, :3, 3] = random.normal((0, 0, 8), 1, (count, 3))
    return matrices


def picture(seed=0, size=(WIDTH, HEIGHT)):
    coarse = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def save(image, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)


def write_colmap(root, photos, model="sparse/0", text=False, folder="images", cameras=None, offset=0.0, points=POINTS):
    cameras = cameras or [("PINHOLE", WIDTH, HEIGHT, [FOCAL, FOCAL, WIDTH / 2, HEIGHT / 2])]
    result = pycolmap.Reconstruction()
    for i, (name, width, height, parameters) in enumerate(cameras, 1):
        camera = pycolmap.Camera(model=name, width=width, height=height, params=parameters, camera_id=i)
        result.add_camera_with_trivial_rig(camera)
    for i, (name, pose) in enumerate(zip(photos, poses(len(photos)), strict=True)):
        pose[:3, 3] += offset
        keypoints = np.full((i % 5, 2), 7.0)  # also none, which is an empty line
        image = pycolmap.Image(name=name, keypoints=keypoints, camera_id=i % len(cameras) + 1, image_id=len(photos) - i)
        result.add_image_with_trivial_frame(image, pycolmap.Rigid3d(np.linalg.inv(pose * [1, -1, -1, 1])[:3]))
        if folder:
            save(picture(i, cameras[i % len(cameras)][1:3]), root / folder / name.replace("\\", "/"))
    for i, xyz in enumerate(points):
        track = pycolmap.Track()
        if i < len(photos) and i % 5:
            track.add_element(len(photos) - i, 0)
        result.add_point3D(xyz + offset, track, COLOURS[i % len(COLOURS)])
    (root / model).mkdir(parents=True, exist_ok=True)
    (result.write_text if text else result.write_binary)(root / model)
    return root


def write_transforms(root, photos, file="transforms.json", seed=0, **fields):
    frames = []
    for i, (name, pose) in enumerate(zip(photos, poses(len(photos), seed), strict=True)):
        save(picture(i), root / name)
        frames.append({"file_path": name, "transform_matrix": pose.tolist()})
    intrinsics = {"w": WIDTH, "h": HEIGHT, "fl_x": FOCAL, "fl_y": FOCAL, "cx": WIDTH / 2, "cy": HEIGHT / 2}
    content = {key: value for key, value in (intrinsics | fields).items() if value is not None}
    (root / file).write_text(json.dumps(content | {"frames": frames}))
    return root


def write_blender(root):
    angle = 2 * np.arctan(WIDTH / 2 / FOCAL)
    for seed, (side, count) in enumerate([("train", 5), ("val", 2), ("test", 12)]):
        file, unset = f"transforms_{side}.json", dict.fromkeys(["w", "h", "fl_x", "fl_y", "cx", "cy"])
        write_transforms(root, [f"./{side}/r_{i}.png" for i in range(count)], file, seed, camera_angle_x=angle, **unset)
        (root / file).write_text((root / file).read_text().replace(".png", ""))
    return root


def write_ply(path, xyz=POINTS, rgb=COLOURS):
    header = ["ply", "format ascii 1.0", f"element vertex {len(xyz)}"]
    header += [f"property double {axis}" for axis in "xyz"] + [f"property uint8 {c}" for c in ("red", "green", "blue")]
    rows = [" ".join(map(str, [*point, *colour])) for point, colour in zip(xyz, rgb, strict=True)]
    path.write_text("\n".join([*header, "end_header", *rows, ""]))


def edit(root, change, file="transforms.json"):
    content = json.loads((root / file).read_text())
    change(content)
    (root / file).write_text(json.dumps(content))


def edit_frame(root, index, **fields):
    edit(root, lambda content: content["frames"][index].update(fields))


def snapshot(root):
    return {path: path.stat().st_mtime_ns for path in root.rglob("*")}


def seen_from(pose, xyz):
    """The directions of points in a camera's own axes, which no change of scene coordinates may alter."""
    local = (xyz - pose[:3, 3]) @ pose[:3, :3]
    return local / np.linalg.norm(local, axis=1, keepdims=True)


def assert_same_cameras(actual, expected, tolerance=1e-9):
    for ours, theirs in ((actual.train, expected.train), (actual.held_out, expected.held_out)):
        for a, b in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(a.camera_to_world, b.camera_to_world, atol=tolerance)
            np.testing.assert_allclose(astuple(a.camera), astuple(b.camera))
