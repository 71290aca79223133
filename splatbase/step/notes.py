"""Values that a step's views note for their photos, and that take effect once all ranks' are in."""

import torch
from torch import Tensor


class Notes(torch.nn.Module):
    table: Tensor  # [photos, 1 + width]: the number of notes, and their sum

    def __init__(self, photos: int, width: int) -> None:
        super().__init__()
        self.register_buffer("table", torch.zeros(photos, 1 + width), persistent=False)

    def note(self, photo: int, value: Tensor) -> None:
        self.table[photo, 0] += 1
        self.table[photo, 1:] += value

    def apply_to(self, values: Tensor, rate: float) -> None:
        """Moves the rows of `values` ([photos, width]) that have notes towards their mean, and forgets the notes."""
        counts, sums = self.table[:, :1], self.table[:, 1:]
        values.lerp_(torch.where(counts > 0, sums / counts, values), rate)
        self.table.zero_()
