"""A user of the playground, in a real browser."""

import base64
from urllib.parse import urlencode

import pytest

from tests.render.page.reader import Reader

# For a test of what browsers do differently: keys, history, files and layout
in_each_browser = pytest.mark.parametrize("user", ["chromium", "firefox"], indirect=True)


class Visitor(Reader):
    def __init__(self, page, url):
        self.page, self.url = page, url

    def open(self, view="", **settings):
        self.page.goto("about:blank")
        self.page.goto(f"{self.url}/#{view}?{urlencode(settings)}")
        self.settle()
        return self

    def go(self, view):
        """Without loading the page again."""
        script = """(view) => new Promise((done) => {
            addEventListener("hashchange", () => done(), { once: true });
            location.hash = `${view}?${location.hash.split("?")[1] ?? ""}`;
        })"""
        self.page.evaluate(script, view)
        self.settle()

    def type(self, selector, text):
        self.page.fill(selector, "")
        self.page.locator(selector).press_sequentially(text)
        self.settle()

    def tab_to(self, text):
        """By the Tab key alone."""
        for _ in range(80):
            self.page.keyboard.press("Tab")
            if self.page.evaluate("document.activeElement.textContent") == text:
                return
        pytest.fail(f"Tab never reaches {text}.")

    def download(self, label, path):
        """What the page hands the browser to save."""
        catch = """() => { window.saved = new Promise((done) => {
            HTMLAnchorElement.prototype.click = () => {};
            URL.createObjectURL = (blob) => { done(blob); return "#" };
        }) }"""
        self.page.evaluate(catch)
        self.click(f"button:text('{label}')")
        read = """async () => {
            const reader = new FileReader();
            reader.readAsDataURL(await saved);
            return new Promise((done) => { reader.onload = () => done(reader.result) });
        }"""
        path.write_bytes(base64.b64decode(self.page.evaluate(read).partition(",")[2]))
        return path

    def drop(self, name, content, kind="", on=".drop", event="drop"):
        """`kind` is the file's type, and `event` may be paste."""
        script = """(zone, [name, bytes, type, event]) => {
            const data = new DataTransfer();
            data.items.add(new File([new Uint8Array(bytes)], name, { type }));
            const made = new Event(event, { bubbles: true, cancelable: true });
            zone.dispatchEvent(Object.assign(made, { dataTransfer: data, clipboardData: data }));
        }"""
        content = content.encode() if isinstance(content, str) else content
        self.page.locator(on).evaluate(script, [name, list(content), kind, event])

    def give(self, *arguments, on="main", **options):
        """As `drop`, and waits until the page has taken the file or refused it."""
        self.drop(*arguments, on=on, **options)
        self.page.wait_for_selector("#working:empty", state="attached")
        self.settle()
