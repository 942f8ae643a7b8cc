"""The site's links, and the course that is taught from it."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

from glassformer.api.live import export_example
from tests.render.live.test_tour import Tourist

ROOT = Path(__file__).parents[3]
RECIPE = runpy.run_path(ROOT / "recipes/build_site.py")
COURSE = (ROOT / "docs/teaching.md").read_text("utf-8")
WEEKS = dict(enumerate(re.split(r"^## \d+\. ", COURSE, flags=re.M)))


@pytest.fixture(scope="module")
def site(starter_page, export, tmp_path_factory):
    """With the page that the other tests have exported, and a run of a few steps."""
    folder = tmp_path_factory.mktemp("site")
    shutil.copy(starter_page, folder / "index.html")
    for name in "i-love-dogs", "i-like-cats":
        shutil.copy(export(export_example, name, RECIPE["DECIMALS"], True), folder / f"{name}.html")
    RECIPE["record_run"](folder / "learning.html", steps=3)
    for name in RECIPE["PAGES"]:
        RECIPE["add_links"](folder / name)
    return folder


def test_the_tour_ends_in_links_and_each_page_leads_to_the_others(site, visit):
    one = Tourist(visit(site / "index.html", address="?tour=end"))
    assert one.user.texts("#tour a") == list(RECIPE["PAGES"].values())[1:]
    one.page.click("#tour a[href='learning.html']")
    one.page.wait_for_selector("main.watch input[type=range]")
    assert "stressed" in one.page.title()
    one.page.click("#site a[href='i-like-cats.html']")
    one.page.wait_for_selector("#views a")
    assert one.page.input_value("#text") == "I like cats"
    assert one.page.is_hidden("#tour") and "Tour" not in one.user.texts("button")
    one.page.click("#site a[href='index.html']")
    one.page.wait_for_selector("#tour .says")


@pytest.mark.parametrize("name", ["index.html", "i-love-dogs.html", "i-like-cats.html"])
def test_the_courses_addresses_open(site, visit, name):
    addresses = re.findall(rf"`{name}#(.+?)`", COURSE)
    assert addresses
    user = visit(site / name)
    for address in addresses:
        user.visit(address)
        assert user.texts("main .notice") == [] and user.address.startswith(address[:5])


@pytest.mark.parametrize(
    ("week", "answer", "printed"),
    [
        (2, "`▁un bre ak able`", r"▁un:\d+ bre:\d+ ak:\d+ able:\d+"),
        (9, "−3.3, against −3.5", r"hat aufgegeben.* -3\.(30|29)[\s\S]*greedy .* gab .* -3\.54"),
        (10, "0.73, and 0.64", r"from 0\.73 to 0\.64"),
        (
            12,
            "Head 1 of the cross-attention in layer 3 restores 94%",
            r"cross\.3\.1 +\+0\.9(3[5-9]|4[0-4])",
        ),
    ],
    ids=["tokens", "search", "loss", "patch"],
)
def test_the_courses_commands_give_its_answers(week, answer, printed, cli):
    command = re.search(r"```sh\nglassformer (.*?)```", WEEKS[week], re.S)[1]
    assert answer in WEEKS[week]
    assert re.search(printed, cli(*shlex.split(command.replace("\\\n", ""))).out)
