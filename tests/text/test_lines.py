import bz2
import gzip
import io
import lzma
import os
import random
import subprocess
import sys
import threading
import warnings

import pytest
from xopen import xopen

from glassformer.errors import ConfigError, GlassformerWarning, InputError
from glassformer.text import streams
from glassformer.text.lines import BLOCK_CHARACTERS, read_blocks, read_lines

needs_fifo = pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")

CODE_PAGE_TEXTS = {
    "cp1252": "Die Fähre legt früh ab.\n„Größer“, sagte er – für 9 €.\nL'été est déjà là.",
    "mac_roman": "Die Fähre legt früh ab.\nDie Tür ist größer.",
    "cp1250": "Zażółć gęślą jaźń, proszę.\nPociąg odjeżdża o piątej.\nDziękuję za książkę.",
    "cp1251": "Паром уходит рано утром.\nСпасибо за книгу, она очень хорошая.",
    "cp1253": "Το πλοίο φεύγει νωρίς το πρωί.\nΕυχαριστώ πολύ για το βιβλίο.",
    "cp1254": "Gemi sabah erken kalkıyor.\nKitap için çok teşekkür ederim, çok sağ ol.\n"
    "Yarın akşam arkadaşlarımla dışarı çıkacağım.\nİstanbul'da hava yağmurlu değil.",
    "cp932": "フェリーは朝早く出発します。\n本をありがとうございました。",
    "gb18030": "渡轮一大早就出发了。\n谢谢你送给我的这本书，我很喜欢。",
    "cp949": "배는 아침 일찍 출발합니다.\n책을 보내 주셔서 감사합니다.",
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="text.txt"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def piped(tmp_path):
    def pipe(content):
        path = tmp_path / "pipe"
        os.mkfifo(path)
        threading.Thread(target=path.write_bytes, args=[content], daemon=True).start()
        return path

    return pipe


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("", []),
        ("\n", [""]),
        ("a\nb", ["a", "b"]),
        ("a\r\n\r\n  b \n", ["a", "", "  b "]),
        ("a\r\r\nb\r\r\n", ["a", "b"]),
        ("a\rb\r\r\rc\r", ["a", "b", "", "", "c"]),
        ("a\rb\nc\u2028d\x85e\x0cf\x1cg\n", ["a\rb", "c\u2028d\x85e\x0cf\x1cg"]),
        ("\ufeffa\n\ufeffb\n", ["a", "b"]),
    ],
)
def test_what_ends_a_line(saved, text, lines):
    assert list(read_lines(saved(text))) == lines


@pytest.mark.parametrize("seed", range(60))
def test_lines_read_back_however_saved_and_wherever_chunks_fall(saved, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(streams, "CHUNK_BYTES", rng.choice([5, 6, 7, 64]))
    ending = rng.choice(["\n", "\r\n", "\r"])
    letters = "ab é\t語🙂\u2028\x85\x0c"
    lines = ["".join(rng.choices(letters, k=rng.randrange(9))) for _ in range(30)] + ["end"]
    text = ending.join(lines) + rng.choice(["", ending])
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "utf-32", "utf-16-be"])
    content = (("\ufeff" if encoding.endswith("be") else "") + text).encode(encoding)
    path = saved(gzip.compress(content) if rng.random() < 0.3 else content)
    assert list(read_lines(path)) == lines
    assert "".join(read_blocks(path)) == text.replace(ending, "\n")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_without_its_mark(saved, encoding):
    path = saved("The ferry leaves early.\nDie Fähre geht früh.\n".encode(encoding))
    assert list(read_lines(path)) == ["The ferry leaves early.", "Die Fähre geht früh."]
    assert list(read_lines(path, "utf-16")) == list(read_lines(path))


@pytest.mark.parametrize("encoding", CODE_PAGE_TEXTS)
def test_a_code_page_is_guessed_with_a_warning_or_named_without(saved, encoding):
    text = CODE_PAGE_TEXTS[encoding]
    path = saved(text.encode(encoding))
    with pytest.warns(GlassformerWarning, match="--encoding"):
        assert "".join(read_blocks(path)) == text
    with warnings.catch_warnings(action="error"):
        assert list(read_lines(path, encoding)) == text.split("\n")


@pytest.mark.parametrize("plain_lines", [0, 500_000])
def test_one_accent_is_read_however_late_it_comes(saved, plain_lines):
    path = saved(b"Plain line.\n" * plain_lines + "café\n".encode("cp1252"))
    with pytest.warns(GlassformerWarning, match="not valid UTF-8"):
        assert list(read_lines(path))[-1] == "café"


def test_ascii_bytes_are_read_in_the_named_encoding(saved):
    assert list(read_lines(saved("本\n".encode("iso2022_jp")), "iso2022_jp")) == ["本"]


@pytest.mark.parametrize("named", ["cp1252", "utf-16"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ["früh", "early"])
def test_unicode_outranks_a_flag_that_was_meant_for_another_file(saved, text, encoding, named):
    assert list(read_lines(saved(text.encode(encoding)), named)) == [text]


@pytest.mark.parametrize("sound_lines", [1, 50, 30_000])
@pytest.mark.parametrize("line", ["Fähre\n", "渡轮出发了。\n"])
def test_damaged_utf8_is_refused_at_its_line_and_not_garbled(saved, line, sound_lines):
    path = saved(line.encode() * sound_lines + b"fr\xfch\n")
    with pytest.raises(InputError, match=rf"Line {sound_lines + 1} of .*txt is not valid utf-8"):
        list(read_lines(path))


@pytest.mark.parametrize("name", ["klingon", "base64", ""])
def test_an_unknown_encoding_is_refused(saved, name):
    with pytest.raises(ConfigError, match="Unknown --encoding"):
        list(read_lines(saved("a"), name))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (random.Random(0).randbytes(4000), "not a text file"),
        (random.Random(0).randbytes(4000).replace(b"\0", b""), "not a text file"),
        (b"one\ntwo\0\n", "not a text file"),
        (b"one\n" * 20_000 + b"\0", "not a text file"),
        (b"%PDF-1.7\n%\xe2\xe3\xcf\xd3\n", "not a text file.*pdf"),
        (b"PK\x03\x04\x14\0\xa1rest", "not a text file.*zip"),
        (gzip.compress(b"some text\n" * 50)[:-12], "damaged or cut short"),
    ],
    ids=range(7),
)
def test_what_is_not_text_is_refused(saved, content, message):
    with pytest.raises(InputError, match=message):
        list(read_lines(saved(content)))


def zstd_compress(content):
    packed = io.BytesIO()
    with xopen(packed, "wb", format="zst", threads=0) as file:
        file.write(content)
    return packed.getvalue()


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, zstd_compress])
def test_a_compressed_file_is_read_whole_or_refused(saved, pack):
    lines = [f"Fähre {n}" for n in range(30_000)]
    packed = pack("".join(line + "\n" for line in lines).encode())
    assert list(read_lines(saved(packed + packed))) == lines + lines
    for damaged in (packed[: len(packed) // 2], packed[:-3], packed[:6] + b"\xff" * 99):
        with pytest.raises(InputError, match="damaged or cut short"):
            list(read_lines(saved(damaged)))


def test_an_unpacked_file_may_keep_its_name(saved):
    assert list(read_lines(saved("a\n", "text.txt.gz"))) == ["a"]


def test_a_missing_file_and_a_folder_are_refused(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        list(read_lines(tmp_path / "absent"))
    with pytest.raises(InputError, match="Cannot read"):
        list(read_blocks(tmp_path))


def test_blocks_are_bounded_and_end_with_lines_where_there_are_any(saved):
    lined = list(read_blocks(saved("A line of text.\n" * 20_000)))
    assert len(lined) == 5
    assert all(block.endswith("\n") for block in lined)
    unbroken = "word " * 2_100_000 + "x" * 100_000
    blocks = list(read_blocks(saved(unbroken)))
    assert "".join(blocks) == unbroken
    assert max(map(len, blocks)) <= BLOCK_CHARACTERS


def test_a_large_file_with_cr_endings_has_lines(saved):
    assert list(read_lines(saved("A line of text.\r" * 100_000))) == ["A line of text."] * 100_000


@needs_fifo
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_named_pipe_is_read_once(piped, encoding, pack):
    path = piped(pack("eins\r\nfünf\r\n".encode(encoding)))
    assert list(read_lines(path)) == ["eins", "fünf"]


@needs_fifo
@pytest.mark.parametrize("plain_lines", [0, 20_000])
def test_a_code_page_is_guessed_in_a_pipe(piped, plain_lines):
    text = "Plain line.\n" * plain_lines + CODE_PAGE_TEXTS["cp1252"]
    with pytest.warns(GlassformerWarning, match="cp1252"):
        assert list(read_lines(piped(text.encode("cp1252")))) == text.split("\n")


def test_standard_input_yields_each_line_on_arrival_in_any_locale():
    script = (
        "from glassformer.text.lines import read_lines\n"
        "for line in read_lines(None): print(ascii(line), flush=True)"
    )
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    with subprocess.Popen(
        [sys.executable, "-c", script],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | locale,
    ) as child:
        watchdog = threading.Timer(60, child.kill)
        watchdog.start()
        try:
            for line, ending in [("", "\n"), ("a", "\r\n"), ("früh 語", "\n")]:
                child.stdin.write((line + ending).encode())
                child.stdin.flush()
                assert child.stdout.readline().decode().strip() == ascii(line)
        finally:
            watchdog.cancel()
