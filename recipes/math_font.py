"""Cut Latin Modern Math down to what the page's formulas need, and rename it as its licence asks.

python recipes/math_font.py [latinmodern-math.otf]    # by default, that of Debian's fonts-lmodern
"""

import sys
from pathlib import Path

from fontTools import subset
from fontTools.ttLib import TTFont

SOURCE = "/usr/share/texmf/fonts/opentype/public/lm-math/latinmodern-math.otf"
OUTPUT = Path(__file__).parent.parent / "src/glassformer/render/page/font/glassformer-math.woff"
FAMILY, NAME = "Glassformer Math", "GlassformerMath-Regular"

SIGNS = "\u00a0°·×÷ΣΦβγεθμπσ…←↑→∂−∑√∞≈≤≥⊙⊤⌊⌋"
ACCENTS = "^~¯\u0302\u0303\u0304"
# MathML draws a lone letter with its twin among Unicode's mathematical italics.
ITALICS = [*range(0x1D434, 0x1D468), ord("ℎ"), *range(0x1D6FC, 0x1D716)]


def main(source: str = SOURCE) -> None:
    font = TTFont(source, recalcTimestamp=False)
    # The larger roots and brackets come along with the MATH table.
    options = subset.Options(layout_features=[], hinting=False, desubroutinize=True)
    options.drop_tables.append("FFTM")
    subsetter = subset.Subsetter(options)
    subsetter.populate(unicodes=[*range(0x20, 0x7F), *ITALICS], text=SIGNS + ACCENTS)
    subsetter.subset(font)
    for record in font["name"].names:
        record.string = {1: FAMILY, 3: NAME, 4: NAME, 6: NAME}.get(record.nameID, record.string)
    outlines = font["CFF "].cff
    outlines.fontNames, outlines[0].FullName, outlines[0].FamilyName = [NAME], NAME, FAMILY
    font.flavor = "woff"
    font.save(OUTPUT)


if __name__ == "__main__":
    main(*sys.argv[1:])
