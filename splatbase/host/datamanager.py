"""Nerfstudio's datamanager on a recorded capture."""

import math
import random
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import torch
from nerfstudio.cameras.cameras import Cameras
from nerfstudio.configs.dataparser_configs import DataParserUnion
from nerfstudio.data.datamanagers.base_datamanager import DataManager
from nerfstudio.data.datamanagers.full_images_datamanager import FullImageDatamanager, FullImageDatamanagerConfig
from nerfstudio.data.dataparsers.base_dataparser import DataParserConfig
from tyro.conf import OmitSubcommandPrefixes, Suppress, subcommand

from splatbase.capture.capture import Capture, Photo
from splatbase.capture.options import CaptureOptions
from splatbase.capture.read import read_capture
from splatbase.capture.record import load_record
from splatbase.capture.seeding import Seeding
from splatbase.capture.seeding.seeds import Seeds
from splatbase.epochs import Epochs
from splatbase.errors import Refusal
from splatbase.host.flags import Idle, Stored, idle
from splatbase.host.photos import Batch, BudgetedCache, PhotoDataset, Photos
from splatbase.host.stock_parser import read_with_parser
from splatbase.memory import free_memory
from splatbase.ranges import FROM_ONE, FROM_ZERO, check_ranges
from splatbase.step.ranks import ALONE, Ranks

_GPU_SHARE, _HOST_SHARE = 1 / 4, 1 / 3


@dataclass
class RecogniseFolder(DataParserConfig):
    """Recognises the folder's layout."""

    downscale_factor: Suppress[float | None] = None
    """Set by ns-render dataset."""


_Recognise = Annotated[RecogniseFolder, subcommand("auto-data", prefix_name=False)]


@dataclass
class SplatDatamanagerConfig(FullImageDatamanagerConfig, CaptureOptions, Stored):
    _target: type = field(default_factory=lambda: SplatDatamanager)
    dataparser: OmitSubcommandPrefixes[_Recognise | DataParserUnion] = field(default_factory=RecogniseFolder)
    cache_images_type: Suppress[Literal["uint8", "float32"]] = "uint8"
    seeding: Seeding = "auto"
    """Where the first Gaussians come from: stereo between the training photos, the data set's points, or random
    places inside what the cameras see."""
    image_cache_gb: float | None = None
    """The most memory that decoded photos may take. They never take more than a quarter of the GPU's free memory,
    and by default go on into a third of the host's. The rest are read again, ahead of their turn."""
    seed: Suppress[int] = 42
    """The machine's seed."""
    depth_is_used: Suppress[bool] = True
    """Whether the model has a use for depth maps."""
    record: Suppress[Path | None] = None
    """Where the run keeps its capture."""

    added_later: ClassVar = {"check_geometry": False, "depth_is_used": True}
    settled_at_start: ClassVar[tuple[str, ...]] = (
        *(option.name for option in fields(CaptureOptions)),
        *("dataparser", "camera_res_scale_factor", "seeding"),
    )

    def reads_depth(self) -> bool:
        return self.depth_is_used

    def idle_flags(self) -> dict[str, Idle]:
        of_rays = ["eval_num_images_to_sample_from", "eval_num_times_to_repeat_images", "eval_image_indices"]
        return (
            idle(True, "hold-out-every and held-out-photos choose the photos to score", *of_rays)
            | idle(True, "cache-images says where photos and masks are kept", "images_on_gpu", "masks_on_gpu")
            | idle(self.train_cameras_sampling_strategy != "fps", "the sampling strategy is not fps", "fps_reset_every")
        )

    def check(self) -> None:
        ranges = {"image_cache_gb": FROM_ZERO, "max_thread_workers": FROM_ONE, "fps_reset_every": FROM_ONE}
        check_ranges(self, "pipeline.datamanager.", ranges)

    def read(self) -> Capture:
        if isinstance(self.dataparser, RecogniseFolder):
            if self.data is None:
                raise Refusal("Name the folder of photos with --data.")
            return read_capture(self.data, self, self.camera_res_scale_factor)
        self.data = self.dataparser.data = self.data or self.dataparser.data
        return read_with_parser(self.dataparser, self, self.camera_res_scale_factor)

    def choose_seeding(self, capture: Capture) -> Seeding:
        return self.seeding

    def group(self, capture: Capture, seeds: Seeds) -> None:
        """Sets the capture's groups, in methods that have any."""


class SplatDatamanager(FullImageDatamanager):
    config: SplatDatamanagerConfig

    def __init__(
        self,
        config: SplatDatamanagerConfig,
        device: torch.device | str = "cpu",
        test_mode: Literal["test", "val", "inference"] = "val",
        ranks: Ranks = ALONE,
        **_: Any,
    ) -> None:
        assert config.record is not None, "call the trainer config's save_config() or get_checkpoint_dir() first"
        self.config, self.device, self.test_mode = config.frozen(), device, test_mode
        self.ranks, self.world_size, self.local_rank = ranks, 1, 0
        self.capture = capture = load_record(config.record, config.data)
        if isinstance(config.dataparser, RecogniseFolder) and (factor := config.dataparser.downscale_factor):
            capture = replace(
                capture, train=_reduced(capture.train, factor), held_out=_reduced(capture.held_out, factor)
            )

        self._cache: BudgetedCache[str, Batch] = BudgetedCache(self._cache_budgets(torch.device(device)))
        self.train_photos, self.held_out_photos = (
            Photos(capture, self._as_read(photos), self._cache, config.max_thread_workers)
            for photos in (capture.train, capture.held_out)
        )
        self.train_dataset = PhotoDataset(capture, self.train_photos)
        self.eval_dataset = PhotoDataset(capture, self.held_out_photos)
        self.train_dataparser_outputs = self.train_dataset._dataparser_outputs
        self.random_generator = self.seeded_generator("single")
        self._order = Epochs(self.sample_train_cameras)
        self._evaluations = 0
        DataManager.__init__(self)

    def _cache_budgets(self, device: torch.device) -> dict[torch.device, float]:
        host, gigabytes = torch.device("cpu"), self.config.image_cache_gb
        limit = math.inf if gigabytes is None else gigabytes * 1e9
        on_gpu = device != host and self.config.cache_images == "gpu"
        budgets = {device: min(_GPU_SHARE * free_memory(device), limit)} if on_gpu else {}
        share = _HOST_SHARE / self.ranks.on_this_machine
        return budgets | {host: share * free_memory(host) if gigabytes is None else limit - sum(budgets.values())}

    def _as_read(self, photos: list[Photo]) -> list[Photo]:
        return photos if self.config.reads_depth() else [replace(photo, depth=None) for photo in photos]

    def seeded_generator(self, purpose: str) -> random.Random:
        return random.Random(f"{self.config.seed} {self.config.train_cameras_sampling_seed} {purpose}")

    def views_at(self, draw: int) -> list[int]:
        """The training photos of one share of a step. With one rank, the draw is the step."""
        return [self._order[draw]]

    def next_shares(self, step: int) -> list[list[tuple[Cameras, Batch]]]:
        """The views of this process's shares."""
        now, *later = (
            [self.views_at(at * self.ranks.count + n) for n in self.ranks.shares] for at in range(step, step + 3)
        )
        shares = [[self.train_photos[index] for index in share] for share in now]
        self.train_photos.expect(index for coming in later for share in coming for index in share)
        return shares

    def next_train(self, step: int) -> tuple[Cameras, Batch]:
        return self.next_shares(step)[0][0]

    def next_eval_image(self, step: int) -> tuple[Cameras, Batch]:
        self._evaluations += 1
        return self.held_out_photos[self._evaluations % len(self.held_out_photos)]

    @property
    def fixed_indices_eval_dataloader(self) -> Photos:  # type: ignore[override]
        return self.held_out_photos

    def get_train_rays_per_batch(self) -> int:
        camera = self.capture.train[0].camera
        return camera.width * camera.height

    def get_datapath(self) -> Path:
        return self.capture.root


def _reduced(photos: list[Photo], factor: float) -> list[Photo]:
    def reduced(photo: Photo) -> Photo:
        camera = photo.camera.resized(*(max(int(side / factor), 1) for side in photo.camera.size))
        return photo.loaded_as(camera)

    return list(map(reduced, photos))
