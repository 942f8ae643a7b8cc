import pytest

from glassformer.api.live import export_page
from glassformer.errors import OutputError
from tests.render.live.visitor import LiveVisitor


@pytest.fixture(scope="session")
def export(tmp_path_factory):
    """Calls one of the exports of api/live.py with a new file's path, and returns the page."""

    def run(function, name, *options):
        try:
            return function(
                name and str(name), tmp_path_factory.mktemp("live") / "live.html", *options
            )
        except OutputError as error:
            if "npm" not in str(error):
                raise
            pytest.skip(str(error))

    return run


@pytest.fixture(scope="session")
def starter_page(export):
    return export(export_page, None, (None, None))


@pytest.fixture
def visit(browser_named):
    """Opens a page from the disk. The test fails if it has an error, or asks a network."""
    pages, trouble = [], []

    def open_page(path, browser="chromium", width=1280, address=""):
        page = browser_named(browser).new_page(viewport={"width": width, "height": 800})
        pages.append(page)
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda one: trouble.append(one.message))
        own = "data:", "blob:", "about:", "file:"
        page.on("request", lambda one: one.url.startswith(own) or trouble.append(one.url))
        page.goto(path.as_uri() + (address and f"#{address}"))
        page.wait_for_selector("#loading progress", state="detached")
        assert page.locator("#loading").all_text_contents() == []
        visitor = LiveVisitor(page, path.as_uri())
        visitor.settle()
        return visitor

    yield open_page
    for page in pages:
        page.close()
    assert trouble == []
