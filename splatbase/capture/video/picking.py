"""Choosing a video's frames by how far the picture has moved, and the sharpest in each stretch."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

_STRETCH = 0.04  # of the longer side
_CORNERS, _FEWEST_CORNERS = 150, 8
_BLURRED = 0.4  # of the sharpness of both neighbours


@dataclass(frozen=True)
class Pick:
    number: int
    sharpness: float


class Picker[Frame]:
    """Takes frames one by one, and holds only the best since its last pick. Above `most` picks it thins them out."""

    def __init__(self, keep: Callable[[int, Frame], None], drop: Callable[[int], None], most: int) -> None:
        self._keep, self._drop, self._most = keep, drop, most
        self.picks: list[Pick] = []
        self._best: tuple[Pick, Frame] | None = None
        self._stretches_each, self._stretches = 1, 0
        self._last = np.zeros((0, 0), np.uint8)
        self._start = self._now = np.zeros((0, 2), np.float32)

    def add(self, number: int, frame: Frame, grey: np.ndarray) -> None:
        """`grey` is a small copy of the frame."""
        tracked = cv2.pyrDown(grey)
        if self._has_moved_on(tracked):
            corners = cv2.goodFeaturesToTrack(tracked, _CORNERS, 0.01, max(tracked.shape) / 40)
            self._start = self._now = self._start[:0] if corners is None else corners[:, 0]
            if (stretches := self._stretches + 1) >= self._stretches_each:
                self._settle()
            self._stretches = stretches % self._stretches_each
        self._last = tracked
        pick = Pick(number, float(cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_16S))[1].item() ** 2))
        if len(self._start) >= _FEWEST_CORNERS and (self._best is None or pick.sharpness > self._best[0].sharpness):
            self._best = pick, frame

    def finish(self) -> None:
        self._settle()
        for before, pick, after in list(zip(self.picks, self.picks[1:], self.picks[2:], strict=False)):
            if pick.sharpness < _BLURRED * min(before.sharpness, after.sharpness):
                self.picks.remove(pick)
                self._drop(pick.number)

    def _has_moved_on(self, grey: np.ndarray) -> bool:
        """From where the stretch began, so that a shaking hand adds up to nothing."""
        if len(self._now) < _FEWEST_CORNERS or grey.shape != self._last.shape:
            return True
        now, found, _ = cv2.calcOpticalFlowPyrLK(self._last, grey, self._now, None, winSize=(15, 15))
        self._start, self._now = self._start[found[:, 0] > 0], now[found[:, 0] > 0]
        if len(self._now) < _FEWEST_CORNERS:
            return True
        # Round an object, the middle stands still and the rest moves.
        return bool(np.quantile(np.linalg.norm(self._now - self._start, axis=1), 0.7) > _STRETCH * max(grey.shape))

    def _settle(self) -> None:
        if self._best is not None:
            (pick, frame), self._best = self._best, None
            self._keep(pick.number, frame)
            self.picks.append(pick)
        if len(self.picks) > self._most:
            self._stretches_each *= 2
            for pair in list(zip(self.picks[::2], self.picks[1::2], strict=False)):
                self.picks.remove(worse := min(pair, key=lambda one: one.sharpness))
                self._drop(worse.number)
