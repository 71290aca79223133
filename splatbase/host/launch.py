"""Training on several devices: Nerfstudio's launcher, with a worker of our own, as theirs insists on a GPU."""

import multiprocessing
import os
import pickle
import socket
import tempfile
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
import torch.distributed as dist
from nerfstudio.utils.rich_utils import CONSOLE
from torch.multiprocessing.spawn import ProcessExitedException

from splatbase.capture.record import RECORD
from splatbase.host.lifeline import lifeline
from splatbase.host.messages import say
from splatbase.host.results import resume_command
from splatbase.host.start import Start
from splatbase.signals import handling_signals
from splatbase.step.ranks import Ranks

if TYPE_CHECKING:
    from splatbase.host.trainer_config import SplatTrainerConfig

_PATIENCE = timedelta(days=1)  # the first machine may be posing, or the leader scoring; the lifeline tells of a death
_START, _UNFINISHED = "start.pickle", "unfinished"


def redirect_next_launch(script: dict[str, Any]) -> None:
    """`script` are the globals of ns-train, which is about to call its `launch`. That call puts them back."""
    usual = {name: script[name] for name in ("launch", "_distributed_worker")}

    def launch(config: SplatTrainerConfig, **options: Any) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            script["_distributed_worker"] = partial(_work, Path(scratch))
            try:
                _supervise(partial(usual["launch"], config=config, **options), config, Path(scratch))
            finally:
                script.update(usual)

    script["launch"] = launch


def _supervise(launch: Callable[..., None], config: SplatTrainerConfig, scratch: Path) -> None:
    """The command's own process holds the folder's lock, passes signals on, and gives the exit status."""
    machine, lock, received = config.machine, config.start.lock if config.start else None, []
    with (scratch / _START).open("wb") as file:  # as an argument it would have to fit in /dev/shm
        pickle.dump(config.start and replace(config.start, lock=None), file)
    config.start = None

    def pass_on(number: int) -> None:
        received.append(number)
        for process in multiprocessing.active_children():
            process.terminate()

    if machine.num_machines > 1:
        say(f"Waiting for all {machine.num_machines} machines to meet at {machine.dist_url}.")
    try:
        with handling_signals(pass_on):
            # A TCP store would listen on every interface.
            launch(**{} if machine.num_machines > 1 else {"dist_url": (scratch / "store").as_uri(), "machine_rank": 0})
    except ProcessExitedException as error:
        if not received:
            go_on = f" To go on from the last checkpoint:\n  {resume_command(config)}" if lock else ""
            raise SystemExit(f"Error: The run has stopped, as its {error}.{go_on}") from None
    finally:
        if lock:
            lock.release(force=True)
    if received or (scratch / _UNFINISHED).exists():
        raise SystemExit(128 + received[0] if received else 1)


def _work(scratch: Path, local_rank: int, _: Any, count: int, local_count: int, *launched: Any) -> None:
    """Takes what Nerfstudio's worker takes."""
    machine_rank, url, config, _timeout, device_type = launched
    rank = machine_rank * local_count + local_rank
    if count == local_count or url.startswith("tcp://127."):
        for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
            os.environ.setdefault(name, socket.if_indextoname(1))  # the loopback
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(max(torch.get_num_threads() // local_count, 1))
    if device_type == "cuda":
        torch.cuda.set_device(local_rank)
    dist.init_process_group("nccl" if device_type == "cuda" else "gloo", url, _PATIENCE, count, rank)
    ranks = Ranks(count, (rank,), local_count, dist.new_group(backend="gloo", timeout=_PATIENCE))
    with lifeline():
        config, start = _meet(config, ranks, scratch)
        torch.manual_seed(config.machine.seed)
        config.start = start
        trainer = config.setup(local_rank=local_rank, world_size=count, ranks=ranks)
        del start
        trainer.setup()
        try:
            trainer.train()
        except SystemExit as stop:
            if not isinstance(stop.code, int):  # a signal's orderly stop is the supervisor's to report
                raise
    if trainer.steps_done < config.max_num_iterations:
        (scratch / _UNFINISHED).touch()
    dist.destroy_process_group()


def _meet(own: SplatTrainerConfig, ranks: Ranks, scratch: Path) -> tuple[SplatTrainerConfig, Start]:
    """Every rank takes the leader's settings, capture and start, so machines need share no folder."""
    if ranks.is_leader:
        start = pickle.loads((scratch / _START).read_bytes())
        (scratch / _START).unlink()
        ranks.from_leader((own, (own.get_base_dir() / RECORD).read_bytes(), start))
        return own, start
    config, record, start = ranks.from_leader((own, b"", Start(0, None, None)))
    config.found_in = Path(tempfile.mkdtemp(dir=scratch))  # for what Nerfstudio writes unasked
    datamanager = config.pipeline.datamanager
    datamanager.record, datamanager.data = config.found_in / RECORD, own.pipeline.datamanager.data or datamanager.data
    datamanager.record.write_bytes(record)
    config.vis, config.start_paused, config.logging.local_writer.enable, CONSOLE.quiet = "none", False, False, True
    config.logging.profiler = "none"
    return config, start
