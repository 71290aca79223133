"""What the viewer and ns-render ask of a model."""

import re
from types import SimpleNamespace

import pytest
import torch
from nerfstudio.cameras.cameras import Cameras, CameraType
from nerfstudio.utils.eval_utils import eval_setup
from torch.nn.functional import grid_sample

from splatbase.viewer import markup
from tests.runs import prepare, same_model, train


def test_watching_does_not_change_training(finished, method, town, tmp_path):
    trainer = prepare(method, town, tmp_path, 60)
    model, camera = trainer.pipeline.model, trainer.pipeline.datamanager.held_out_photos[0][0]
    shows = [None, *model.shows()]
    while trainer.steps_done < 60:
        for _ in range(15):
            trainer.take_step()
        frames = []
        for model.shown in shows:
            frames.append(model.eval().get_outputs_for_camera(camera)["rgb"].numpy().tobytes())
        model.train()
        assert len(set(frames)) == len(frames) > 1
    assert same_model(model, finished.pipeline.model)


@pytest.mark.parametrize("kind", [CameraType.EQUIRECTANGULAR, CameraType.FISHEYE])
def test_other_lenses_show_what_a_pinhole_does_along_the_same_rays(finished, kind):
    pipeline = eval_setup(finished.base_dir / "config.yml")[1]
    pipeline.model.scales.data.clamp_(max=-4.5)  # a large Gaussian differs between any two projections
    pose = pipeline.datamanager.train_photos[9][0].camera_to_worlds
    pinhole = Cameras(pose, 40.0, 40.0, 64.0, 64.0, 128, 128)  # wide enough to take in several faces
    focal = 128.0 if kind == CameraType.EQUIRECTANGULAR else 50.0
    wide = Cameras(pose, focal, focal, 128.0, 64.0, 256, 128, camera_type=kind)
    flat, curved = (pipeline.model.get_outputs_for_camera(camera) for camera in (pinhole, wide))
    x, y, z = (wide.generate_rays(0).directions @ pose[0, :, :3]).unbind(dim=2)
    grid = torch.stack([x, -y], dim=2) / -z[..., None] * 40 / 64
    inside = (z < 0) & (grid.abs().amax(dim=2) < 0.8)
    expected = grid_sample(flat["rgb"].permute(2, 0, 1)[None], grid[None], align_corners=False)[0].permute(1, 2, 0)
    assert curved["depth"].shape == (128, 256, 1)
    assert (
        (curved["rgb"] - expected)[inside].abs().mean() < 0.02 < (curved["rgb"] - expected.flip(1))[inside].abs().mean()
    )


def test_a_lens_without_one_centre_is_refused(finished):
    pose = finished.pipeline.datamanager.train_photos[0][0].camera_to_worlds
    camera = Cameras(pose, 8.0, 8.0, 8.0, 4.0, 16, 8, camera_type=CameraType.OMNIDIRECTIONALSTEREO_L)
    with pytest.raises(SystemExit, match="OMNIDIRECTIONALSTEREO_L cameras cannot be rendered"):
        finished.pipeline.model.get_outputs_for_camera(camera)


def test_text_in_the_panel_is_no_markup():
    assert markup.line('<b>{1}" ![a](b)').endswith('>{"<b>{1}\\" \\u0021[a](b)"}</div>')


def test_a_log_file_gets_plain_lines_of_progress(town, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("splatbase.host.progress._REPORT_SECONDS", 0)
    train("crossgrad", town, tmp_path, 100, logging__local_writer__enable=True)
    output = capsys.readouterr().out
    lines = re.findall(r"^Training: step (\d+) of 100 · .*PSNR [\d.]+ dB · [\d,]+ Gaussians$", output, re.M)
    assert lines == [str(step) for step in range(10, 101, 10)]
    assert not re.search(r"[\x1b\r]|Rays", output)


def test_a_terminal_gets_one_line_that_fits(town, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("splatbase.host.progress._REPORT_SECONDS", 0)
    monkeypatch.setattr("splatbase.host.progress.CONSOLE", SimpleNamespace(is_terminal=True))
    monkeypatch.setenv("COLUMNS", "70")
    train("crossgrad", town, tmp_path, 30, logging__local_writer__enable=True)
    (line,) = (line for line in capsys.readouterr().out.split("\n") if "\r" in line)
    versions = line.replace("\x1b[K", "").split("\r")[:-1]
    assert len(versions) == 30 and all(len(text) < 70 and text.endswith("Gaussians") for text in versions)
