"""Looking at pages in a real browser."""

import io
import os
import socket
import time
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image

from benchmarks import browser
from tests.runs import start_command

WINDOW, CANVAS = (840, 400), 520  # the panel takes the rest


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return found


def open_page(url, size=WINDOW, **options):
    return browser.open_page(url, size, **options) if browser.CHROMIUM else pytest.skip("needs Chromium on the PATH")


@contextmanager
def watching(*command):
    """Runs a command that serves the viewer, and yields its page and its process."""

    def is_listening():
        with socket.socket() as probe:
            return process.poll() is not None or probe.connect_ex(("127.0.0.1", port)) == 0

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    process = start_command(*command, "--viewer.websocket-port", port, env=os.environ | {"OMP_NUM_THREADS": "1"})
    try:
        wait_until(is_listening)
        with open_page(f"http://127.0.0.1:{port}") as page:
            yield page, process
    finally:
        process.kill()
        print(output := process.communicate()[0])
    assert "Traceback" not in output


def canvas(page):
    return np.asarray(Image.open(io.BytesIO(page.screenshot())))[:, :CANVAS, :3] / 255


def likeness(first, second):
    """The correlation of two pictures' coarse colours."""
    small = (Image.fromarray((255 * one).astype(np.uint8)).resize((24, 18), Image.BOX) for one in (first, second))
    return np.corrcoef(*(np.ravel(one - np.mean(one, axis=(0, 1))) for one in small))[0, 1]


def drag(page, pixels):
    page.mouse.move(100, 330)
    page.mouse.down()
    page.mouse.move(100 + pixels, 330, steps=2)
    page.mouse.up()


def show(page, current, wanted):
    page.locator(f"input[value='{current}']:not([type=hidden])").first.click()
    page.get_by_role("option", name=wanted).first.click()
