"""A photo whose colours encode each pixel's ray, by OpenCV's lens models, must load as the final camera's rays."""

import cv2
import numpy as np
import pycolmap
import pytest

from splatbase.capture.pixels import load_depth, load_pixels
from tests.capture import folders as f

WIDTH, HEIGHT = 480, 360
FX, FY, CX, CY = 400, 410, 236.3, 184.6


def pixel_centres(width, height):
    return np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1) + 0.5


def colours(rays):
    """Up to about 20 levels a pixel, so a twentieth of a pixel shows."""
    return 127.5 + 120 * np.sin(60 * np.dstack([rays, rays.mean(axis=-1)]))


def opencv_rays(model, distortion):
    pixels, matrix = pixel_centres(WIDTH, HEIGHT).reshape(-1, 1, 2), np.array([[FX, 0, CX], [0, FY, CY], [0, 0, 1]])
    if model == "OPENCV_FISHEYE":
        rays = cv2.fisheye.undistortPoints(pixels, matrix, np.array(distortion))
    else:
        rays = cv2.undistortPointsIter(
            pixels, matrix, np.array(distortion), None, None, (cv2.TERM_CRITERIA_COUNT, 20, 0)
        )
    return rays.reshape(HEIGHT, WIDTH, 2)


@pytest.mark.parametrize("max_size", [1600, 333])
@pytest.mark.parametrize(
    ("model", "distortion"),
    [
        ("OPENCV", [-0.2, 0.05, 0.004, -0.003]),
        ("FULL_OPENCV", [0.2, 0.05, 0.004, -0.003, 0.01, 0.05, 0.01, 0.002]),
        ("OPENCV_FISHEYE", [0.03, -0.01, 0.002, 0.001]),
    ],
)
def test_photo_mask_and_depth_follow_the_final_camera(tmp_path, model, distortion, max_size):
    f.write_colmap(tmp_path, ["a.png"], cameras=[(model, WIDTH, HEIGHT, [FX, FY, CX, CY, *distortion])])
    source = opencv_rays(model, distortion)
    f.save(colours(source).round().astype(np.uint8), tmp_path / "images/a.png")
    f.save(source[..., 0] < 0.4, tmp_path / "masks/a.png.png")
    np.save(tmp_path / "a.npy", 5 + source[..., 0] + source[..., 1])
    (photo,) = f.read(tmp_path, max_photo_size=max_size, depth_folder=tmp_path).train
    camera, pixels = photo.camera, load_pixels(tmp_path, photo)
    rays = (pixel_centres(*camera.size) - (camera.cx, camera.cy)) / (camera.fx, camera.fy)

    assert max(camera.size) <= max_size
    assert np.abs(pixels.image - colours(rays))[pixels.mask].mean() < 1.2
    assert np.abs(load_depth(tmp_path, photo) - 5 - rays.sum(axis=-1)).max() < 1.5 / camera.fx
    clear = (rays[..., 0] > 0.4) | (rays[..., 0] < 0.4 - 4 / camera.fx)  # it may grow, but never shrinks
    np.testing.assert_array_equal(pixels.mask[clear], (rays[..., 0] < 0.4)[clear])
    kept = ((source > rays[0, 0]) & (source < rays[-1, -1])).all(axis=-1)
    assert kept.mean() > 0.85


@pytest.mark.parametrize("model", sorted(set(pycolmap.CameraModelId.__members__) - {"INVALID", "EQUIRECTANGULAR"}))
def test_no_model_leaves_a_blank_or_folded_pixel(tmp_path, model):
    random = np.random.default_rng(len(model))
    for focal in (18, 35, 60):
        lens = pycolmap.Camera.create_from_model_name(1, model, focal, 64, 48)
        for i in lens.extra_params_idxs():
            lens.params[i] += random.uniform(0 if model == "EUCM" else -0.03, 0.03)
        (photo,) = f.read(f.write_colmap(tmp_path, ["a.png"], cameras=[(model, 64, 48, lens.params)])).train
        camera = photo.camera
        rays = (pixel_centres(*camera.size) - (camera.cx, camera.cy)) / (camera.fx, camera.fy)
        landed = lens.img_from_cam(np.dstack([rays, np.ones(rays.shape[:2])]).reshape(-1, 3)).reshape(rays.shape)
        assert (landed > -0.2).all() and (landed < (64.2, 48.2)).all()
        assert (np.diff(np.linalg.norm(landed.diagonal()[:, : min(camera.size) // 4].T - (32, 24), axis=1)) < 0).all()
        assert load_pixels(tmp_path, photo).image.shape == (camera.height, camera.width, 3)


def test_unnoticeable_distortion_leaves_the_pixels_untouched(tmp_path):
    f.write_colmap(tmp_path, ["a.png"], cameras=[("SIMPLE_RADIAL", 64, 48, [60, 32, 24, 0.002])])
    np.testing.assert_array_equal(load_pixels(tmp_path, f.read(tmp_path).train[0]).image, f.picture())
