"""What to generate. Lengths are in metres; z is up, and two streets cross at the origin."""

from dataclasses import dataclass, replace

BLOCK = 36.0  # between the centre lines of neighbouring streets
KERB = 4.0  # from a street's centre line
FRONTAGE = 6.0  # likewise: where the pavement ends


@dataclass(frozen=True)
class TownSpec:
    """A town and the photos taken of it."""

    width: int = 400
    height: int = 300
    street_photos: int = 60
    aerial_photos: int = 60
    blocks: tuple[int, int] = (2, 2)
    """The town reaches this many blocks from the origin, each way, along x and y."""
    route: tuple[tuple[float, float], ...] = ((-32, 0), (0, 0), (0, 28))
    """The corners of the photographer's walk, on the streets' centre lines."""
    glance: float = 55.0
    """How far the photographer turns to either side while walking, in degrees."""
    survey: tuple[float, float] = (14.0, 14.0)
    """How far the drone's aim strays from the middle of the route, along x and y."""
    aerial_distance: float = 92.0
    """From the drone to the spot that it aims at."""
    forward_facing: bool = False
    """Take the street photos on a short arc facing one corner, instead of along the route."""
    aerial_pitch: float = 57.0
    """How far the drone looks down, in degrees."""
    off_path: float = 0.0
    """If set, every third photo is taken again from 30° higher and from twice as far, about a spot this far ahead."""
    descent_photos: int = 0
    """Photos on the way from the drone's height down to the street."""
    is_rough: bool = False
    """Whether exposure and white balance vary, poses are a little off, and held-out photos add no points."""
    points: int = 6000
    seed: int = 0


_FEW_STREET = TownSpec(route=((-30, 0), (-18, 0)), glance=40)
_ROUND_A_BLOCK = TownSpec(route=((-36, 30), (-36, 0), (0, 0), (0, 36), (-28, 36)), survey=(6, 6))

TOWNS = {
    "tiny": TownSpec(64, 48, 9, 9, route=((-29, 0), (-25, 0)), glance=25, survey=(3, 3), points=400),
    "demo": replace(_FEW_STREET, width=240, height=180, street_photos=24, aerial_photos=24, survey=(4, 4), points=4000),
    "demo-corner": TownSpec(240, 180, 17, 0, forward_facing=True),
    "small": TownSpec(240, 180, 68, 12, survey=(5, 5), points=4000),
    "balanced": TownSpec(),
    "mostly-street": replace(_ROUND_A_BLOCK, street_photos=102, aerial_photos=18),
    "mostly-aerial": replace(_FEW_STREET, street_photos=18, aerial_photos=102, survey=(24, 24)),
    "long-street": TownSpec(blocks=(4, 1), route=((-140, 0), (128, 0)), glance=32, survey=(120, 4), points=9000),
    "hard": TownSpec(240, 180, 56, 16, survey=(5, 5), descent_photos=16, is_rough=True, points=4000),
    "sparse": TownSpec(street_photos=17, aerial_photos=0, forward_facing=True, points=3000),
    "arc": TownSpec(320, 240, 3, 0, forward_facing=True, off_path=21),
    "orbit": TownSpec(
        320, 240, 0, 12, route=((9, 9),), survey=(0, 0), aerial_distance=30, aerial_pitch=35, off_path=30
    ),
    "stroll": replace(_FEW_STREET, width=320, height=240, street_photos=12, aerial_photos=0, glance=25, off_path=12),
}
