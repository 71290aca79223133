"""How long a default run is."""

from splatbase.capture.capture import Capture
from splatbase.host.flags import STOCK_STEPS, photo_scale

_PASSES, _FEWEST_PASSES = 80, 20
_FEWEST_VIEWS = 1600


def default_views(capture: Capture) -> int:
    """In proportion to the photos, as a few of them are only overfitted by more passes."""
    photos = len(capture.train)
    wanted = _PASSES * photos * max(photo_scale(capture.train_pixels, photos), 1)
    return max(min(int(round(wanted, -2)), STOCK_STEPS), _FEWEST_PASSES * photos, _FEWEST_VIEWS)
