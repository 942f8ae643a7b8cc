"""Remake the manual's pictures of the playground and the pages, with the bundled starter.

    python recipes/screenshot.py

It needs Playwright, and Chromium on PATH.
"""

import io
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from playwright.sync_api import Browser, Page, sync_playwright

import glassformer as gf

TEXT = "I don't know why she bought a new car."
VIEWS = {"overview": "light", "decoder.2.cross_attention.weights?head=0&row=8": "dark"}
IMAGES = Path(__file__).parent.parent / "docs" / "images"
WIDTH = 1280


def opened(browser: Browser, address: str, scheme: str = "light", height: int = 600) -> Page:
    page = browser.new_page(viewport={"width": WIDTH, "height": height}, color_scheme=scheme)
    page.goto(address)
    page.wait_for_selector("main[aria-busy=false]")
    return page


def save(name: str, pages: list[Page]) -> None:
    shots = [Image.open(io.BytesIO(page.screenshot(full_page=True))) for page in pages]
    picture, top = Image.new("RGB", (WIDTH, sum(shot.height for shot in shots))), 0
    for shot in shots:
        picture.paste(shot, (0, top))
        top += shot.height
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=500).save(IMAGES / name, optimize=True)
    print(f"Wrote {IMAGES / name}")


def main() -> None:
    command = [sys.executable, "-m", "glassformer", "serve", "--port", "0", "--no-browser"]
    with (
        TemporaryDirectory() as folder,
        subprocess.Popen(
            command,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"GLASSFORMER_DATA": folder},  # away from the user's own models
        ) as server,
        sync_playwright() as driver,
    ):
        try:
            browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
            gf.load().trace(TEXT).save(walk := Path(folder) / "walk.html")
            save("page.png", [opened(browser, f"{walk.as_uri()}#{x}", VIEWS[x]) for x in VIEWS])
            subprocess.run([*command[:3], "export", live := Path(folder) / "live.html"], check=True)
            save("live.png", [opened(browser, live.as_uri(), height=760)])
            url = next(m[0] for line in server.stderr if (m := re.search(r"http://\S+\d", line)))
            save("playground.png", [opened(browser, url)])
            page = opened(browser, f"{url}/#train")
            page.click("[data-key=reverse]")
            page.wait_for_selector("button:text('Try it')", timeout=600_000)
            save("watch.png", [page])
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
