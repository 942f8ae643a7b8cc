"""TMX translation memories, versions 1.1 to 1.4."""

from collections.abc import Iterator

from glassformer.corpus.formats.inline import Segment, read_segment
from glassformer.corpus.formats.units import Unit, language_tag, xml_elements
from glassformer.errors import InputError
from glassformer.text.charset import Encoding
from glassformer.text.streams import InputFile
from glassformer.text.xml import XML_LANG


def read_units(file: InputFile, encoding: Encoding) -> Iterator[Unit]:
    default_source = ""
    for line, element in xml_elements(file, encoding, "tmx", {"header", "tu"}):
        source = language_tag(element.get("srclang", default_source))
        if element.tag == "header":
            default_source = source
            continue
        texts: dict[str, list[Segment]] = {}
        for variant in element.iter("tuv"):
            language = language_tag(variant.get(XML_LANG) or variant.get("lang") or "")
            for segment in variant.iter("seg"):
                if not language:
                    raise InputError(
                        f"A text of the unit on line {line} of {file} has no language. "
                        "Give its <tuv> an xml:lang."
                    )
                texts.setdefault(language, []).append(read_segment(segment))
        yield Unit(line, texts, source)
