"""Rotary positions: the arithmetic and the picture."""

import cmath
import math
import re

import pytest

from tests.render.page.checks import address_of, check_working
from tests.render.page.reader import is_rounding_of, recording_of

Q, K = (f"decoder.0.self_attention.{letter}_rotated" for letter in "qk")


def turn_of(recording, name, head, row, pair):
    """The pair before and after as complex numbers, from the trace alone."""
    columns = [pair, pair + recording.config.rotary_pairs]
    names = recording.table[name].operands[0], name
    return [complex(*recording.values[one][head, row, columns].tolist()) for one in names]


def tip_of(reader, arrow):
    path = reader.page.locator(f".turn path.{arrow}").get_attribute("d")
    x, y = map(float, re.match(r"M0 0L(\S+) ([^M]+)", path).groups())
    return complex(x, -y)


@pytest.mark.parametrize("shape", ["qwen", "pythia"])
def test_every_column_is_turned_with_its_partner_or_passed_on(read, shape):
    recording = recording_of(shape)
    step, config = recording.table[K], recording.config
    cells = [(1, 7, col) for col in range(config.d_k)]
    views = read(recording).visit_all(address_of(step, cell) for cell in cells)
    for cell, view in zip(cells, views, strict=True):
        check_working(view, recording, step, cell)
        turns = cell[2] < 2 * config.rotary_pairs
        assert (len(view["lines"]) > 1, "passed on" in view["working"]) == (turns, not turns)


def test_the_arrows_are_the_pair_before_and_after(read):
    recording = recording_of("qwen")
    reader = read(recording, f"#{Q}?head=4&row=2&col=3")
    before, after = turn_of(recording, Q, 4, 2, 0)
    assert abs(after) > 1.1 * abs(before)  # YaRN's gain
    for arrow, true in (("before", before), ("after", after)):
        assert tip_of(reader, arrow) == pytest.approx(true / abs(after), abs=0.01)
        a, b = re.findall(r"−?[\d.]+", reader.texts(f"figcaption .{arrow}")[0])
        assert is_rounding_of(a, true.real)
        assert is_rounding_of(b, true.imag)
    angle = math.degrees(cmath.phase(after / before))
    assert reader.texts("figcaption .angle") == [f"turned by{angle:.0f}°"]


def test_the_dials_show_other_positions_and_pairs_and_choose_them(read):
    recording = recording_of("pythia", text="a bad")
    reader = read(recording, f"#{Q}?head=1&row=3&col=2")
    places = {"position": [(row, 0) for row in range(5)], "pair": [(3, 0), (3, 1)]}
    for noun, cells in places.items():
        shown = reader.texts(f".by-{noun} .degrees")
        for text, (row, pair) in zip(shown, cells, strict=True):
            before, after = turn_of(recording, Q, 1, row, pair)
            assert is_rounding_of(
                text[:-1], round(math.degrees(cmath.phase(after / before)), 3) % 360
            )
    reader.click("[data-key='pair 1']")
    reader.click("[data-key='position 4']")
    assert reader.address == f"{Q}?head=1&row=4&col=3"
