"""TMX translation memories, versions 1.1 to 1.4."""

from collections.abc import Iterator

from glassformer.corpus.formats.file import CorpusFile
from glassformer.corpus.formats.inline import Segment, read_segment
from glassformer.corpus.formats.units import TranslationUnit, language_tag
from glassformer.errors import InputError
from glassformer.text.xml import XML_LANG


def read_units(file: CorpusFile) -> Iterator[TranslationUnit]:
    default_source = ""
    for line, element in file.elements("tmx", {"header", "tu"}):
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
        yield TranslationUnit(line, texts, source)
