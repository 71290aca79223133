import errno
import shutil

import pytest
import torch
from nerfstudio.utils.eval_utils import eval_setup

from splatbase.host.checkpoint import checkpoints_in
from tests.runs import prepare, same_model, train


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished.base_dir, tmp_path / "copy")


def checkpoint_of(run):
    (path,) = checkpoints_in(run / "nerfstudio_models").values()
    return path


@pytest.mark.parametrize("settings", [{}, {"model__camera_optimizer__mode": "SE3", "model__reset_alpha_every": 5}])
def test_resuming_is_exact_across_densification(method, town, tmp_path, settings):
    settings = settings | ({"data__pairing": "active"} if settings and method == "crossgrad" else {})
    whole = train(
        method, town, tmp_path / "whole", 40, steps_per_save=13, save_only_latest_checkpoint=False, **settings
    )
    resumed = prepare(method, town, tmp_path / "resumed", 40, load_dir=whole.checkpoint_dir, load_step=13, **settings)
    count = resumed.pipeline.model.num_points
    resumed.train()
    assert resumed.pipeline.model.num_points != count
    assert same_model(resumed.pipeline.model, whole.pipeline.model)
    assert eval_setup(resumed.base_dir / "config.yml")[3] == 39


def test_a_run_is_never_overwritten(finished, method, town):
    with pytest.raises(SystemExit, match="already holds a run"):
        prepare(method, town, finished.config.output_dir)


def test_opening_a_run_keeps_its_step_and_does_not_seed(copy, monkeypatch):
    monkeypatch.delattr("splatbase.host.start.seed")
    assert eval_setup(copy / "config.yml")[1].model.step == 59


def test_a_changed_folder_does_not_change_the_split(method, town, tmp_path):
    data = shutil.copytree(town, tmp_path / "town")
    trainer = train(method, data, tmp_path, 5)
    (data / "transforms.json").unlink()
    (data / "images/street/001.png").rename(data / "images/street/000a.png")
    pipeline = eval_setup(trainer.base_dir / "config.yml")[1]
    assert pipeline.get_average_eval_image_metrics()["psnr"] == pytest.approx(
        trainer.history.rows[-1]["psnr"], abs=0.01
    )
    (data / "images/street/000.png").unlink()
    with pytest.raises(SystemExit, match=r"000\.png"):
        eval_setup(trainer.base_dir / "config.yml")[1].get_average_eval_image_metrics()


def truncate(path):
    path.write_bytes(path.read_bytes()[:-2000])


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    means = torch.load(path, weights_only=True)["pipeline"]["_model.gauss_params.means"]
    content[content.index(means.numpy().tobytes()) + 5] ^= 1
    path.write_bytes(content)


def edited(edit):
    def damage(path):
        state = torch.load(path, weights_only=True)
        edit(state)
        torch.save(state, path)

    return damage


@pytest.mark.parametrize(
    "damage",
    [
        truncate,
        flip_a_bit,
        edited(lambda state: state["pipeline"].pop("_model.gauss_params.quats")),
        edited(lambda state: state.update(capture="another")),
        edited(lambda state: state.update(method="splatfacto")),
        edited(lambda state: state.update(format_version=2)),
    ],
)
def test_a_bad_checkpoint_is_refused_by_name(copy, damage):
    damage(checkpoint_of(copy))
    with pytest.raises(SystemExit, match=r"step-000000059\.ckpt"):
        eval_setup(copy / "config.yml")


def test_a_full_disk_leaves_the_last_checkpoint(town, tmp_path, monkeypatch, capsys):
    trainer = prepare("dropoutgs", town, tmp_path, 12, steps_per_save=4)
    for _ in range(6):
        trainer.take_step()

    def fill_the_disk(state, file):
        file.write(b"PK")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(torch, "save", fill_the_disk)
    with pytest.raises(SystemExit, match="No space left"):
        trainer.train()
    assert "Training goes on" in capsys.readouterr().out
    assert [path.name for path in trainer.checkpoint_dir.iterdir()] == ["step-000000004.ckpt"]
    assert eval_setup(trainer.base_dir / "config.yml")[3] == 4


def poison(trainer, steps):
    model = trainer.pipeline.model
    honest = model.get_loss_dict

    def get_loss_dict(outputs, batch):
        losses = honest(outputs, batch)
        return losses | {"poison": (outputs["rgb"] * torch.nan).sum()} if model.step in steps else losses

    model.get_loss_dict = get_loss_dict


def test_a_non_finite_step_is_skipped(method, town, tmp_path, capsys):
    trainer = prepare(method, town, tmp_path, 20, model__warmup_length=5, model__opacity_decay=0)
    poison(trainer, {2})
    for _ in range(2):
        trainer.take_step()
    before = [parameter.clone() for parameter in trainer.pipeline.model.parameters()]
    trainer.take_step()
    assert all(map(torch.equal, before, trainer.pipeline.model.parameters(), strict=True))
    trainer.train()
    assert "Skipped 1 step" in capsys.readouterr().out
    state = torch.load(checkpoint_of(trainer.base_dir), weights_only=True)
    moments = [
        value for group in state["optimizers"].values() for one in group["state"].values() for value in one.values()
    ]
    assert all(value.isfinite().all() for value in [*moments, *state["pipeline"].values()] if torch.is_tensor(value))


def test_persistent_non_finite_steps_stop_the_run(town, tmp_path):
    trainer = prepare("dropoutgs", town, tmp_path, 500)
    poison(trainer, range(10, 500))
    with pytest.raises(SystemExit, match=r"the loss.* not finite"):
        trainer.train()
    assert eval_setup(trainer.base_dir / "config.yml")[3] == trainer.steps_done - 1 < 100
