import json
import os
import subprocess
import sys

import pytest

COMMAND = (sys.executable, "-m", "glassformer", "corpus")


def test_pairs_go_to_standard_output_and_the_report_to_standard_error(cli, tmp_path):
    path = tmp_path / "signs.csv"
    path.write_bytes("Deutsch;English\r\nTür;Door\r\n;Wall\r\nTür;Door\r\n007;None".encode("cp850"))
    code, out, err = cli("corpus", path, "--columns", "en,de", "--encoding", "cp850")
    assert code == 0
    assert out == '{"source": "Door", "target": "Tür"}\n{"source": "None", "target": "007"}\n'
    assert err.splitlines() == [
        "Format: semicolon-separated",
        "Encoding: cp850",
        "Header: line 1",
        "Columns: source 2 'English', target 1 'Deutsch'",
        "Pairs: 2",
        "Left out as empty: 1 pair (line 3)",
        "Left out as duplicate: 1 pair (line 4)",
    ]


def test_files_that_do_not_line_up_print_no_pair(cli, tmp_path):
    (tmp_path / "a.en").write_text("a\nb\nc\n")
    (tmp_path / "a.de").write_text("x\ny\n")
    code, out, err = cli("corpus", tmp_path / "a.en", tmp_path / "a.de")
    assert (code, out) == (2, "")
    assert "a.en has 3 lines" in err
    assert "a.de has 2." in err


def test_the_output_is_a_corpus_with_the_same_pairs(cli, tmp_path):
    source = "Up\rand\u2028down \x1b[1m語"
    (tmp_path / "a.tsv").write_bytes(f"{source}\tx\n".encode())
    out = cli("corpus", tmp_path / "a.tsv").out
    assert [json.loads(line) for line in out.splitlines()] == [{"source": source, "target": "x"}]
    (tmp_path / "b.jsonl").write_bytes(out.encode())
    assert cli("corpus", tmp_path / "b.jsonl").out == out


def test_an_ascii_locale_reads_and_writes_the_same(tmp_path):
    path = tmp_path / "früh.tsv"
    path.write_bytes("Français\t日本語\nporte\t戸\n".encode())
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = subprocess.run(
        [*COMMAND, path, "--columns", "日本語,fr"], capture_output=True, env=os.environ | locale
    )
    assert result.stdout.decode().strip() == '{"source": "戸", "target": "porte"}'


@pytest.mark.skipif(sys.platform == "win32", reason="pipes close differently")
def test_a_closed_pipe_ends_it_quietly(tmp_path):
    path = tmp_path / "sums.tsv"
    path.write_text("".join(f"{n}+1\t{n + 1}\n" for n in range(20_000)))
    with subprocess.Popen(
        [*COMMAND, path], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as child:
        assert json.loads(child.stdout.readline()) == {"source": "0+1", "target": "1"}
        child.stdout.close()
        assert child.stderr.read().splitlines()[-1].startswith(b"Columns:")
