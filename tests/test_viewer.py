"""The viewer in a real browser."""

import io
import shutil
import socket
import time

import numpy as np
import psutil
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from tests.runs import prepare, same_model, start_command

VIEWS = {"dropoutgs": ["sub-model", "difference", "edge scores"], "crossgrad": ["opposed gradients"]}
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.3)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_a_frame_arrives_and_a_control_changes_it(finished, method, tmp_path):
    browser_path = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    ) or pytest.skip("needs Chromium on the PATH")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address = ["--viewer.websocket-port", port]
    viewer = start_command("ns-viewer", "--load-config", finished.base_dir / "config.yml", *address)
    try:
        wait_until(lambda: is_listening(port))
        sockets = psutil.Process(viewer.pid).net_connections()
        assert {one.laddr.ip for one in sockets if one.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(
                executable_path=browser_path, args=[*QUIET, "--enable-unsafe-swiftshader"]
            )
            page = browser.new_page(viewport={"width": 760, "height": 900})
            page.goto(f"http://127.0.0.1:{port}", wait_until="domcontentloaded")

            def scene(name):
                return (
                    np.asarray(Image.open(io.BytesIO(page.screenshot(path=tmp_path / f"{name}.png"))))[100:, :400, :3]
                    / 255
                )

            page.get_by_text("Resolution: 4").or_(page.get_by_text("x512px")).first.wait_for(timeout=90_000)
            wait_until(lambda: scene("picture").std() > 0.05)
            picture = scene("picture")
            page.locator("input[value='picture']:not([type=hidden])").click()
            page.get_by_role("option", name=VIEWS[method][-1]).click()
            wait_until(lambda: np.abs(scene("changed") - picture).mean() > 0.03)
    finally:
        viewer.kill()
        output = viewer.communicate()[0]
    assert "Traceback" not in output, output


def test_watching_does_not_change_training(finished, method, town, tmp_path):
    trainer = prepare(method, town, tmp_path, 60)
    model, camera = trainer.pipeline.model, trainer.pipeline.datamanager.held_out_photos[0][0]
    show = model.show if method == "dropoutgs" else model.crossgrad.show
    while trainer.steps_done < 60:
        for _ in range(15):
            trainer.take_step()
        frames = []
        for show.value in ["picture", *VIEWS[method]]:
            frames.append(model.eval().get_outputs_for_camera(camera)["rgb"].numpy().tobytes())
        model.train()
        assert len(set(frames)) == len(frames)
    assert same_model(model, finished.pipeline.model)
