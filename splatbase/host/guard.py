"""Keeping non-finite gradients from the parameters, without making the host wait for a GPU."""

from collections.abc import Iterable

import torch
from torch import Tensor

from splatbase.errors import Refusal
from splatbase.host.messages import say

_PATIENCE = 20


class Guard:
    def __init__(self, device: torch.device) -> None:
        self._skipped = torch.zeros((), device=device)
        self._in_a_row = torch.zeros((), device=device)
        self._last_sizes = torch.zeros(0, device=device)
        self._names: list[str] = []
        self._reported = 0

    def inspect(self, loss: Tensor, gradients: dict[str, Tensor]) -> Tensor:
        """1 if the step must be skipped, else 0: fused Adam's `found_inf`."""
        # Squares, because a gradient whose square overflows would ruin Adam's state too.
        self._last_sizes = torch.stack([loss, *_squared_sizes(gradients.values())])
        self._names = ["the loss", *(f"the gradient of {name}" for name in gradients)]
        bad = 1 - self._last_sizes.isfinite().all().float()
        self._skipped += bad
        self._in_a_row = (self._in_a_row + 1) * bad
        return bad

    def report(self, steps_done: int) -> None:
        """Tells of newly skipped steps, and refuses to go on if they persist."""
        skipped, in_a_row = int(self._skipped), int(self._in_a_row)
        if in_a_row >= min(_PATIENCE, steps_done) > 0:
            causes = [name for name, size in zip(self._names, self._last_sizes, strict=True) if not size.isfinite()]
            raise Refusal(
                f"Stopped: in the last {in_a_row} steps, {' and '.join(causes)} was not finite. The model is as it was "
                "before them. Lower the learning rates or the losses' weights."
            )
        if skipped > self._reported:
            say(f"Skipped {skipped - self._reported} step(s) whose loss or gradient was not finite.", "yellow")
            self._reported = skipped


def _squared_sizes(tensors: Iterable[Tensor]) -> list[Tensor]:
    return [torch.dot(flat, flat) for flat in map(torch.flatten, tensors)]
