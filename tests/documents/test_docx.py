import io
import zipfile

import docx
import pytest
from docx.opc.constants import CONTENT_TYPE, RELATIONSHIP_TYPE
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from glassformer.documents import Passage, translate_document
from glassformer.errors import GlassformerWarning, InputError
from tests.documents.standins import copy, saying, shout


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def mark(kind):
    return f'<w:r><w:fldChar w:fldCharType="{kind}"/></w:r>'


def field(code):
    return f"{mark('begin')}<w:r><w:instrText>{code}</w:instrText></w:r>{mark('separate')}"


def document_of(*paragraphs):
    document = docx.Document()
    for content in paragraphs:
        document.element.body[-1].addprevious(parse_xml(f"<w:p {nsdecls('w')}>{content}</w:p>"))
    return document


def add_part(document, name, content_type, relationship, content):
    part = Part(PackURI(name), content_type, content.encode(), document.part.package)
    document.part.relate_to(part, relationship)


def parts_of(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def runs_of(content):
    paragraphs = docx.Document(io.BytesIO(content)).paragraphs
    return [[(run.text, run.bold) for run in paragraph.runs] for paragraph in paragraphs]


def outline(content):
    """Each paragraph's texts, codes and marks, in order."""
    found = ".//w:t/text() | .//w:instrText/text() | .//@w:fldCharType | .//@w:id"
    return [each._p.xpath(found) for each in docx.Document(io.BytesIO(content)).paragraphs]


@pytest.fixture
def translated(tmp_path):
    def translate(document, translator):
        document.save(tmp_path / "a.docx")
        return translate_document(tmp_path / "a.docx", "docx", None, translator)

    return translate


@pytest.fixture
def letter():
    link = f'<w:hyperlink w:anchor="top">{run("the guide", "<w:u/>")}</w:hyperlink>'
    note = '<w:r><w:footnoteReference w:id="1"/></w:r>'
    document = document_of(run("Please read ") + link + run(" at ") + run("once", "<w:b/>") + note)
    document.add_heading("Our café")
    document.add_table(1, 2).cell(0, 1).text = "A cell\tafter tab"
    document.sections[0].header.paragraphs[0].text = "The header"
    document.sections[0].footer.paragraphs[0].text = "The footer"
    notes = f'<w:footnote w:id="1"><w:p>{run("A note")}</w:p></w:footnote>'
    notes = f"<w:footnotes {nsdecls('w')}>{notes}</w:footnotes>"
    kinds = CONTENT_TYPE.WML_FOOTNOTES, RELATIONSHIP_TYPE.FOOTNOTES
    add_part(document, "/word/footnotes.xml", *kinds, notes)
    return document


def test_a_copy_reads_the_same(letter, translated, tmp_path):
    result = translated(letter, copy)
    source = (tmp_path / "a.docx").read_bytes()
    assert (runs_of(result), outline(result)) == (runs_of(source), outline(source))


def test_only_the_text_changes(letter, translated, tmp_path):
    result = translated(letter, shout)
    document = docx.Document(io.BytesIO(result))
    first, heading = document.paragraphs
    assert first.text == "ONCE AT GUIDE THE READ PLEASE"
    assert [run.text for run in first.runs if run.bold] == ["ONCE"]
    assert [(link.text, link.fragment) for link in first.hyperlinks] == [("GUIDE THE", "top")]
    assert (heading.text, heading.style.name) == ("CAFÉ OUR", "Heading 1")
    assert document.tables[0].cell(0, 1).text == "CELL A\tTAB AFTER"
    assert document.sections[0].header.paragraphs[0].text == "HEADER THE"
    assert document.sections[0].footer.paragraphs[0].text == "FOOTER THE"
    old, new = parts_of((tmp_path / "a.docx").read_bytes()), parts_of(result)
    assert b">NOTE A<" in new["word/footnotes.xml"]
    assert list(old) == list(new)
    changed = {name.removeprefix("word/") for name in old if old[name] != new[name]}
    assert changed == {"document.xml", "header1.xml", "footer1.xml", "footnotes.xml"}


def test_runs_that_look_alike_need_no_tags(translated):
    english = '<w:lang w:val="en-GB"/>'
    content = run("Spel") + "<w:proofErr/>" + run("ling is ", english) + run("hard", "<w:b/>")
    found = []
    translated(document_of("", content), lambda passages: found.extend(passages) or copy(passages))
    assert found == [Passage("Spelling is <g1>hard</g1>", "Paragraph 2")]


def test_fields_stay_whole_and_links_are_translated(translated):
    document = document_of(
        run("see ") + field("REF x") + run("Table one") + mark("end"),
        run("see ") + field("HYPERLINK y") + run("a b") + mark("end"),
        field("TOC") + run("c d"),
        run("e f") + mark("end"),
    )
    assert outline(translated(document, shout)) == [
        ["begin", "REF x", "separate", "Table one", "end", " SEE"],
        ["begin", "HYPERLINK y", "separate", "B A", "end", " SEE"],
        ["begin", "TOC", "separate", "D C"],
        ["F E", "end"],
    ]


def test_a_bookmark_never_ends_before_it_starts(translated):
    content = (
        f'{run("a ")}<w:bookmarkStart w:id="1"/>{run("b")}<w:bookmarkEnd w:id="1"/>{run(" c")}'
    )
    xml = parts_of(translated(document_of(content), shout))["word/document.xml"]
    assert xml.index(b">C") < xml.index(b"bookmarkStart") < xml.index(b"bookmarkEnd")


def test_text_boxes_controls_and_insertions_are_translated(translated):
    box = f"<w:r><w:pict><w:txbxContent><w:p>{run('b c')}</w:p></w:txbxContent></w:pict></w:r>"
    control = f"<w:sdt><w:sdtPr/><w:sdtContent>{run('d e')}</w:sdtContent></w:sdt>"
    document = document_of(run("a ") + box, control, f"<w:ins>{run('f g')}</w:ins>")
    assert outline(translated(document, shout)) == [["C B", " A"], ["E D"], ["G F"]]


def test_what_the_translator_writes_stays_text(translated):
    assert runs_of(translated(document_of(run("a")), saying("<b> &"))) == [[("<b> &", None)]]


def test_a_chart_gets_a_warning(translated):
    document = document_of(run("a"))
    add_part(document, "/word/chart.xml", CONTENT_TYPE.DML_CHART, RELATIONSHIP_TYPE.CHART, "<c/>")
    with pytest.warns(GlassformerWarning, match="A chart: .* left as it is"):
        translated(document, copy)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("word/document.xml", lambda: b"<a>\n<b></a>", "Line 2 .* word/document.xml: .*mismatch"),
        ("word/document.xml", lambda: b'<!DOCTYPE a [<!ENTITY e "x">]><a>&e;</a>', "entities"),
        ("word/media/zeros", lambda: bytes(20 << 20), "unpacks to more than 16 MB"),
    ],
)
def test_a_bad_part_is_refused(translated, tmp_path, name, content, message):
    parts = parts_of(translated(document_of(), copy)) | {name: content()}
    with zipfile.ZipFile(tmp_path / "b.docx", "w", zipfile.ZIP_DEFLATED) as archive:
        for each, part in parts.items():
            archive.writestr(each, part)
    with pytest.raises(InputError, match=message):
        translate_document(tmp_path / "b.docx", "docx", None, copy)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"plain text", "not a zip file"),
        (b"\xd0\xcf\x11\xe0", "old or password-protected"),
        (b"PK\x05\x06" + bytes(18), "not a Word document"),
    ],
)
def test_other_files_are_refused(tmp_path, content, message):
    (tmp_path / "a.docx").write_bytes(content)
    with pytest.raises(InputError, match=message):
        translate_document(tmp_path / "a.docx", "docx", None, copy)
