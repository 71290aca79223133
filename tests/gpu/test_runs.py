"""Whole runs on a GPU, real or emulated."""

import json
import shlex
import sys

import pytest
import torch
from nerfstudio.utils.eval_utils import eval_setup
from torch.utils._python_dispatch import TorchDispatchMode

from dropoutgs_ns.guidance import Surfaces
from splatbase.errors import Refusal
from splatbase.host import datamanager
from tests.runs import ns_train, prepare, read_ply, train

pytestmark = pytest.mark.gpu
ON_GPU = {"machine__device_type": "cuda", "model__max_gaussians": 450}


def test_a_run_trains_resumes_scores_and_exports_as_on_the_cpu(method, town, tmp_path):
    from nerfstudio.scripts.eval import ComputePSNR
    from nerfstudio.scripts.exporter import ExportGaussianSplat

    settings = {"model__warmup_length": 2, "model__refine_every": 4, "model__densify_grad_thresh": 0}
    settings |= {"model__background_color": "black", "data__seeding": "points", **ON_GPU}
    trainer = prepare(method, town, tmp_path / "gpu", 14, **settings)
    seeds, untrained = trainer.pipeline.model.num_points, trainer.pipeline.scores()["psnr"]
    for _ in range(6):
        trainer.take_step()
    trainer.stop_training = True
    trainer.train()
    assert trainer.pipeline.model.means.is_cuda

    config = trainer.base_dir / "config.yml"
    ns_train(method, "--load-config", config)
    ComputePSNR(config, tmp_path / "scores.json").main()
    ExportGaussianSplat(config, tmp_path).main()
    psnr = json.loads((tmp_path / "scores.json").read_text())["results"]["psnr"]
    on_cpu = train(method, town, tmp_path / "cpu", 14, **settings | {"machine__device_type": "cpu"})
    assert psnr > untrained + 1
    assert psnr == pytest.approx(on_cpu.history.rows[-1]["psnr"], abs=0.3)
    assert read_ply(tmp_path / "splat.ply") == read_ply(trainer.base_dir / "splat.ply")
    assert eval_setup(config)[1].model.num_points > seeds


def test_stereo_seeds_and_their_surfaces_train_there(town, tmp_path):
    trainer = train("dropoutgs", town, tmp_path, 4, data__train_photos="street/*", data__train_views=3, **ON_GPU)
    model = trainer.pipeline.model
    assert (maps := model.part(Surfaces).maps) and all(surface.is_cuda for surface in maps.values())
    assert model.sky().any() and trainer.history.rows[-1]["psnr"] > 10


class Waits(TorchDispatchMode):
    """Counts the calls that make the host wait for the device."""

    count = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        reads_back = any(name in str(function) for name in ("_local_scalar_dense", "nonzero", "masked_select"))
        self.count += reads_back and args[0].is_cuda
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("poses", ["off", "SO3xR3"])
def test_a_step_waits_only_where_gsplat_does(method, town, tmp_path, poses):
    few = {"data__train_photos": ["street/001", "street/002", "aerial/001", "aerial/002"]}
    few |= {"model__camera_optimizer__mode": poses, "model__num_downscales": 0, "model__pixel_stride": 2}
    trainer = prepare(method, town, tmp_path, 1000, model__warmup_length=0, **few, **ON_GPU)
    for _ in range(5):
        trainer.take_step()
    emulated = getattr(sys.modules.get("tests.second_device"), "COUNTS", {})
    emulated.clear()
    with Waits() as waits:
        for _ in range(2):
            trainer.take_step()
    # gsplat reads the number of tile entries once in each projection. The emulator also sees copies from the host.
    assert waits.count == 2 * len(trainer.pipeline.datamanager.views_at(0))
    assert {key for key in emulated if key.startswith("wait")} <= {"wait: _local_scalar_dense"}
    assert all(optimizer.defaults["fused"] for optimizer in trainer.optimizers.optimizers.values())


def test_photos_fill_a_share_of_the_free_memory_and_then_the_hosts(town, tmp_path, monkeypatch):
    photo = 64 * 48 * 3
    monkeypatch.setattr(datamanager, "free_memory", lambda device: (16 if device.type == "cpu" else 12) * photo)
    trainer = prepare("crossgrad", town, tmp_path, **ON_GPU)
    photos = trainer.pipeline.datamanager.train_photos
    first, again = ([batch["image"] for _, batch in photos] for _ in range(2))
    assert [image.is_cuda for image in again] == [True] * 3 + [False] * 11
    assert [a is b for a, b in zip(first, again, strict=True)] == [True] * 8 + [False] * 6
    trainer.take_step()


@pytest.mark.parametrize("failing", ["gsplat.isect_tiles", "torch.zeros"], ids=["rendering", "growing"])
def test_running_out_of_memory_saves_a_run_that_the_printed_command_finishes(town, tmp_path, monkeypatch, failing):
    settings = {"model__warmup_length": 0, "model__refine_every": 2, "model__densify_grad_thresh": 0}
    trainer = prepare("crossgrad", town, tmp_path, 4, model__stop_split_at=4, **settings, **ON_GPU)
    for _ in range(2):
        trainer.take_step()
    count, (module, name) = trainer.pipeline.model.num_points, failing.split(".")
    usual = getattr(sys.modules[module], name)

    def fail(*args, **kwargs):
        if module == "gsplat" or len({len(part) for part in trainer.pipeline.model.gauss_params.values()}) > 1:
            raise torch.cuda.OutOfMemoryError
        return usual(*args, **kwargs)

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="ran out of memory after 2 steps") as stop:
        patch.setattr(failing, fail)
        trainer.train()
    ns_train(*shlex.split(str(stop.value).splitlines()[-1])[1:])
    _, pipeline, _, step = eval_setup(trainer.base_dir / "config.yml")
    assert step == 3 and pipeline.model.num_points <= 0.8 * count


def test_exporting_needs_no_toolkit_and_rendering_names_it(town, tmp_path, monkeypatch):
    def refuse():
        raise Refusal("there is no nvcc")

    config = train("crossgrad", town, tmp_path, 1, machine__device_type="cpu").base_dir / "config.yml"
    monkeypatch.setattr("splatbase.render._ready_gpu", refuse)
    pipeline = eval_setup(config, test_mode="inference")[1]
    with pytest.raises(SystemExit, match="no nvcc"):
        pipeline.model.get_outputs_for_camera(pipeline.datamanager.train_photos[0][0])
