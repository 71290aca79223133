"""Placing a few cameras one by one. Each must be confirmed before the next builds on it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from splatbase.capture.posing.agreement import disagreements
from splatbase.capture.posing.cameras import Cameras, triangulate
from splatbase.capture.posing.outcome import Fault
from splatbase.capture.posing.proposals import ZOOMS, Pair, locate, relate
from splatbase.capture.posing.scene import LOOSE, Scene

STARTING_PAIRS = 3
ROUNDS = 3  # of starting afresh
STARTS_TESTED = 3
WORTH_REMATCHING = 0.3  # of what confirms a pose
DISTINCT = 2.0  # degrees
CLEAR_LEAD = 1.25
ATTEMPTS = 3


def place(blank: Scene, pairs: list[Pair]) -> tuple[Scene, dict[int, Fault]]:
    """The largest set of photos that hold together, and why those that were tried could not join it."""
    best, faults, untried = blank, {}, set(blank.cameras.unplaced)
    pairs = sorted((pair for pair in pairs if pair.promise), key=lambda pair: -pair.promise)
    for _ in range(ROUNDS):
        if scene := _start(blank, pairs[:STARTING_PAIRS]):
            scene, found = _complete(scene)
            untried -= set(scene.cameras.photos)
            if len(scene.cameras.photos) > len(best.cameras.photos):
                best, faults = scene, found
        if len(untried) <= len(best.cameras.photos):
            break
        pairs = [pair for pair in pairs[STARTING_PAIRS:] if untried.issuperset(pair.photos)]
    return best, faults


def _start(blank: Scene, pairs: list[Pair]) -> Scene | None:
    """Three cameras, as two often fit several poses and focal lengths equally well."""
    starts = sorted((scene for pair in pairs for scene in _first_cameras(blank, pair)), key=lambda scene: -scene.merit)
    if len(blank.cameras.placed) == 2:
        return starts[0] if starts else None
    scenes = [scene.rematched(scene.cameras.photos) for scene in _distinct(starts)[:STARTS_TESTED]]
    confirmed = [scene for scene in scenes if all(map(scene.confirms, scene.cameras.photos))]
    return max(confirmed, key=lambda scene: scene.merit, default=None)


def _first_cameras(blank: Scene, pair: Pair) -> Iterator[Scene]:
    """For each guess at the focal length: the pair, with the third photos that fit it best."""
    known, tracks = blank.cameras, blank.overlaps.sample
    for zoom in ZOOMS:
        guess = known.zoomed(zoom)
        two = relate(replace(guess, expected=guess.lenses, leeway=known.leeway / 100), tracks, *pair.photos, LOOSE / 2)
        if two is None:
            continue
        two = replace(blank.posed(two).refined().cameras, expected=known.expected, leeway=known.leeway)
        if not two.unplaced:
            yield blank.posed(two).refined()
        fit = triangulate(two, tracks, LOOSE)
        thirds = [found for photo in two.unplaced for found in locate(fit, tracks, photo, LOOSE, rivals=2)]
        for _, three in sorted(thirds, key=lambda found: -found[0])[:2]:
            yield blank.posed(three).refined()


def _complete(scene: Scene) -> tuple[Scene, dict[int, Fault]]:
    faults: dict[int, Fault] = {}
    failures: Counter[int] = Counter()
    while True:
        waiting = [photo for photo in scene.cameras.unplaced if failures[photo] < ATTEMPTS]
        proposed = {
            photo: found for photo in waiting if (found := locate(scene.fit, scene.overlaps.tracks, photo, LOOSE))
        }
        for photo in sorted(proposed, key=lambda photo: -proposed[photo][0][0]):
            outcome = _add(scene, photo, [cameras for _, cameras in proposed[photo]])
            if isinstance(outcome, Scene):
                scene = outcome
                break
            faults[photo] = outcome
            failures[photo] += 1
        else:
            return scene, faults


def _add(scene: Scene, photo: int, poses: list[Cameras]) -> Scene | Fault:
    """With the photo at the one pose that is confirmed, or that explains clearly the most."""
    trials = _distinct([scene.posed(cameras).refined() for cameras in poses])
    trials = [trial.rematched([photo]) for trial in trials if trial.confirms(photo, WORTH_REMATCHING)]
    trials = _distinct(sorted((trial for trial in trials if trial.confirms(photo)), key=lambda trial: -trial.merit))
    if not trials:
        return Fault.UNCONFIRMED
    gains = [trial.merit - scene.merit for trial in trials]
    return trials[0] if len(trials) == 1 or gains[0] > CLEAR_LEAD * gains[1] else Fault.AMBIGUOUS


def _distinct(scenes: list[Scene]) -> list[Scene]:
    kept: list[Scene] = []
    for scene in scenes:
        if not any(_same(scene.cameras, other.cameras) for other in kept):
            kept.append(scene)
    return kept


def _same(first: Cameras, second: Cameras) -> bool:
    return first.photos == second.photos and disagreements(first.poses(), second.poses()).max() < DISTINCT
