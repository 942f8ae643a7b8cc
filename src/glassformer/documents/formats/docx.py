"""Word documents. The parts that hold text are rewritten, and all others are copied."""

import io
import zipfile
from functools import partial
from pathlib import PurePosixPath

from lxml import etree

from glassformer.documents.formats.docx_paragraph import translate_paragraph
from glassformer.documents.passages import Passages
from glassformer.errors import InputError
from glassformer.text.streams import MAX_EXPANSION
from glassformer.text.xml import Element, namespace_of, parse_xml

FREE_UNPACKED_BYTES = 16 << 20  # up to this size, any ratio is accepted
MAX_UNPACKED_BYTES = 400 << 20
MAX_PART_BYTES = 50 << 20  # of XML, whose tree takes many times that

_TYPES = "[Content_Types].xml"
# By the end of their content types.
_BODY = (".document.main+xml", ".template.main+xml", "macroEnabled.main+xml")
_SIDE_TEXTS = (".header+xml", ".footer+xml", ".footnotes+xml", ".endnotes+xml", ".comments+xml")
_NOT_TRANSLATED = {".chart+xml": "A chart", ".diagramData+xml": "A SmartArt diagram"}
_LEFT_AS_IS = "it is left as it is, with any text in it"


def rewrite(content: bytes, passages: Passages) -> bytes:
    parts = _unpack(content, passages.name)
    types = _content_types(parts, passages)
    bodies = [name for name, type in types.items() if type.endswith(_BODY)]
    if not bodies:
        raise InputError(f"{passages.name} is a zip archive, but not a Word document (.docx).")
    for name in bodies + [name for name, type in types.items() if type.endswith(_SIDE_TEXTS)]:
        root = _parse_part(parts, name, passages)
        _translate_part(root, passages, "" if name in bodies else f" in {PurePosixPath(name).stem}")
        tree = root.getroottree()
        parts[name] = etree.tostring(tree, encoding="UTF-8", xml_declaration=True, standalone=True)
    for ending, what in _NOT_TRANSLATED.items():
        if any(type.endswith(ending) for type in types.values()):
            passages.flag(what, _LEFT_AS_IS)
    result = io.BytesIO()
    with zipfile.ZipFile(result, "w") as archive:
        for name, part in parts.items():
            archive.writestr(zipfile.ZipInfo(name), part, zipfile.ZIP_DEFLATED, compresslevel=1)
    return result.getvalue()


def _unpack(content: bytes, name: str) -> dict[str, bytes]:
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{name} is an old or password-protected Office file. Save it as .docx.")
    limit = min(MAX_UNPACKED_BYTES, max(FREE_UNPACKED_BYTES, MAX_EXPANSION * len(content)))
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(part.file_size for part in archive.infolist()) <= limit:
                # Asked for a size, zipfile unpacks no more than that, whatever the part holds.
                return {
                    p.filename: archive.open(p).read(p.file_size + 1) for p in archive.infolist()
                }
    except MemoryError:
        raise
    except Exception as error:  # each decompressor raises a class of its own
        raise InputError(
            f"Cannot read {name} as a Word document ({error}). Save it again, as .docx."
        ) from error
    raise InputError(f"{name} unpacks to more than {limit >> 20} MB. Split it, or save it again.")


def _parse_part(parts: dict[str, bytes], name: str, passages: Passages) -> Element:
    if len(parts[name]) > MAX_PART_BYTES:
        raise InputError(
            f"{passages.name} has more than {MAX_PART_BYTES >> 20} MB of XML in {name}. Split it."
        )
    return parse_xml(parts[name], partial(passages.malformed, f"XML in its part {name}"))


def _content_types(parts: dict[str, bytes], passages: Passages) -> dict[str, str]:
    if _TYPES not in parts:
        return {}
    entries = list(_parse_part(parts, _TYPES, passages))
    stated = {each.get("PartName", "").lower(): each.get("ContentType", "") for each in entries}
    # Some writers make the body's type the default for .xml, and state none for the body itself.
    stated.setdefault("/word/document.xml", _BODY[0])
    return {name: stated.get(f"/{name.lower()}", "") for name in parts}


def _translate_part(root: Element, passages: Passages, where: str) -> None:
    w = namespace_of(root)
    for number, paragraph in enumerate(list(root.iter(f"{w}p")), 1):
        translate_paragraph(paragraph, passages, f"Paragraph {number}{where}")
    for number, picture in enumerate(root.iter("{*}docPr"), 1):
        for attribute in ("title", "descr"):
            if text := picture.get(attribute):
                picture.set(attribute, passages.translate_plain(text, f"Picture {number}{where}"))
    if root.find(f".//{w}altChunk") is not None:
        passages.flag(f"An embedded file{where}", _LEFT_AS_IS)
    if root.find(f".//{w}dataBinding") is not None:
        passages.leave(f"A content control{where}", "it takes its text from stored data")
