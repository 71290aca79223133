"""Which photos are trained on, and which are held out."""

import posixpath
import re
from collections import Counter, defaultdict

import numpy as np

from splatbase.capture.listing import Split
from splatbase.capture.messages import counted, flag, some
from splatbase.capture.options import CaptureOptions
from splatbase.capture.selection import select
from splatbase.errors import Refusal

DEFAULT_INTERVAL = 8
TOO_FEW_TO_SPARE = 9
SMALLEST_SUBFOLDER = 3


def choose_split(names: list[str], own: Split | None, options: CaptureOptions, notes: list[str]) -> Split:
    """`names` is sorted, and so are both sides of the result. Photos may be on neither side."""
    listed_train = select(options.train_photos, names, "train_photos")
    held_out = select(options.held_out_photos, names, "held_out_photos")
    if both := sorted(set(listed_train) & set(held_out)):
        raise Refusal(f"{flag('train_photos')} and {flag('held_out_photos')} both name {some(both)}. Choose one side.")
    own = _usable(own, names, notes) if own else _split_by_name(names, options, notes)
    if not held_out:
        held_out = _every_nth(own.held_out, options.hold_out_every) if own else _spare(names, options, notes)
    unseen = set(held_out) - set(listed_train)
    train = listed_train or [name for name in (own.train if own else names) if name not in unseen]
    if not train:
        raise Refusal(
            f"No photo of the {len(names)} is left to train on. Hold out fewer, or name some in {flag('train_photos')}."
        )
    if options.train_views is not None:
        train = _take(train, options.train_views, evenly=not listed_train)
    return Split(sorted(train), sorted(unseen))


def _usable(own: Split, names: list[str], notes: list[str]) -> Split:
    train = set(own.train) & set(names)
    if both := sorted(train & set(own.held_out)):
        notes.append(f"The data set also tests on {counted(len(both))} that it trains on. They are not held out.")
    others = set(names) - train
    return Split(sorted(train), [name for name in dict.fromkeys(own.held_out) if name in others])


def _split_by_name(names: list[str], options: CaptureOptions, notes: list[str]) -> Split | None:
    """UC-GS and `ns-process-data --eval-data` mark held-out photos with the word eval."""
    marked = {name for name in names if re.search("(?<![a-z])eval(?![a-z])", posixpath.basename(name).lower())}
    if not 0 < len(marked) < len(names):
        return None
    if not options.held_out_photos:
        notes.append(f"The data set marks {counted(len(marked))} as held out, by 'eval' in the name.")
    return Split([name for name in names if name not in marked], sorted(marked))


def _every_nth(names: list[str], interval: int | None) -> list[str]:
    return [] if interval == 0 else names[::interval]


def _spare(names: list[str], options: CaptureOptions, notes: list[str]) -> list[str]:
    """Every nth photo of each subfolder. Tiny subfolders count as one, or a folder per photo would leave none."""
    sizes = Counter(map(posixpath.dirname, names))
    folders = defaultdict(list)
    for name in names:
        folder = posixpath.dirname(name)
        folders[folder if sizes[folder] >= SMALLEST_SUBFOLDER else None].append(name)
    interval = DEFAULT_INTERVAL if options.hold_out_every is None else options.hold_out_every
    spared = [name for members in folders.values() for name in _every_nth(members, interval)]
    if options.hold_out_every is None and len(names) <= TOO_FEW_TO_SPARE and not options.train_photos:
        wanted = options.train_views or len(names)
        if wanted > len(names) - len(spared):
            notes.append(f"Nothing is held out of only {counted(len(names))}; {flag('hold_out_every')} changes that.")
            return []
    return spared


def _take(names: list[str], count: int, evenly: bool) -> list[str]:
    if count > len(names):
        raise Refusal(
            f"{flag('train_views')} is {count}, but there are only {len(names)} training photos to pick from."
        )
    return [names[round(i)] for i in np.linspace(0, len(names) - 1, count).tolist()] if evenly else names[:count]
