"""`ns-splat`: try the methods, look at a data folder before training, compare runs, and share them."""

import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tyro
from tyro.conf import OmitArgPrefixes, Positional

from splatbase.capture.options import CaptureOptions
from splatbase.capture.progress import print_any_name
from splatbase.errors import Refusal
from splatcli.export.options import ExportOptions

# Each command imports its module when it runs, so that none waits for another's libraries.


@dataclass
class Demo:
    """Generate a small town, train both methods on it, and picture the results."""

    output_dir: Path = Path("outputs/demo")
    """Where the town, the runs and the picture go."""
    steps: int = 800
    """The length of each run."""

    def run(self) -> None:
        from splatcli.demo import run_demo

        run_demo(self.output_dir, self.steps)


@dataclass
class Inspect:
    """Tell how a data folder would be read, split and grouped, and which method suits it."""

    data: Positional[Path]
    """The folder, as ns-train's --data takes it."""
    picture: Path = Path("inspect.png")
    """Where the picture of the cameras goes."""
    options: OmitArgPrefixes[CaptureOptions] = field(default_factory=CaptureOptions)

    def run(self) -> None:
        from splatcli.inspection import inspect_capture

        inspect_capture(self.data, self.options, self.picture)


@dataclass
class Report:
    """Compare runs on one self-contained HTML page."""

    runs: Positional[list[Path]]
    """Each run's folder or config.yml."""
    output: Path = Path("report.html")
    """Where the page goes."""
    photos: int = 6
    """How many photos of each capture to show."""

    def run(self) -> None:
        from splatcli.report.page import write_report

        write_report(self.runs, self.output, self.photos)


@dataclass
class Export(ExportOptions):
    """Write a run's splat for other programs, as a web page, or as a video."""

    def run(self) -> None:
        self.check()
        from splatcli.export.command import export

        export(self)


def main(args: list[str] | None = None) -> None:
    warnings.simplefilter("ignore", FutureWarning)  # Nerfstudio's, on import
    print_any_name()
    commands: dict[str, Any] = {"demo": Demo, "inspect": Inspect, "report": Report, "export": Export}
    command = tyro.extras.subcommand_cli_from_dict(commands, description=__doc__, args=args)
    try:
        command.run()
    except (Refusal, OSError) as error:
        raise SystemExit(f"Error: {error}") from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None


if __name__ == "__main__":
    main()
