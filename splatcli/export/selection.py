"""Which of a model's Gaussians go into a file."""

import numpy as np
import torch
from torch import Tensor

from splatbase.capture.seeding import neighbours
from splatbase.errors import Refusal
from splatbase.host.model import SplatModel
from splatbase.host.photos import cameras_of
from splatbase.host.subject import Subject
from splatbase.ply import is_written
from splatbase.render import Gaussians, project

_JUDGES, _JUDGED_SIDE = 48, 640
_ROUNDS = 3


@torch.no_grad()
def select(model: SplatModel, box: Subject | None, most: int | None) -> Gaussians:
    """On the model's device."""
    gaussians = model.gaussians()
    kept = is_written(gaussians)
    if box is not None:
        offsets = (gaussians.means.cpu().numpy() - box.centre) @ box.axes
        kept &= torch.from_numpy((np.abs(offsets) <= box.size / 2).all(axis=1)).to(kept.device)
    gaussians = gaussians.rows(kept)
    if not (count := len(gaussians.means)):
        raise Refusal("No visible Gaussian is left to export." + (" Leave out --crop." if box else ""))
    # In rounds, as a Gaussian matters more once those in front of it have gone.
    for wanted in np.geomspace(count, most, _ROUNDS + 1)[1:] if most and most < count else ():
        gaussians = gaussians.rows(_importance(model, gaussians).topk(round(wanted)).indices.sort().values)
    return gaussians


def _importance(model: SplatModel, gaussians: Gaussians) -> Tensor:
    """[N]: each one's share of the training photos' pictures."""
    total = torch.zeros_like(gaussians.means[:, 0])
    for photo in neighbours.spread_out(model.training_photos.photos, _JUDGES):
        view = model.view_of(cameras_of([photo]), max(max(photo.camera.size) // _JUDGED_SIDE, 1))
        total += project(gaussians, view, 0).weigh(
            total.new_full((view.height, view.width), 1 / view.width / view.height)
        )
    return total
