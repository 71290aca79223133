"""Telling the terminal and the viewer how a run is going."""

import shutil
import time
from collections import deque
from typing import TYPE_CHECKING, Any

from nerfstudio.utils.rich_utils import CONSOLE

from splatbase.host.standing import Standing
from splatbase.ply import visible_count

if TYPE_CHECKING:
    from splatbase.host.trainer import SplatTrainer

_REPORT_SECONDS, _REMEMBERED = 0.5, 30
_LOG_SECONDS, _LOG_LINES = 60, 10
_HALF_SIZE_COST = 0.45  # of a step at full size


class Progress:
    """A terminal gets one line that is rewritten. A file gets one for each minute or tenth of the run."""

    def __init__(self, trainer: SplatTrainer) -> None:
        self._trainer = trainer
        self._reported_at, self._logged_at, self._logged_part = 0.0, time.monotonic(), 0
        self._recent: deque[tuple[float, float]] = deque(maxlen=_REMEMBERED)  # seconds trained, and work done

    def report(self) -> None:
        trainer = self._trainer
        if time.monotonic() < self._reported_at + _REPORT_SECONDS:
            return
        self._reported_at, is_paused = time.monotonic(), trainer.training_state == "paused"
        state, left = ("Paused", None) if is_paused else ("Training", self._seconds_left())
        standing = self._standing(state, trainer.pipeline.model.num_points, left)
        if trainer.config.logging.local_writer.enable:
            self._print(standing)
        if session := trainer.pipeline.viewer_hook.session:
            session.report(standing)

    def end(self, state: str, viewer_closes: bool) -> None:
        pipeline = self._trainer.pipeline
        if session := pipeline.viewer_hook.session:
            session.take_leave(self._standing(state, visible_count(pipeline.model.gaussians())), viewer_closes)

    def _standing(self, state: Any, gaussians: int, seconds_left: float | None = None) -> Standing:
        trainer = self._trainer
        steps = trainer.steps_done, trainer.config.max_num_iterations
        return Standing(state, *steps, gaussians, trainer.history.rows, seconds_left)

    def _seconds_left(self) -> float | None:
        trainer = self._trainer
        self._recent.append((trainer.history.seconds(), self._work(trainer.steps_done)))
        (then, before), (now, done) = self._recent[0], self._recent[-1]
        remaining = self._work(trainer.config.max_num_iterations) - done
        return (now - then) / (done - before) * remaining if now > then + 1 and done > before else None

    def _work(self, steps: int) -> float:
        """Of a run's first steps, in steps at full size."""
        config = self._trainer.config.pipeline.model
        period, work = config.resolution_schedule, 0.0
        for halvings in range(config.num_downscales, 0, -1):
            work += min(steps, period) * _HALF_SIZE_COST**halvings
            steps = max(steps - period, 0)
        return work + steps

    def _print(self, standing: Standing) -> None:
        text, part = " · ".join([standing.headline, *standing.details]), _LOG_LINES * standing.steps // standing.total
        if CONSOLE.is_terminal:
            print(f"\x1b[K{_fitted(text, shutil.get_terminal_size().columns - 1)}", end="\r", flush=True)
        elif part > self._logged_part or self._reported_at > self._logged_at + _LOG_SECONDS:
            self._logged_at, self._logged_part = self._reported_at, part
            print(text, flush=True)


def _fitted(text: str, width: int) -> str:
    """A line that wraps cannot be rewritten. The held-out score goes first."""
    if len(text) <= width:
        return text
    parts = text.replace("Training: s", "S").replace("training PSNR", "PSNR").split(" · ")
    return " · ".join(part for part in parts if not part.startswith("held-out"))[:width]
