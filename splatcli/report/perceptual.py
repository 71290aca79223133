"""LPIPS for a report, which must not wait for a download that has stalled."""

import threading
from concurrent.futures import Future, wait
from typing import Any

import torch

from splatbase.metrics import Lpips

_PATIENCE = 20  # seconds


class Networks:
    def __init__(self) -> None:
        self._built: dict[str, Future[Lpips]] = {}

    def get(self, net: Any, device: torch.device) -> tuple[Lpips | None, str | None]:
        """The network, or why there is none."""
        if net == "none":
            return None, "its lpips-net is none"
        if net not in self._built:
            self._built[net] = Future()
            # An executor's thread would keep the process from ending.
            threading.Thread(target=self._build, args=(net, device), daemon=True).start()
            wait([self._built[net]], _PATIENCE)
        if (built := self._built[net]).done() and not built.exception():
            return built.result(), None
        return (
            None,
            f"the {net} network could not be downloaded{'' if built.done() else ' in time'}; ns-eval fetches it",
        )

    def _build(self, net: Any, device: torch.device) -> None:
        try:
            self._built[net].set_result(Lpips(net, device))
        except Exception as error:  # each download client has errors of its own
            self._built[net].set_exception(error)
