import json
import shutil

import av
import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from benchmarks.browser import look, write_plain_page
from splatbase.capture.capture import Pinhole
from splatbase.capture.video.staging import videos_in
from splatbase.export.similarity import Similarity
from splatbase.export.spz import encode_spz
from splatbase.host.subject import find_subject
from splatbase.metrics import psnr
from splatbase.ply import write_ply
from splatbase.render import Gaussians, View, project
from splatcli.export.frames import upright
from splatcli.export.path import tour_poses
from splatcli.main import main
from tests.render.oracle import random_scene
from tests.runs import read_ply, train
from tests.viewer.browser import canvas, open_page, wait_until

BLACK = torch.zeros(3)


def exported(trainer, path, *flags):
    main(["export", str(trainer.base_dir), "--output", str(path), *map(str, flags)])
    return path


def from_ply(path):
    header, body = read_ply(path)
    table = torch.frombuffer(bytearray(body), dtype=torch.float32).view(-1, len(header) - 3)
    means, _, colours, rest, opacities, scales, quats = table.split([3, 3, 3, table.shape[1] - 17, 1, 3, 4], dim=1)
    return Gaussians(means, scales, quats, opacities, colours, rest.reshape(len(table), 3, -1).mT)


def picture(gaussians, pose, camera, degree=3):
    lens = (camera.fx, camera.fy, camera.cx, camera.cy, camera.width, camera.height)
    view = View(View.pose_from_opengl(torch.tensor(pose).float()), *lens)
    return project(gaussians, view, min(degree, int(gaussians.features_rest.shape[1] ** 0.5))).composite(BLACK).rgb


def posed_scene(seed):
    gaussians, view = random_scene(seed)
    pose = view.world_to_camera.inverse()[:3].numpy() * [1, -1, -1, 1]
    return gaussians, pose, Pinhole(view.width, view.height, view.fx, view.fy, view.cx, view.cy)


@pytest.mark.parametrize("seed", range(3))
def test_a_moved_splat_looks_the_same_from_a_camera_that_goes_along(seed):
    gaussians, pose, camera = posed_scene(seed)
    frame = Similarity(np.array([1.0, -2, 3]), Rotation.random(random_state=seed).as_matrix(), 7.0)
    before, after = (
        picture(gaussians, pose, camera),
        picture(frame.of_gaussians(gaussians), frame.of_pose(pose), camera),
    )
    assert psnr(before, after, None) > 55 > psnr(before, picture(gaussians, pose, camera, 0), None)


@pytest.mark.parametrize("ending", ["ply", "spz"])
def test_spark_reads_what_was_written(tmp_path, ending):
    generator = torch.Generator().manual_seed(0)
    means, scales, quats, opacities, colours, rest = (
        torch.randn(60, *shape, generator=generator) for shape in ([3], [3], [4], [1], [3], [15, 3])
    )
    quats = torch.nn.functional.normalize(quats, dim=1)
    gaussians = Gaussians(means / 2, scales / 2 - 2, quats, opacities, colours / 2, rest / 10)
    with (path := tmp_path / f"splat.{ending}").open("wb") as file:
        write_ply(gaussians, file) if ending == "ply" else file.write(encode_spz(gaussians, np.full(60, 0.01)))
    pose, camera = np.column_stack([np.eye(3), [0, 0, 4]]), Pinhole(96, 64, 80, 80, 48, 32)
    with open_page(write_plain_page(path, [0, 0, 0]).as_uri(), camera.size) as page:
        page.wait_for_function("window.viewer")
        page.evaluate("() => { Object.assign(viewer.spark, {sortRadial: false, blurAmount: 0, preBlurAmount: 0.3}) }")
        seen = torch.tensor(look(page, pose, camera, 0.01)).float()
    assert (
        psnr(seen, picture(gaussians, pose, camera), None) > 36 > psnr(seen, picture(gaussians, pose, camera, 0), None)
    )


def test_a_ply_is_upright_centred_and_of_full_degree(finished, tmp_path):
    model, capture = finished.pipeline.model, finished.pipeline.datamanager.capture
    gaussians, frame = from_ply(exported(finished, tmp_path / "a.ply")), upright(capture, find_subject(model), False)
    assert gaussians.features_rest.shape[1] == 15
    street, aerial = (next(photo for photo in capture.train if side in photo.name) for side in ("street", "aerial"))
    ours = picture(from_ply(finished.base_dir / "splat.ply"), street.camera_to_world, street.camera)
    assert psnr(picture(gaussians, frame.of_pose(street.camera_to_world), street.camera), ours, None) > 50
    # The town is in metres, and its drone flies about 77 of them up.
    assert frame.of_pose(aerial.camera_to_world)[1, 3] == pytest.approx(-75, abs=15)


def test_large_input_coordinates_keep_their_millimetres(town, tmp_path):
    data, turn = shutil.copytree(town, tmp_path / "town"), Rotation.from_euler("x", 18, degrees=True).as_matrix()
    listed, shift = json.loads((data / "transforms.json").read_text()), np.array([512_345.678, 5_412_345.678, 300])
    for frame in listed["frames"]:
        pose = turn @ np.array(frame["transform_matrix"])[:3] + np.column_stack([np.zeros((3, 3)), shift])
        frame["transform_matrix"] = [*pose.tolist(), [0, 0, 0, 1]]
    del listed["ply_file_path"]
    (data / "transforms.json").write_text(json.dumps(listed))
    trainer = train("crossgrad", data, tmp_path, 8, model__max_gaussians=2000, data__train_photos="street/*")
    gaussians = from_ply(exported(trainer, tmp_path / "a.ply", "--coordinates", "input", "--crs", "EPSG:32633"))
    facts, capture = json.loads((tmp_path / "a.ply.json").read_text()), trainer.pipeline.datamanager.capture
    assert facts["crs"] == "EPSG:32633" and np.abs(facts["offset"] - shift).max() < 100
    own = from_ply(trainer.base_dir / "splat.ply")
    back = (gaussians.means.double().numpy() + facts["offset"]) @ capture.transform[:, :3].T + capture.transform[:, 3]
    assert np.abs(back - own.means.numpy() / capture.scale).max() < 1e-3
    photo = capture.train[0]
    pose = np.array(next(one for one in listed["frames"] if one["file_path"] == photo.name)["transform_matrix"])[:3]
    pose[:, 3] -= facts["offset"]
    assert psnr(picture(gaussians, pose, photo.camera), picture(own, photo.camera_to_world, photo.camera), None) > 50
    assert from_ply(exported(trainer, tmp_path / "b.ply")).means.median(dim=0).values.abs().max() < 100
    assert not (tmp_path / "b.ply.json").exists()


def test_fewer_gaussians_are_those_that_matter_and_a_crop_is_about_the_subject(finished, tmp_path):
    whole = from_ply(exported(finished, tmp_path / "whole.ply"))
    count, capture = len(whole.means) // 3, finished.pipeline.datamanager.capture
    fewer = from_ply(exported(finished, tmp_path / "fewer.ply", "--max-gaussians", count))
    frame = upright(capture, find_subject(finished.pipeline.model), False)

    def likeness(some):
        cameras = [(frame.of_pose(photo.camera_to_world), photo.camera) for photo in capture.held_out]
        return sum(psnr(picture(some, *one), picture(whole, *one), None) for one in cameras) / len(cameras)

    assert len(fewer.means) == count
    assert likeness(fewer) > likeness(whole.rows(whole.opacities[:, 0].topk(count).indices)) + 0.5
    cropped = from_ply(exported(finished, tmp_path / "cropped.ply", "--crop", "subject"))
    assert 0 < len(cropped.means) < len(whole.means) and cropped.means.abs().max() < whole.means.abs().max()


@pytest.mark.parametrize("method", ["dropoutgs"], indirect=True)
def test_the_page_looks_the_same_and_answers_buttons_mouse_and_touch(finished, tmp_path):
    path = exported(finished, tmp_path / "<b>&'.html")
    model, capture = finished.pipeline.model, finished.pipeline.datamanager.capture
    assert str(tmp_path.parent) not in path.read_text() and "<b>" not in path.read_text()
    camera, _ = finished.pipeline.datamanager.held_out_photos[0]
    photo, frame = capture.held_out[0], upright(capture, find_subject(model), True)
    with open_page(path.as_uri(), photo.camera.size, has_touch=True) as page:
        seen = look(page, frame.of_pose(photo.camera_to_world), photo.camera, 0.01)
        with torch.no_grad():
            ours = model.render(model.view_of(camera), model.scoring_background)["rgb"]
        assert psnr(torch.tensor(seen).float(), ours, None) > 30 and page.title() == "<b>&'"
        page.set_viewport_size({"width": 300, "height": 200})
        touch = page.context.new_cdp_session(page)

        def swipe():
            for kind, points in (("Start", [{"x": 50, "y": 50}]), ("Move", [{"x": 90, "y": 50}]), ("End", [])):
                touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})

        def drag():
            page.drag_and_drop(
                "canvas", "canvas", source_position={"x": 50, "y": 50}, target_position={"x": 90, "y": 60}
            )

        for act in (page.get_by_label("View 2").click, drag, swipe):
            place, before = page.evaluate("viewer.camera.position.x"), canvas(page)
            act()
            wait_until(lambda place=place: page.evaluate("viewer.camera.position.x") != place, 20)
            wait_until(lambda before=before: np.abs(canvas(page) - before).mean() > 0.005, 20)


@pytest.mark.parametrize("method", ["crossgrad"], indirect=True)
def test_the_tour_plays_in_browsers_and_is_not_taken_for_a_capture(finished, tmp_path):
    path = exported(finished, tmp_path / "tour.mp4")
    with av.open(path) as video:
        codec, seconds = video.streams.video[0].codec_context, video.duration / 1e6
        frames = np.array([frame.to_ndarray(format="rgb24") for frame in video.decode()], float)
        assert (codec.name, codec.pix_fmt, seconds) == ("h264", "yuv420p", pytest.approx(10, abs=0.2))
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")
    assert np.abs(np.diff(frames, axis=0)).mean(axis=(1, 2, 3)).max() < 4 < np.abs(frames - frames[0]).mean()
    assert videos_in([tmp_path], []) == []


@pytest.mark.parametrize("count", [1, 2, 12, 90])
def test_a_tour_stays_on_a_shuffled_ring_and_keeps_to_its_side_of_a_gap(count):
    turns = Rotation.from_euler(
        "xz", [(80, angle) for angle in np.linspace(0, min(30 * count, 350), count)], degrees=True
    )
    ring = np.dstack([turns.as_matrix(), 4 * turns.as_matrix()[:, :, 2]])
    far = ring[:3] + np.column_stack([np.zeros((3, 3)), [0, 0, 60]]) if count > 2 else ring[:0]
    poses = tour_poses(np.concatenate([np.random.default_rng(0).permutation(ring), far]), 0, 4, np.eye(3)[2], 300)
    assert np.linalg.norm(poses[:, :, 3], axis=1) == pytest.approx(4, abs=0.6)
    assert np.abs(poses[:, 2, 0]).max() < 1e-6 and np.abs(np.diff(poses, 2, axis=0)).max() < 0.003
    assert count < 12 or np.linalg.norm(poses[0, :, 3] - poses[-1, :, 3]) > 5


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("a.obj", "must end in"),
        ("a.html --coordinates input", "is for .ply"),
        ("a.ply --crs x", "needs --coordinates"),
        ("a.ply --max-gaussians 0", "at least 1"),
        ("a.ply", "neither a run"),
    ],
)
def test_wrong_flags_are_refused(tmp_path, flags, cause):
    with pytest.raises(SystemExit, match=cause):
        main(["export", str(tmp_path), "--output", *flags.split()])
