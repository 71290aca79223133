"""Real processes on the loopback."""

import os
import signal
import socket
import time

import psutil
import pytest
import torch
from nerfstudio.utils.eval_utils import eval_setup

from benchmarks.launch import configure
from splatbase.host.checkpoint import checkpoints_in
from splatbase.step.ranks import Ranks
from tests.runs import flags, ns_train, prepare, run_commands, start_command

ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1"}
GROWING = {"model__warmup_length": 2, "model__refine_every": 5, "machine__device_type": "cpu"}


@pytest.fixture
def one_thread():
    """As in the ranks. Adam would magnify the rounding that another number of threads brings."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def test_two_machines_give_the_model_of_one_process_with_the_same_views(town, tmp_path, one_thread):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        meeting = {"machine__num_machines": 2, "machine__dist_url": f"tcp://127.0.0.1:{probe.getsockname()[1]}"}
    # Every kind of state that ranks share: groups' statistics, exposures, losses, poses, and a saved checkpoint.
    settings = GROWING | {"data__pairing": "active", "model__dropout_rate": 0.2, "steps_per_save": 7}
    settings |= {"data__seeding": "points"}
    settings |= {"model__camera_optimizer__mode": "SO3xR3", "model__split_lengthwise": False}
    first, second = run_commands(
        ["ns-train", "crossgrad", *flags(town, tmp_path / "first", 20, **meeting, **settings)],
        ["ns-train", "crossgrad", *flags(town, tmp_path / "second", 99, machine__machine_rank=1, **meeting)],
    )
    assert first.count("Seeded") == 1 and "Seeded" not in second and not (tmp_path / "second").exists()

    config = configure("crossgrad", flags(town, tmp_path / "alone", 20, **settings))
    torch.manual_seed(config.machine.seed)
    alone = config.setup(ranks=Ranks(count=2, shares=(0, 1)))
    alone.setup()
    seeded = alone.pipeline.model.num_points
    alone.train()
    together = eval_setup(next((tmp_path / "first").rglob("config.yml")))[1].model.state_dict()
    assert alone.pipeline.model.num_points > 1.2 * seeded
    for name, value in alone.pipeline.model.state_dict().items():
        if name != "_extra_state":
            torch.testing.assert_close(together[name], value, msg=name)


def test_killing_a_rank_ends_the_run_and_one_device_finishes_it(town, tmp_path):
    words = flags(town, tmp_path, 10**6, machine__num_devices=2, steps_per_save=10, data__seeding="points", **GROWING)
    command = start_command("ns-train", "dropoutgs", *words, "--pipeline.model.max-gaussians", 2000, env=ONE_THREAD)
    try:
        while not any(tmp_path.rglob("*.ckpt")):
            assert command.poll() is None, command.stdout.read()
            time.sleep(0.1)
        ranks = [child for child in psutil.Process(command.pid).children() if "spawn_main" in " ".join(child.cmdline())]
        listening = {one.laddr.ip for rank in ranks for one in rank.net_connections() if one.status == "LISTEN"}
        assert len(ranks) == 2 and listening <= {"127.0.0.1", "::1"}
        max(ranks, key=lambda rank: rank.pid).send_signal(signal.SIGKILL)
        output = command.communicate(timeout=60)[0]
    finally:
        command.terminate()
    assert command.returncode == 1 and "--load-config" in output and "Traceback" not in output
    assert not any(rank.is_running() for rank in ranks)

    config = next(tmp_path.rglob("config.yml"))
    (saved,) = checkpoints_in(config.parent / "nerfstudio_models")
    ns_train("dropoutgs", "--load-config", config, "--machine.num-devices", 1, "--max-num-iterations", saved + 4)
    assert eval_setup(config)[3] == saved + 3 and (config.parent / "splat.ply").exists()


def test_shares_take_turns_through_the_photos(method, town, tmp_path):
    datamanager = prepare(method, town, tmp_path, data__seeding="points").pipeline.datamanager
    drawn = []
    for rank in range(3):
        datamanager.ranks = Ranks(count=3, shares=(rank,))
        drawn += [batch["image_idx"] for step in range(2) for _, batch in datamanager.next_shares(step)[0]]
    assert len(set(drawn)) == len(drawn) >= 6


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"machine__num_devices": 9999}, "the number of cores here is"),
        ({"machine__num_machines": 2}, "dist-url tcp://"),
        ({"machine__num_machines": 2, "machine__machine_rank": 2}, "machine-rank is 2"),
    ],
)
def test_devices_that_cannot_meet_are_refused(town, tmp_path, settings, cause):
    with pytest.raises(SystemExit, match=cause):
        prepare("crossgrad", town, tmp_path, **settings)
