"""`ns-splat demo`."""

import json
import os
import shlex
import subprocess
import sys
from datetime import datetime
from pathlib import Path

from PIL import Image, ImageDraw

from splatbase.errors import Refusal
from splatcli.town import TOWNS, write_town

_CAPTION = 22


def run_demo(folder: Path, steps: int) -> None:
    print(f"Ray casting a town into {folder}", flush=True)
    write_town(folder / "town", TOWNS["demo"])
    write_town(folder / "corner", TOWNS["demo-corner"])
    timestamp = datetime.now().strftime("%Y-%m-%d_%H%M%S")
    few = ["--pipeline.datamanager.train-photos", "0", "5", "11", "16"]
    few += ["--pipeline.datamanager.held-out-photos", "3", "13"]
    rows = []
    for method, data, task, flags in (
        ("crossgrad", folder / "town", "street and air", []),
        ("dropoutgs", folder / "corner", "4 photos", few),
    ):
        run = folder / "runs" / method / timestamp
        _run("train", method, "--data", data, "--output-dir", folder, "--experiment-name", "runs",
             "--timestamp", timestamp, "--max-num-iterations", steps,
             "--pipeline.model.lpips-net", "none", *flags)  # fmt: skip
        _run("eval", "--load-config", run / "config.yml", "--output-path", run / "scores.json",
             "--render-output-path", run / "held-out")  # fmt: skip
        psnr = json.loads((run / "scores.json").read_bytes())["results"]["psnr"]
        pictures = sorted((run / "held-out").glob("*.png"))
        rows.append((f"{method}, from {task}: {psnr:.1f} dB held out", [pictures[0], pictures[-1]]))

    _draw(rows).save(folder / "demo.png")
    print("", *(caption for caption, _ in rows), f"Renders beside held-out photos: {folder / 'demo.png'}", sep="\n")


def _run(command: str, *args: object) -> None:
    """By module, as the venv need not be active."""
    words = list(map(str, args))
    print(f"\n$ ns-{command} {shlex.join(words)}", flush=True)
    environment = {"PYTHONWARNINGS": "ignore::FutureWarning", **os.environ}
    if subprocess.run([sys.executable, "-m", f"nerfstudio.scripts.{command}", *words], env=environment).returncode:
        raise Refusal(f"ns-{command} failed; its own message is above.")


def _draw(rows: list[tuple[str, list[Path]]]) -> Image.Image:
    """Each of ns-eval's pictures is a photo with the render to its right."""
    width, height = Image.open(rows[0][1][0]).size
    sheet = Image.new("RGB", (2 * width + 8, len(rows) * (height + _CAPTION)), "white")
    for row, (caption, pictures) in enumerate(rows):
        top = row * (height + _CAPTION)
        ImageDraw.Draw(sheet).text((4, top + 3), f"{caption}. Photo left, render right.", "black", font_size=14)
        for column, path in enumerate(pictures):
            sheet.paste(Image.open(path), (column * (width + 8), top + _CAPTION))
    return sheet
