"""DropoutGS in the viewer: a sub-model, what it changes, and the edge scores."""

from typing import TYPE_CHECKING

import torch
from nerfstudio.cameras.cameras import Cameras
from torch import Tensor

from dropoutgs_ns.edges import edge_scores
from dropoutgs_ns.rdr import draw_survivors
from splatbase.viewer.shows import DIFFERENCE_KEY, Key, Percentage, Show, painted_difference

if TYPE_CHECKING:
    from dropoutgs_ns.model import DropoutGSModel

_EDGE_KEY = Key("inferno", "flat", "on an edge")


def shows(model: "DropoutGSModel") -> list[Show]:
    dropped = Percentage("% dropped", min(round(100 * model.config.dropout_rate), 95), 95)
    shades: dict[tuple[int, int], Tensor] = {}

    def sub_model(camera: Cameras, outputs: dict[str, Tensor]) -> dict[str, Tensor]:
        # A generator of its own leaves training's draws alone, and keeps the sub-model still as the camera moves.
        generator, cropped = torch.Generator(model.device).manual_seed(0), model.cropped()
        keep = draw_survivors(model.num_points, dropped.value / 100, model.device, generator)
        keep = keep if cropped is None else keep & cropped
        return model.render(model.view_of(camera), model._get_background_color(), keep)

    def difference(camera: Cameras, outputs: dict[str, Tensor]) -> dict[str, Tensor]:
        return {"rgb": painted_difference(sub_model(camera, outputs)["rgb"], outputs["rgb"])}

    def edges(camera: Cameras, outputs: dict[str, Tensor]) -> dict[str, Tensor]:
        if (state := (model.step // model.config.refine_every, model.num_points)) not in shades:
            scores = edge_scores(model.edge_views())[0]
            shades.clear()
            shades[state] = _EDGE_KEY.paint(scores[:, None] / (4 * scores.mean() + 1e-12))
        return {"rgb": model.paint(camera, shades[state])}

    return [
        Show("sub-model", "The splat without some of its Gaussians, as dropout trains it.", sub_model, None, dropped),
        Show("difference", "What changes when they are dropped.", difference, DIFFERENCE_KEY, dropped),
        Show("edge scores", "Large Gaussians on the edges of up to four photos are split.", edges, _EDGE_KEY),
    ]
