"""Mending what passes between the model and the browser: frames, their z-buffer, and the commands that it is shown."""

import re
import shlex
from typing import Any

import torch
from nerfstudio.viewer.viewer import VISER_NERFSTUDIO_SCALE_RATIO as SCALE
from torch.nn.functional import interpolate

from splatbase.viewer.cameras import Visitor
from splatbase.viewer.shows import displayed_depth

_Z_BUFFER = "gl_z_buf_depth"
_FARTHEST = 160 / SCALE  # viser's z-buffer holds no more


def offer_only_pictures(controls: Any) -> None:
    """Nerfstudio offers every output, and puts the last on the split screen: its own z-buffer, which is smaller."""
    update = controls.update_output_options
    controls.update_output_options = lambda names: update(["rgb", "accumulation", "depth"])


def mend_frames(renderer: Any, visitor: Visitor) -> None:
    send = renderer._send_output_to_viewer

    def send_mended(outputs: dict[str, torch.Tensor], static_render: bool = True) -> None:
        depth, alpha, z_buffer = outputs["depth"], outputs["accumulation"], outputs.pop(_Z_BUFFER, None)
        if z_buffer is not None and visitor.distances().max(initial=0) < _FARTHEST:
            # Only what is solid may hide a camera.
            solid = torch.where(alpha > 0.9, depth, _FARTHEST).permute(2, 0, 1)[None]
            outputs[_Z_BUFFER] = interpolate(solid, z_buffer.shape[:2], mode="nearest-exact")[0].permute(1, 2, 0)
        send(outputs | {"depth": displayed_depth(depth, alpha)}, static_render)

    renderer._send_output_to_viewer = send_mended


def quote_commands(client: Any, viewer: Any) -> None:
    """The Render and Export tabs write paths into their commands as they are."""
    paths = {
        "--load-config ": viewer.log_filename.parent / "config.yml",
        "--camera-path-filename ": viewer.datapath.absolute(),
        "--output-path renders/": viewer.datapath.name,
    }
    quoted = {f"{flag}{path}": flag + shlex.quote(str(path)) for flag, path in paths.items()}
    pattern, add_markdown = re.compile("|".join(map(re.escape, quoted))), client.gui.add_markdown

    def add_quoted(content: str, **options: Any) -> Any:
        content = pattern.sub(lambda found: quoted[found[0]], content)
        return add_markdown(content.encode(errors="replace").decode(), **options)

    client.gui.add_markdown = add_quoted
