"""What a user sees in the viewer."""

import shlex
from dataclasses import replace

import numpy as np
import psutil
import pytest
from PIL import Image

from splatcli.town import TOWNS, write_town
from tests.runs import flags, read_ply, train
from tests.viewer.browser import CANVAS, canvas, drag, likeness, show, wait_until, watching

CROP_BACKGROUND = np.array([38, 42, 55]) / 255


def photos_of(folder):
    return [np.asarray(Image.open(path)) / 255 for path in sorted(folder.glob("images/*/*.png"))]


def resembles_a_photo(page, photos):
    frame = canvas(page)
    return max(likeness(frame, photo) for photo in photos) > 0.8


def test_a_finished_run(tmp_path):
    write_town(data := tmp_path / "my town", replace(TOWNS["arc"], width=104, height=80, off_path=0))
    trainer, photos = train("dropoutgs", data, tmp_path, 40), photos_of(data)
    with watching("ns-viewer", "--load-config", trainer.base_dir / "config.yml") as (page, process):
        wait_until(lambda: resembles_a_photo(page, photos))
        sockets = psutil.Process(process.pid).net_connections()
        assert {one.laddr.ip for one in sockets if one.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
        assert page.get_by_text("Finished after 40 steps").is_visible()
        assert page.get_by_text(f"PSNR {trainer.history.rows[-1]['train_psnr']:.2f} dB").is_visible()
        assert not page.get_by_text("Pause Training").is_visible()

        # Show works whatever the output is, and a slider keeps to its range.
        show(page, "picture", "depth")
        wait_until(lambda: np.ptp(canvas(page), axis=2).mean() > 0.5)
        show(page, "depth", "difference")
        wait_until(lambda: canvas(page).mean() < 0.25)
        page.locator("input[value='15']:visible").fill("500")
        page.keyboard.press("Tab")
        wait_until(lambda: canvas(page).mean() > 0.3 and page.locator("input[value='95']:visible").count())
        show(page, "difference", "picture")

        # The cameras show from afar, and clicking one gives its photo's view.
        page.get_by_role("button", name="Overview").click()
        wait_until(lambda: not resembles_a_photo(page, photos))

        def click_a_camera():
            red, green, blue = canvas(page).transpose(2, 0, 1)
            rows, columns = np.nonzero((red > green + 0.4) & (blue > green + 0.15))  # their pink outlines
            if len(rows) > 30 and np.ptp(rows) > 20:
                last = columns > columns.max() - 30
                page.mouse.move(columns[last].mean(), rows[last].mean())
                page.mouse.click(columns[last].mean(), rows[last].mean())
            return resembles_a_photo(page, photos)

        wait_until(click_a_camera)

        # Cropping leaves the subject, which a drag keeps in the middle.
        page.get_by_role("button", name="Hide Train Cams").click()
        page.locator("input[type=checkbox]:visible").last.click()

        def subject():
            return np.abs(canvas(page) - CROP_BACKGROUND).max(axis=2) > 0.1

        wait_until(lambda: 0.15 < subject().mean() < 0.9)
        before = canvas(page)
        drag(page, 160)
        wait_until(lambda: likeness(before, canvas(page)) < 0.6)
        page.wait_for_timeout(1000)
        assert subject().mean() > 0.1 and np.nonzero(subject())[1].mean() / CANVAS == pytest.approx(0.5, abs=0.2)

        page.locator("input[type=checkbox]:visible").nth(1).click()  # the split screen, with depth on the right
        wait_until(lambda: (canvas(page)[:, -20:] @ [1, -1, -1]).mean() > 0.3)

        page.get_by_role("tab", name="Export").click()
        page.get_by_role("button", name="Generate Command").first.click()
        words = shlex.split(page.get_by_text("ns-export gaussian-splat").inner_text())
    assert words[3] == str(trainer.base_dir / "config.yml")
    export(words[1:], tmp_path)
    assert 0.1 < len(read_ply(tmp_path / "splat.ply")[1]) / len(read_ply(trainer.base_dir / "splat.ply")[1]) < 0.9


def export(words, folder):
    import tyro
    from nerfstudio.scripts.exporter import Commands

    tyro.cli(Commands, args=[*words, "--output-dir", str(folder)]).main()


def test_a_live_run_from_the_air(tmp_path):
    spec = replace(TOWNS["orbit"], width=104, height=80, aerial_pitch=80, aerial_distance=50, off_path=0)
    write_town(data := tmp_path / "town", spec)
    words = flags(data, tmp_path, 60, vis="viewer", start_paused=True, data__seeding="stereo")
    with watching("ns-train", "crossgrad", *words) as (page, process):
        page.get_by_text("Paused: step 0 of 60").wait_for()
        wait_until(lambda: resembles_a_photo(page, photos_of(data)))
        assert page.get_by_text("near cameras").is_visible() and not page.get_by_text("conflict").count()
        page.reload()
        page.get_by_role("button", name="Resume Training").click()
        wait_until(lambda: process.poll() == 0)
        page.get_by_text("Connecting").wait_for()
        for words in ("Finished after 60 steps", "held-out PSNR", f"ns-viewer --load-config {tmp_path}"):
            assert page.get_by_text(words).is_visible()
