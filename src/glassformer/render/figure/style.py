"""The look that all figures share."""

from contextlib import AbstractContextManager

from matplotlib import style

from glassformer.render.figure.fonts import all_truetype

FONT_SIZE = 7
_STYLE = {
    "font.size": FONT_SIZE,
    "text.parse_math": False,  # a token may hold $
    "svg.hashsalt": "glassformer",  # the same figure gives the same bytes
    "savefig.dpi": 200,
    "savefig.bbox": "tight",
    "savefig.pad_inches": 0.05,
    "axes.linewidth": 0.4,
    "axes.edgecolor": "0.5",
    "hatch.linewidth": 0.4,
    "legend.frameon": False,
    "legend.borderpad": 0,
    "legend.borderaxespad": 0,
    "legend.handlelength": 1,
    "legend.handletextpad": 0.4,
    **{
        f"{axis}tick.major.{key}": value
        for axis in "xy"
        for key, value in (("size", 2), ("width", 0.4), ("pad", 2))
    },
}


def styled(families: list[str]) -> AbstractContextManager[None]:
    # Publishers dislike Type 3 fonts, but only a TrueType font makes a valid Type 42.
    fonts = {"font.family": families, "pdf.fonttype": 42 if all_truetype(families) else 3}
    return style.context(["default", _STYLE | fonts])
