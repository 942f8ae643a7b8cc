"""Fonts for a figure's labels, in whatever scripts they are written."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress

from matplotlib import font_manager

from glassformer.errors import GlassformerWarning

_MAIN = "DejaVu Sans"  # comes with matplotlib
_MOST_NAMED = 8


def choose_fonts(texts: Iterable[str]) -> tuple[list[str], dict[int, str]]:
    """Families in the order to try, and a table that spells out what none of them can draw."""
    families = [_MAIN]
    missing = _lacking(_MAIN, {character for text in texts for character in text} - {"\n"})
    if missing:
        for family in _installed():
            left = _lacking(family, missing)
            if left != missing:
                families.append(family)
            if not (missing := left):
                break
    spelled = {ord(character): f"U+{ord(character):04X}" for character in sorted(missing)}
    if spelled:
        named = ", ".join(list(spelled.values())[:_MOST_NAMED])
        if len(spelled) > _MOST_NAMED:
            named += f" and {len(spelled) - _MOST_NAMED} more"
        warnings.warn(
            f"No installed font can draw {named}, so the figure shows the code instead. "
            "Install a font for that script, such as Noto Sans.",
            GlassformerWarning,
            stacklevel=2,
        )
    return families, {code: f"⟨{name}⟩" for code, name in spelled.items()}


def all_truetype(families: Iterable[str]) -> bool:
    return all(_file_of(family).lower().endswith(".ttf") for family in families)


def _file_of(family: str) -> str:
    properties = font_manager.FontProperties(family=[family], style="normal", weight="normal")
    return font_manager.findfont(properties, fallback_to_default=False)


def _lacking(family: str, characters: set[str]) -> set[str]:
    try:
        font = font_manager.get_font(_file_of(family))
    except (OSError, RuntimeError, ValueError):
        return characters
    return {one for one in characters if not font.get_char_index(ord(one))}


def _installed() -> Iterator[str]:
    """Upright text fonts, sans-serif first."""
    manager = font_manager.fontManager
    # matplotlib's list is made once, so it lacks a font that was installed after our warning.
    for path in set(font_manager.findSystemFonts()) - {one.fname for one in manager.ttflist}:
        with suppress(OSError, RuntimeError, ValueError, NotImplementedError):
            manager.addfont(path)
    regular = {
        one.name
        for one in manager.ttflist
        if one.style == "normal" and one.weight in (400, "normal", "regular")
    }
    # The "Last Resort" font has a box for every character; STIX and cm fonts are for formulas.
    usable = (name for name in regular if not name.startswith(("Last", "STIX", "cm")))
    yield from sorted(usable, key=lambda n: (not n.startswith("Noto Sans"), "Sans" not in n, n))
