"""Remake the README's picture of the page, with the bundled starter.

    python recipes/screenshot.py

It needs Playwright, and Chromium on PATH.
"""

import io
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from playwright.sync_api import sync_playwright

import glassformer as gf

TEXT = "I don't know why she bought a new car."
VIEWS = {"overview": "light", "decoder.2.cross_attention.weights?head=0&row=8": "dark"}
PICTURE = Path(__file__).parent.parent / "docs" / "images" / "page.png"
WIDTH = 1440
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


def photograph(walk: Path) -> list[Image.Image]:
    shots = []
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        for address, scheme in VIEWS.items():
            page = browser.new_page(viewport={"width": WIDTH, "height": 900}, color_scheme=scheme)
            page.goto(f"{walk.as_uri()}#{address}")
            page.wait_for_selector("main[aria-busy=false]")
            shots.append(Image.open(io.BytesIO(page.locator("body").screenshot())))
    return shots


def main() -> None:
    with TemporaryDirectory() as folder:
        walk = Path(folder) / "walk.html"
        gf.load().trace(TEXT).save(walk)
        shots = photograph(walk)
    picture, top = Image.new("RGB", (WIDTH, sum(shot.height for shot in shots))), 0
    for shot in shots:
        picture.paste(shot, (0, top))
        top += shot.height
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=500).save(PICTURE, optimize=True)
    print(f"Wrote {PICTURE}: {PICTURE.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
