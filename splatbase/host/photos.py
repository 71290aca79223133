"""A capture's photos as Nerfstudio's cameras, batches and datasets, within a memory budget."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from nerfstudio.cameras.cameras import Cameras
from nerfstudio.data.dataparsers.base_dataparser import DataparserOutputs
from nerfstudio.data.datasets.base_dataset import InputDataset
from torch.nn.functional import avg_pool2d

from splatbase.capture.capture import Capture, Photo
from splatbase.capture.digests import check_unchanged
from splatbase.capture.pixels import load_depth, load_pixels
from splatbase.errors import Refusal
from splatbase.host.messages import say
from splatbase.memory import free_memory

Batch = dict[str, Any]


class BudgetedCache[Key, Tensors: Batch]:
    """Keeps what it is given on the first device that has room.

    Photos come round evenly, so evicting any would gain nothing.
    """

    def __init__(self, budgets: dict[torch.device, float]) -> None:
        self._budgets = budgets
        self.clear()

    @classmethod
    def taking(cls, share: float, device: torch.device) -> BudgetedCache[Key, Tensors]:
        """With a share of the memory that is free on a device."""
        return cls({device: share * free_memory(device)})

    def clear(self) -> None:
        self._kept: dict[Key, Tensors] = {}
        self.bytes = dict.fromkeys(self._budgets, 0)

    def __contains__(self, key: Key) -> bool:
        return key in self._kept

    def get(self, key: Key, make: Callable[[], Tensors]) -> Tensors:
        if key in self._kept:
            return self._kept[key]
        tensors = make()
        size = sum(value.nbytes for value in tensors.values())
        for device, budget in self._budgets.items():
            if self.bytes[device] + size <= budget:
                tensors.update({name: value.to(device) for name, value in tensors.items()})
                self._kept[key] = tensors
                self.bytes[device] += size
                break
        return tensors


def reduce_batch(batch: Batch, factor: int, device: torch.device) -> Batch:
    """Averages `factor` × `factor` blocks. A block with any pixel masked out, or of unknown depth, is so as a whole."""
    reduced: Batch = {}
    for key in ("image", "mask", "depth_image"):
        if key in batch:
            planes = batch[key].to(device, non_blocking=True).permute(2, 0, 1)
            planes = (planes / 255 if planes.dtype == torch.uint8 else planes.float()).contiguous()
            if factor > 1:
                whole = 1 if key == "image" else avg_pool2d((planes <= 0).float(), factor) == 0
                planes = avg_pool2d(planes, factor) * whole
            reduced[key] = planes.permute(1, 2, 0)
    return reduced


def cameras_of(photos: Sequence[Photo]) -> Cameras:
    def column(name: str) -> torch.Tensor:
        return torch.tensor([getattr(photo.camera, name) for photo in photos]).reshape(-1, 1)

    poses = torch.tensor(np.array([photo.camera_to_world for photo in photos]), dtype=torch.float32).reshape(-1, 3, 4)
    fx, fy, cx, cy = (column(name).float() for name in ("fx", "fy", "cx", "cy"))
    return Cameras(poses, fx, fy, cx, cy, column("width").long(), column("height").long())


class Photos(Sequence[tuple[Cameras, Batch]]):
    """Each photo's camera, which stays on the host, and its batch. Photos are read when first needed."""

    def __init__(
        self, capture: Capture, photos: list[Photo], cache: BudgetedCache[str, Batch], workers: int | None
    ) -> None:
        self.root, self.photos = capture.root, photos
        self.capture, self._cache = capture, cache
        self._cameras: dict[int, Cameras] = {}
        self._readers = ThreadPoolExecutor(workers)
        self._expected: dict[int, Future[Batch]] = {}

    def __len__(self) -> int:
        return len(self.photos)

    def camera(self, index: int) -> Cameras:
        if index not in self._cameras:
            self._cameras[index] = cameras_of([self.photos[index]])
            self._cameras[index].metadata = {"cam_idx": index}
        return self._cameras[index]

    def __getitem__(self, index: int) -> tuple[Cameras, Batch]:  # type: ignore[override]
        camera = self.camera(index)
        expected = self._expected.pop(index, None)
        batch = self._cache.get(self.photos[index].name, expected.result if expected else lambda: self._read(index))
        return camera, {**batch, "image_idx": index}

    def expect(self, indices: Iterable[int]) -> None:
        """Starts reading those of the photos that are not in the cache, and forgets others that were expected."""
        self._expected = {
            index: self._expected.get(index) or self._readers.submit(self._read, index)
            for index in indices
            if index < len(self) and self.photos[index].name not in self._cache
        }

    def _read(self, index: int) -> Batch:
        check_unchanged(self.capture, self.photos[index].files)
        pixels = load_pixels(self.root, self.photos[index])
        planes = {"image": pixels.image.transpose(2, 0, 1), "mask": pixels.mask}
        planes["depth_image"] = load_depth(self.root, self.photos[index])
        size = pixels.image.shape[:2]
        return {
            key: torch.from_numpy(np.array(array, order="C")).view(-1, *size).permute(1, 2, 0)
            for key, array in planes.items()
            if array is not None
        }


class PhotoDataset(InputDataset):
    """What the viewer and ns-render read."""

    def __init__(self, capture: Capture, photos: Photos) -> None:
        # Nerfstudio has no empty set of cameras, and reads none from an empty dataset.
        outputs = DataparserOutputs(
            [capture.root / photo.name for photo in photos.photos],
            cameras_of(photos.photos or capture.train),
            dataparser_transform=torch.tensor(capture.transform, dtype=torch.float32),
            dataparser_scale=capture.scale,
            metadata={"has_alpha": capture.has_alpha},
        )
        super().__init__(outputs)
        self._photos = photos

    def get_data(self, image_idx: int, image_type: str = "float32") -> Batch:
        try:
            image = self._photos[int(image_idx)][1]["image"].cpu() / 255
        except Refusal as refusal:  # a run still opens where its photos are not
            say(f"{refusal} Grey stands in for it.", "yellow")
            camera = self._photos.photos[image_idx].camera
            image = torch.full((camera.height, camera.width, 3), 0.5)
        if image.shape[2] == 4:
            image = 1 - image[..., 3:] * (1 - image[..., :3])
        return {
            "image_idx": image_idx,
            "image": (image if image_type == "float32" else (image * 255).round().byte()).contiguous(),
        }
