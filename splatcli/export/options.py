"""The command's flags."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tyro.conf import Positional

from splatbase.errors import Refusal

SPLAT_ENDINGS = (".ply", ".spz")
ENDINGS = (*SPLAT_ENDINGS, ".html", ".mp4")


@dataclass
class ExportOptions:
    run_folder: Positional[Path]
    """The run's folder or config.yml."""
    output: Path
    """The file to write. Its ending chooses: .ply, .spz, .html (a page) or .mp4 (a tour)."""
    coordinates: Literal["upright", "input"] = "upright"
    """Upright and centred on the subject, or the data's own, which may tell where on Earth it was taken."""
    crs: str | None = None
    """With coordinates input, the data's coordinate system, such as EPSG:32633, to write beside the file."""
    crop: Literal["none", "subject"] = "none"
    """Whether to keep only what the middles of the photos show."""
    max_gaussians: int | None = None
    """Keep this many: those that matter most to the photos' pictures."""

    @property
    def ending(self) -> str:
        return self.output.suffix.lower()

    def check(self) -> None:
        if self.ending not in ENDINGS:
            raise Refusal(f"--output is {self.output}, but must end in one of {', '.join(ENDINGS)}.")
        if self.output.is_dir():
            raise Refusal(f"--output is {self.output}, which is a folder. Name a file.")
        if self.coordinates == "input" and self.ending not in SPLAT_ENDINGS:
            raise Refusal("--coordinates input is for .ply and .spz files. Leave it out.")
        if self.crs is not None and self.coordinates != "input":
            raise Refusal("--crs names the data's own coordinates, so it needs --coordinates input.")
        if self.max_gaussians is not None and self.max_gaussians < 1:
            raise Refusal(f"--max-gaussians is {self.max_gaussians}, but must be at least 1.")
