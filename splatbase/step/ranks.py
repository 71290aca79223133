"""The processes that train one model together, and all that they say to each other. Alone, each call does nothing."""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from splatbase.densify import Optimizers, Parameters, State, clear_statistics, statistics_in


@dataclass(frozen=True)
class Ranks:
    count: int = 1
    """A step has that many shares of views, and each rank renders one."""
    shares: Sequence[int] = (0,)
    """Those of this process."""
    on_this_machine: int = 1
    hosts: Any = None
    """A gloo group of all ranks, for what need not wait for a GPU; None if one process has every share."""

    @property
    def is_leader(self) -> bool:
        """It alone writes, scores and serves the viewer."""
        return 0 in self.shares

    def add_up(self, tensors: Sequence[Tensor]) -> list[Any]:
        """Starts replacing each tensor by its sum over the ranks. Wait for all that it returns."""
        return [] if self.hosts is None else [dist.all_reduce(tensor, async_op=True) for tensor in tensors]

    def anyone(self, *wishes: bool) -> list[bool]:
        if self.hosts is None:
            return list(wishes)
        votes = torch.tensor(wishes, dtype=torch.int32)
        dist.all_reduce(votes, group=self.hosts)
        return [count > 0 for count in votes.tolist()]

    def from_leader[Anything](self, value: Anything) -> Anything:
        box = [value]
        if self.hosts is not None:
            dist.broadcast_object_list(box, group=self.hosts)
        return box[0]

    def pool_statistics(self, state: State, device: torch.device) -> None:
        """Moves all ranks' statistics for densification to the leader."""
        if self.hosts is None:
            return
        known: list[Any] = [None] * self.count  # a rank may have seen no photo of a group
        dist.all_gather_object(known, {key: len(state[key]) for key in statistics_in(state)}, group=self.hosts)
        for key, length in sorted(ChainMap(*known).items()):
            operation = dist.ReduceOp.SUM if key.startswith(("grad2d", "count")) else dist.ReduceOp.MAX
            dist.reduce(state.setdefault(key, torch.zeros(length, device=device)), 0, operation)
        if not self.is_leader:
            clear_statistics(state)

    @torch.no_grad()
    def follow_leader(self, params: Parameters, optimizers: Optimizers, state: State) -> None:
        """Gives all ranks the leader's Gaussians, with their moments and marks.

        A GPU's sums depend on timing, so ranks that densified for themselves would now and then choose differently.
        """
        if self.hosts is None:
            return
        rows = self.from_leader(len(params["means"]))

        def taken(own: Tensor) -> Tensor:
            shared = own if len(own) == rows else own.new_empty(rows, *own.shape[1:])
            dist.broadcast(shared, 0)
            return shared

        for name, parameter in params.items():
            # A gradient that is being accumulated ends with the leader's old parameters.
            is_replaced = self.from_leader(parameter.grad is None)
            parameter.grad = None if is_replaced else parameter.grad
            parameter.data, moments = taken(parameter.data), optimizers[name].state.get(parameter, {})
            moments.update({key: taken(moments[key]) for key in sorted(moments) if key != "step"})
        marks = [key for key, value in state.items() if isinstance(value, Tensor) and key not in statistics_in(state)]
        state.update({key: taken(state[key]) for key in marks})


ALONE = Ranks()
