"""Formulas as pixels, on a machine that has no font for maths."""

import io
import os
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pytest
import torch
from fontTools import subset
from fontTools.ttLib import TTFont
from PIL import Image

from glassformer.api.directions import Models
from glassformer.examples import load_example, record_example
from glassformer.render.formats import save
from glassformer.render.notebook import as_html
from glassformer.render.page.backward import describe_backward
from glassformer.render.page.description import describe
from tests.browsers import another_chromium
from tests.render.page.reader import SHAPES, Reader, recording_of
from tests.server.conftest import serving
from tests.steps.test_gradients import CONFIGS
from tests.steps.test_gradients import recording_of as with_gradients
from tests.tracing.recordings import NEW_KINDS, recorded

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="fontconfig hides the fonts")
FONTS = Path(matplotlib.get_data_path()) / "fonts/ttf"
STEP = "#encoder.0.self_attention.weights"


@pytest.fixture(scope="module")
def page_with(browser_named, tmp_path_factory):
    """A tab of a Chromium that knows one font, cut down to ASCII."""
    browsers = {}

    def new_page(name):
        if name not in browsers:
            folder, font = tmp_path_factory.mktemp("fonts"), TTFont(FONTS / name)
            cutter = subset.Subsetter(subset.Options(drop_tables=["MATH", "FFTM"]))
            cutter.populate(unicodes=range(0x20, 0x7F))
            cutter.subset(font)
            font.save(folder / name)
            settings = f"<fontconfig><dir>{folder}</dir><cachedir>{folder}</cachedir></fontconfig>"
            (folder / "fonts.conf").write_text(settings)
            environment = os.environ | {"FONTCONFIG_FILE": str(folder / "fonts.conf")}
            browsers[name] = another_chromium(browser_named("chromium"), environment)
        return browsers[name].new_page()

    yield new_page
    for browser in browsers.values():
        browser.close()


def ink(page, **clip):
    picture = Image.open(io.BytesIO(page.screenshot(clip=clip or None, full_page=not clip)))
    return np.asarray(picture.convert("L")) < 140


def inked_share_of_height(page, box):
    return ink(page, **box).any(axis=1).mean()


@pytest.mark.parametrize("kind", ["walk", "exercise", "notebook", "playground"])
def test_the_root_is_drawn_and_the_brackets_are_stretched(page_with, kind, tmp_path):
    page = frame = page_with("DejaVuSans.ttf")
    if kind == "playground":
        with serving(Models(["starter"], torch.device("cpu"), "fp32")) as server:
            page.goto(f"{server.url}/{STEP}")
            Reader(page)
    elif kind == "notebook":
        page.set_content(as_html(recording_of()))
        frame = page.frames[1]
        Reader(frame)
        frame.evaluate("(step) => { location.hash = step }", STEP)
    else:
        sheet = record_example(load_example("i-love-dogs"), exercise="sheet")
        save(sheet if kind == "exercise" else recording_of(), tmp_path / "walk.html", None)
        page.goto((tmp_path / "walk.html").as_uri() + STEP)
        Reader(page)

    root, inside, fraction = (
        frame.locator(one).first.bounding_box() for one in ("msqrt", "msqrt > *", "mfrac")
    )
    sign = inside | {"x": root["x"], "width": inside["x"] - root["x"]}
    assert sign["width"] > 5 and inked_share_of_height(page, sign) > 0.8
    for bracket in frame.locator("mo[fence]").all():
        beside = bracket.bounding_box() | {key: fraction[key] for key in ("y", "height")}
        assert inked_share_of_height(page, beside) > 0.8


def test_no_formula_takes_anything_from_an_installed_font(page_with, tmp_path):
    recordings = [*map(recording_of, SHAPES), *map(recorded, NEW_KINDS.values())]
    described = [describe(one, []) for one in recordings]
    described += [describe_backward(with_gradients(config), []) for config in CONFIGS]
    formulas = sorted({one for x in described for one in x["formulas"]})
    save(recording_of(), tmp_path / "walk.html", None)
    pictures = []
    for font in ("DejaVuSans.ttf", "DejaVuSerif-Bold.ttf"):  # whose boxes for a missing sign differ
        page = page_with(font)
        page.goto((tmp_path / "walk.html").as_uri())
        Reader(page)
        page.set_viewport_size({"width": 800, "height": 600})
        rows = "".join(f"<div style='height:50px;font-size:18px'>{one}</div>" for one in formulas)
        page.evaluate("(rows) => { document.body.innerHTML = rows }", rows)
        pictures.append(ink(page))
    assert len(formulas) > 40 and pictures[0].any()
    assert np.array_equal(*pictures)
