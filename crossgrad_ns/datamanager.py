"""Two photos a step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from crossgrad_ns.grouping import Rule, group_photos
from crossgrad_ns.pairing import Pairing, Pairs
from splatbase.capture.capture import Capture
from splatbase.capture.seeding.seeds import Seeds
from splatbase.errors import Refusal
from splatbase.host.datamanager import SplatDatamanager, SplatDatamanagerConfig
from splatbase.host.flags import Idle, switched_off
from splatbase.host.messages import say
from splatbase.ranges import Range, check_ranges


@dataclass
class CrossGradDatamanagerConfig(SplatDatamanagerConfig):
    _target: type = field(default_factory=lambda: CrossGradDatamanager)
    grouping: Rule = "auto"
    """How near photos are told from far ones: by distance from the scene's centre (radial), by height (altitude), by
    how much of the scene a pixel covers (footprint), or by far-pattern (names)."""
    far_pattern: str = "*aerial*"
    """With grouping names, a glob pattern that the far photos' paths match."""
    pairing: Pairing = "balanced"
    """A step's photos: one near and one far (balanced), any two (random), two whose losses differ (active), or just
    one (single)."""
    minority_share: float | None = None
    """With balanced pairing, the share of the views that the smaller group gets, up to 0.5. By default midway between
    that and its share of the photos."""

    added_later: ClassVar = {"minority_share": 0.5}
    settled_at_start = (*SplatDatamanagerConfig.settled_at_start, "grouping", "far_pattern")

    def check(self) -> None:
        super().check()
        check_ranges(self, "pipeline.datamanager.", {"minority_share": Range(0.01, 0.5, high_included=True)})
        if self.train_cameras_sampling_strategy != "random" and self.pairing != "single":
            raise Refusal("--pipeline.datamanager.train-cameras-sampling-strategy fps needs pairing single.")

    def idle_flags(self) -> dict[str, Idle]:
        return (
            super().idle_flags()
            | switched_off(self, "grouping", self.grouping != "names", "far_pattern")
            | switched_off(self, "pairing", self.pairing != "balanced", "minority_share")
        )

    def group(self, capture: Capture, seeds: Seeds) -> None:
        grouping = group_photos(capture, seeds, self.grouping, self.far_pattern)
        capture.groups = grouping.by_name(capture)
        say(grouping.description)


class CrossGradDatamanager(SplatDatamanager):
    config: CrossGradDatamanagerConfig

    def __init__(self, config: CrossGradDatamanagerConfig, **options: Any) -> None:
        super().__init__(config, **options)
        self.train_dataset.metadata["far"] = far = [
            self.capture.groups[photo.name] == "far" for photo in self.capture.train
        ]
        self._pairs = Pairs(config.pairing, far, self.seeded_generator, config.minority_share)
        self.last_losses: Callable[[], Sequence[float]] = tuple

    def views_at(self, draw: int) -> list[int]:
        if self.config.pairing == "single":
            return super().views_at(draw)
        return self._pairs.at(draw, self.last_losses() if self.config.pairing == "active" else ())
