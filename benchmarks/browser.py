"""Pages in headless Chromium, which is served the viewer from its npm packages and reaches no other host."""

import base64
import io
import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from playwright.sync_api import Page, Route, sync_playwright

from splatbase.capture.capture import Pinhole
from splatcli.export.libraries import HOST, VERSIONS, import_map

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--enable-unsafe-swiftshader",
]
_PLAIN_PAGE = """<!doctype html><body style="margin: 0"><script type="importmap">%s</script><script type="module">
import * as THREE from "three";
import { SparkRenderer, SplatMesh } from "@sparkjsdev/spark";
const renderer = new THREE.WebGLRenderer(), scene = new THREE.Scene(), camera = new THREE.PerspectiveCamera();
const fileBytes = await (await fetch("data:;base64,%s")).arrayBuffer();
const spark = new SparkRenderer({ renderer }), splat = new SplatMesh({ fileBytes, ...%s });
await splat.initialized;
scene.add(spark, splat);
scene.background = new THREE.Color().setRGB(...%s, THREE.SRGBColorSpace);
document.body.append(renderer.domElement);
const draw = () => { renderer.setSize(innerWidth, innerHeight); renderer.render(scene, camera); };
window.viewer = { scene, camera, spark, splat, draw };
</script>"""
_LOOK = """async ([pose, [left, right, top, bottom], near]) => {
  const { scene, camera, spark, draw } = viewer;
  camera.matrix.set(...pose, 0, 0, 0, 1).decompose(camera.position, camera.quaternion, camera.scale);
  camera.updateMatrixWorld();
  camera.projectionMatrix.makePerspective(near * left, near * right, near * top, near * bottom, near, 1e7 * near);
  const sorted = async () => { while (spark.sorting) await new Promise((done) => setTimeout(done, 20)); };
  const { onDirty } = spark;
  spark.onDirty = undefined;  // a frame takes seconds without a GPU
  await sorted();
  await spark.update({ scene, camera });
  await sorted();
  draw();
  spark.onDirty = onDirty;
  return document.querySelector("canvas").toDataURL();
}"""


@contextmanager
def open_page(url: str, size: tuple[int, int], **options: Any) -> Iterator[Page]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_QUIET)
        page = browser.new_page(viewport={"width": size[0], "height": size[1]}, **options)
        page.set_default_timeout(90_000)
        page.route(f"{HOST}**", _serve)
        page.goto(url, wait_until="domcontentloaded")
        yield page


def _serve(route: Route) -> None:
    wanted, folder = route.request.url.removeprefix(HOST), Path(sys.prefix) / "viewer"
    for package, version in VERSIONS.items():
        if wanted.startswith(release := f"{package}@{version}"):
            if not (files := folder / release / "node_modules" / package).is_dir():
                flags = ["--prefix", str(folder / release), "--ignore-scripts", "--legacy-peer-deps", "--no-audit"]
                subprocess.run(["npm", "install", *flags, release], check=True, capture_output=True)
            route.fulfill(path=f"{files}{wanted.removeprefix(release)}", headers={"Access-Control-Allow-Origin": "*"})


def write_plain_page(splat: Path, background: list[float], **options: Any) -> Path:
    """Beside a PLY or SPZ: a page that shows it with Spark's defaults."""
    parts = import_map(), options | {"fileName": splat.name}, background
    imports, settings, colour = map(json.dumps, parts)
    page = Path(f"{splat}.html")
    page.write_text(_PLAIN_PAGE % (imports, base64.b64encode(splat.read_bytes()).decode(), settings, colour))
    return page


def look(page: Page, pose: np.ndarray, camera: Pinhole, near: float) -> np.ndarray:
    """[H, W, 3] in [0, 1]: what the page draws for a camera of the window's size, posed in OpenGL axes."""
    page.wait_for_function("window.viewer")
    sides = np.divide(
        [-camera.cx, camera.width - camera.cx, camera.cy, camera.cy - camera.height], [camera.fx] * 2 + [camera.fy] * 2
    )
    url = page.evaluate(_LOOK, [pose.ravel().tolist(), sides.tolist(), near])
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).convert("RGB")) / 255
