"""TMX translation memories, versions 1.1 to 1.4."""

from collections.abc import Iterator

from glassformer.corpus.formats.inline import Segment, read_segment
from glassformer.corpus.formats.markup import read_elements
from glassformer.corpus.formats.pairs import Reader, Wanted
from glassformer.corpus.formats.units import Unit, language_tag, open_units
from glassformer.errors import InputError
from glassformer.text.charset import Encoding
from glassformer.text.streams import InputFile


def recognises(file: InputFile, start: str) -> bool:
    looks_so = start.startswith(("<?xml", "<tmx", "<!DOCTYPE tmx"))
    return file.suffix == ".tmx" or (looks_so and file.suffix not in (".csv", ".tsv"))


def open_file(file: InputFile, encoding: Encoding, wanted: Wanted, choices: list[str]) -> Reader:
    choices += ["Format: TMX", f"Encoding: {encoding}"]
    return open_units(file, lambda: _units(file, encoding), wanted, choices)


def _units(file: InputFile, encoding: Encoding) -> Iterator[Unit]:
    default_source = ""
    for line, element, _ in read_elements(file, encoding, "tmx", {"header", "tu"}):
        source = language_tag(element.get("srclang", default_source))
        if element.tag == "header":
            default_source = source
            continue
        texts: dict[str, list[Segment]] = {}
        for variant in element.iter("tuv"):
            language = language_tag(variant.get("xml:lang") or variant.get("lang") or "")
            for segment in variant.iter("seg"):
                if not language:
                    raise InputError(
                        f"A text of the unit on line {line} of {file} has no language. "
                        "Give its <tuv> an xml:lang."
                    )
                texts.setdefault(language, []).append(read_segment(segment))
        yield Unit(line, texts, source)
