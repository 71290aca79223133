"""Giving a trained model its backdrop."""

import cv2
import numpy as np
import torch

from splatbase.backbones.explicit import parameters_of
from splatbase.capture.pixels import Pixels
from splatbase.capture.seeding import neighbours
from splatbase.capture.seeding.backdrop import backdrop
from splatbase.capture.seeding.frames import Picture
from splatbase.capture.seeding.seeds import SKY_DISTANCE
from splatbase.host.model import SplatModel
from splatbase.host.subject import up_in

_COUNT = 2000
_MOST_OF_MODEL = 0.1
_PHOTOS = 32
_SIDE = 24
# Whoever cuts or masks out more than this wants an object without its surroundings.
_LEAST_KEPT = 0.7


@torch.no_grad()
def add_backdrop(model: SplatModel) -> int:
    """Appends its Gaussians, in place of the faintest if there is no room, and returns their number."""
    count = min(_COUNT, int(_MOST_OF_MODEL * model.num_points))
    photos = model.training_photos.photos
    views = [_small_view(model, photos.index(photo)) for photo in neighbours.spread_out(photos, _PHOTOS)]
    if not count or np.mean([picture.subject.mean() for picture, _ in views]) < _LEAST_KEPT:
        return 0
    centre = np.mean([picture.frame.position for picture, _ in views], axis=0)
    distances = np.linalg.norm(model.means.cpu().numpy() - centre, axis=1)
    depth = np.median(np.concatenate([depths.ravel() for _, depths in views]))
    radius = 1.2 * max(np.quantile(distances, 0.999), SKY_DISTANCE * depth)
    model.keep_at_most(model.config.max_gaussians - count, model.optimizers)
    added = parameters_of(backdrop(views, centre, up_in(model), radius, count), model.config.sh_degree)
    model.backbone.add_last(added)
    return count


def _small_view(model: SplatModel, index: int) -> tuple[Picture, np.ndarray]:
    """A photo, and the depths that the model gives it."""
    camera, batch = model.training_photos[index]
    mask = batch["mask"][..., 0].cpu().numpy() if "mask" in batch else None
    picture = Picture.of(model.training_photos.photos[index], Pixels(batch["image"].cpu().numpy(), mask)).reduced(_SIDE)
    view = model.view_of(camera)
    depths = model.render(view.reduced(max(min(view.width, view.height) // 100, 1)), model.means.new_zeros(3))["depth"]
    return picture, cv2.resize(depths.cpu().numpy(), picture.frame.camera.size, interpolation=cv2.INTER_AREA)
