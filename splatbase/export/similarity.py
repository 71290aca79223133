"""Moving, turning and scaling Gaussians so that they look the same from a camera that goes along."""

from dataclasses import dataclass

import numpy as np
import torch
from gsplat.cuda._torch_impl import _eval_sh_bases_fast
from scipy.spatial.transform import Rotation
from torch import Tensor

from splatbase.render import Gaussians


@dataclass(frozen=True, eq=False)
class Similarity:
    """x → scale · rotation · (x − origin)."""

    origin: np.ndarray  # [3]
    rotation: np.ndarray  # [3, 3]
    scale: float

    def of_points(self, xyz: np.ndarray) -> np.ndarray:
        return self.scale * (xyz - self.origin) @ self.rotation.T

    def of_pose(self, camera_to_world: np.ndarray) -> np.ndarray:
        return np.column_stack([self.rotation @ camera_to_world[:, :3], self.of_points(camera_to_world[:, 3])])

    def of_gaussians(self, gaussians: Gaussians) -> Gaussians:
        """They must be on the host."""
        x, y, z, w = Rotation.from_matrix(self.rotation).as_quat()
        product = torch.tensor([[w, -x, -y, -z], [x, w, -z, y], [y, z, w, -x], [z, -y, x, w]], dtype=torch.float32)
        return Gaussians(
            torch.from_numpy(self.of_points(gaussians.means.numpy())).float(),
            gaussians.scales + float(np.log(self.scale)),
            torch.nn.functional.normalize(gaussians.quats, dim=1) @ product.T,
            gaussians.opacities,
            gaussians.features_dc,
            _turning(self.rotation, gaussians.features_rest.shape[1]) @ gaussians.features_rest,
        )


def _turning(rotation: np.ndarray, count: int) -> Tensor:
    """[count, count]: from the coefficients of the higher harmonics to those of the turned function.

    A turn mixes only harmonics of one degree, so a fit over more directions than harmonics is exact.
    """
    directions = torch.randn(64, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    directions /= directions.norm(dim=1, keepdim=True)
    turned = directions @ torch.from_numpy(np.array(rotation, np.float64)).T
    before, after = (_eval_sh_bases_fast(count + 1, one)[:, 1:] for one in (directions, turned))
    return (after.pinverse() @ before).float()
