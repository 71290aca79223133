"""Trying the GPU's fused loss against torch's before trusting it with a run."""

from typing import TYPE_CHECKING

import torch
from rich.console import Console

from splatbase.loss.ssim import plain_loss

if TYPE_CHECKING:
    from splatbase.loss import Fused

_SHARES = (0.6, 0.4, 2.0)


def proven_gpu_loss(device: torch.device) -> Fused | None:
    try:
        from splatbase.loss.gpu import loss_and_gradients

        _compare(loss_and_gradients, device)
    except Exception as error:  # Triton may be missing, or may not compile for this GPU
        cause = f"{type(error).__name__}: {str(error).strip()[:200]}"
        Console(stderr=True, markup=False).print(f"The fused loss failed its check, so torch's is used ({cause}).")
        return None
    return loss_and_gradients


@torch.enable_grad()
def _compare(fused: Fused, device: torch.device) -> None:
    generator = torch.Generator().manual_seed(0)  # the run's draws stay as they are
    pair = [torch.rand(3, 37, 53, generator=generator).requires_grad_() for _ in range(2)]
    loss = plain_loss(pair[0].permute(1, 2, 0), pair[1].permute(1, 2, 0), _SHARES)
    expected = [loss.detach(), *torch.autograd.grad(loss, pair)]
    for wanted in (1, 2):
        found, gradients = fused(pair[0].detach().to(device), pair[1].detach().to(device), _SHARES, wanted)
        for ours, theirs in zip([found, *gradients], expected, strict=False):
            torch.testing.assert_close(ours.cpu(), theirs, rtol=0, atol=1e-3 * float(theirs.abs().max()))
