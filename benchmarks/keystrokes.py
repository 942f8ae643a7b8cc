"""The time from a key to its view on the screen: in the playground, or in a live page.

python benchmarks/keystrokes.py             # the playground, in Chromium
python benchmarks/keystrokes.py live.html   # that page from the disk, in Chromium and Firefox
"""

import re
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlencode

from playwright.sync_api import Browser, Page, Playwright, sync_playwright

MODELS = "starter", "google-bert/bert-base-uncased"
VIEWS = "start", "attention", "encoder.1.self_attention.weights"
BEGUN, TYPED = "The animal did not cross ", "the street because it was too tired."
_WATCH = """() => {
    const main = document.querySelector("main");
    window.taken = new Promise((done) => addEventListener("keydown", ({ timeStamp }) => {
        const watcher = new MutationObserver(() => {
            if (main.ariaBusy === "true") return;
            watcher.disconnect();
            requestAnimationFrame(() => setTimeout(() => done(performance.now() - timeStamp)));
        });
        watcher.observe(main, { attributeFilter: ["aria-busy"] });
    }, { once: true }));
}"""


def milliseconds(page: Page, address: str) -> list[float]:
    page.goto(address)
    page.wait_for_selector("main[aria-busy=false]")
    page.focus("#text")
    page.keyboard.press("End")
    times = []
    for key in TYPED:
        page.evaluate(_WATCH)
        page.keyboard.type(key)
        times.append(page.evaluate("taken"))
    return times


def report(browser: Browser, url: str, name: str, **settings: str) -> None:
    for view in VIEWS:  # too few passes are kept for one view to help the next
        query = urlencode({**settings, "text": BEGUN})
        times = milliseconds(page := browser.new_page(), f"{url}#{view}?{query}")
        page.close()
        print(f"{name}, {view}: median {statistics.median(times):.0f} ms, worst {max(times):.0f}")


def launch(driver: Playwright, name: str) -> Browser:
    if name == "Chromium":
        return driver.chromium.launch(executable_path=shutil.which("chromium"))
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    return driver.firefox.launch(executable_path=program, channel="moz-firefox")


def playground(driver: Playwright) -> None:
    command = [sys.executable, "-m", "glassformer", "serve", "--port", "0", "--no-browser"]
    command += [x for model in MODELS for x in ("-m", model)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(m[0] for line in server.stderr if (m := re.search(r"http://\S+\d", line)))
            browser = launch(driver, "Chromium")
            for model in MODELS:
                report(browser, f"{url}/", model, model=model)
        finally:
            server.terminate()


def live_page(driver: Playwright, path: Path) -> None:
    print(f"{path}: {path.stat().st_size / 1e6:.1f} MB")
    for name in "Chromium", "Firefox":
        seconds = []
        for _ in range(5):  # a new browser each time, which has compiled nothing
            with launch(driver, name) as browser:
                page, start = browser.new_page(), time.perf_counter()
                page.goto(path.as_uri(), wait_until="commit")
                page.wait_for_selector("main[aria-busy=false]", timeout=120_000)
                seconds.append(time.perf_counter() - start)
        print(f"{name}: ready in {statistics.median(seconds):.2f} s, worst {max(seconds):.2f}")
        with launch(driver, name) as browser:
            report(browser, path.as_uri(), name)


if __name__ == "__main__":
    with sync_playwright() as driver:
        if sys.argv[1:]:
            live_page(driver, Path(sys.argv[1]).resolve())
        else:
            playground(driver)
