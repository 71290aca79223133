"""How long a default run is."""

from splatbase.capture.capture import Capture
from splatbase.host.flags import STOCK_STEPS, photo_scale


def default_views(capture: Capture) -> int:
    size = photo_scale(capture.train_pixels, len(capture.train))
    return min(int(round((400 + 100 * len(capture.train)) * max(size, 1), -2)), STOCK_STEPS)
