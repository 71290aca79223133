"""Telling the user how posing went, and what to photograph next."""

from collections import Counter
from pathlib import Path

from splatbase.capture.decode import stored_size
from splatbase.capture.messages import counted, some
from splatbase.capture.posing.outcome import Fault, Outcome

SHOWN = 3
THIN_LINK = 300
_CLOSER = "Take sharp photos of a still, textured scene, a step apart, so that three photos see each part of it."
ADVICE = {
    Fault.UNMATCHED: _CLOSER,
    Fault.UNCONFIRMED: _CLOSER,
    Fault.AMBIGUOUS: "Add photos that also show something that does not repeat.",
    Fault.UNCERTAIN: "Add photos from higher or lower, that show both near and far things.",
    Fault.IMPLAUSIBLE: "Use uncropped photos from one ordinary lens, at one zoom.",
    Fault.ONE_SPOT: "Take a step sideways between photos, rather than turning where you stand.",
}


def refusal(root: Path, names: list[str], outcome: Outcome) -> str:
    if set(outcome.faults.values()) == {Fault.ONE_SPOT}:
        return f"All {len(names)} photos in {root} were {Fault.ONE_SPOT.value}. {ADVICE[Fault.ONE_SPOT]}"
    groups = _by_fault(outcome)
    causes = (f"{some([names[photo] for photo in photos])}: {fault.value}." for fault, photos in groups.items())
    advice = dict.fromkeys(ADVICE[fault] for fault in groups)
    return " ".join([f"0 of the {len(names)} photos in {root} could be placed.", *causes, *advice])


def notes(root: Path, names: list[str], outcome: Outcome) -> list[str]:
    left_out = [
        f"Left out {counted(len(photos))} ({fault.value}): {some([names[photo] for photo in photos])}. "
        + _next_photos(names, outcome, fault, photos)
        for fault, photos in _by_fault(outcome).items()
    ]
    return [*left_out, _summary(root, names, outcome), *_weakest_link(names, outcome)]


def _by_fault(outcome: Outcome) -> dict[Fault, list[int]]:
    groups = {fault: sorted(photo for photo, own in outcome.faults.items() if own is fault) for fault in Fault}
    return {fault: photos for fault, photos in groups.items() if photos}


def _next_photos(names: list[str], outcome: Outcome, fault: Fault, photos: list[int]) -> str:
    gaps = [f"{names[photo]} and {names[outcome.likest[photo]]}" for photo in photos if photo in outcome.likest]
    if not gaps or fault in (Fault.IMPLAUSIBLE, Fault.ONE_SPOT):
        return ADVICE[fault]
    return f"Add photos between {'; between '.join(gaps[:SHOWN])}."


def _summary(root: Path, names: list[str], outcome: Outcome) -> str:
    """In the pixels of the user's files."""
    lenses = Counter(outcome.lenses.values()).most_common(SHOWN)
    owners = {lens: photo for photo, lens in outcome.lenses.items()}
    scales = [max(stored_size(root / names[owners[lens]])) / max(lens.pinhole.size) for lens, _ in lenses]
    focals = [
        f"{scale * lens.pinhole.fx:,.0f} px" + (f" ({counted(count)})" if len(lenses) > 1 else "")
        for (lens, count), scale in zip(lenses, scales, strict=True)
    ]
    return (
        f"Placed {len(outcome.poses)} of {counted(len(names))}: focal length {', '.join(focals)}, "
        f"reprojection error {scales[0] * outcome.error:.2f} px."
        + (" No third photo confirms the poses; add one." if len(outcome.poses) == 2 else "")
    )


def _weakest_link(names: list[str], outcome: Outcome) -> list[str]:
    if (link := outcome.weakest) is None:
        return []
    advice = " A photo between them would help." if link.points < THIN_LINK else ""
    pair = f"{names[link.first]} to {names[link.second]}"
    return [f"The weakest link is {pair}, with {counted(link.points, 'shared point')}.{advice}"]
