"""A step's name is only a key. Outside steps/, no code takes one apart or puts one together.

This reads the source line by line, so it finds the usual ways to do that, not every possible one.
"""

import re
from pathlib import Path

import pytest

import glassformer
from glassformer.steps.table import step_table
from tests.tracing.recordings import every_kind

SOURCE = Path(glassformer.__file__).parent
# These two make the names, and the others' dotted names are those of torch's modules and weights.
SKIPPED = ("steps/", "core/", "checkpoints/", "tracing/parameters.py")
# By file or folder: what looks like a step's name and is none
EXEMPT = {
    "checks/": ('split(".")', 'partition(".")'),  # paths in the code that `verify` is given
    "examples/weights.py": ('key.split(".")',),  # a key of the user's TOML file
    "training/optimizer.py": ('key.split(".")',),  # of the optimizer's stored state
    "render/document/training.py": ("# its decimals",),
    "render/page/playground/scripts/editor.js": ('`${value}`.split(".")',),  # a number
    "render/page/scripts/dom.js": ('spec.split(".")',),  # a tag and its classes
}

TABLES = [step_table(config) for config in every_kind(8)]
WORDS = {word for one in TABLES for name in (*one, *one.parameters) for word in name.split(".")}
WORD = f"(?:{'|'.join(sorted(word for word in WORDS if not word.isdigit()))})\\b"
OWNER = r"(?:encoder|decoder|output_head|self_attention|cross_attention|feed_forward)"
QUOTE, SLOT = "[\"'`]", r"\$?\{[^{}]*\}"
NAME = r"\b(?:step|\w*step\w*\.(?:name|owner)|operands\[\w+\])"
LOOKS = r"(?:starts[wW]ith|ends[wW]ith|remove(?:pre|suf)fix|replace|replaceAll|r?find|indexOf)"
PART = rf"(?:\\?\.{WORD}|{OWNER}\\?\.)"  # of a name, with its dot

RULES = {
    "splitting": [
        rf"\.r?(?:split|partition)\(\s*{QUOTE}(?:\.{QUOTE}|{PART})",
        rf"{NAME}(?:\.(?:r?split|r?partition|slice|substring)\(|\[[^\]]*:)",
    ],
    "testing": [
        rf"\.{LOOKS}\(\(?{QUOTE}(?:{PART}|{OWNER})",
        rf"{NAME}\.(?:{LOOKS}|includes)\(",
        rf"{QUOTE}{PART}[\w.]*{QUOTE} (?:not )?in |\.includes\({QUOTE}{PART}",
        rf"{QUOTE}\w+{QUOTE} (?:not )?in \w*step\w*\.(?:name|owner)",
    ],
    "matching": [
        rf"\\\.{WORD}|{OWNER}\)?\\\.|\\\.\(?\\d\+\)?\\\.",
        rf"(?:\bre\.\w+|fnmatch\w*|\.test|\.exec)\(.*{NAME}\s*[,)]|{NAME}\.match(?:All)?\(",
    ],
    "building": [
        rf"{SLOT}\.{WORD}|{OWNER}\.(?:{SLOT}|%[ds])",
        r"\{[\w.]*(?:stack|owner)\}\.[{$]",
        rf"\+ {QUOTE}\.{WORD}|{OWNER}\.{QUOTE} \+",
        rf"{QUOTE}\.{QUOTE}\.join\(.*(?:stack|role|owner)|(?:stack|role|owner).*\.join\({QUOTE}\.{QUOTE}",
    ],
}
PATTERNS = {kind: re.compile("|".join(rules)) for kind, rules in RULES.items()}


def kinds_in(line):
    return [kind for kind, pattern in PATTERNS.items() if pattern.search(line)]


def is_exempt(file, line):
    return any(part in line for start in EXEMPT if file.startswith(start) for part in EXEMPT[start])


def test_no_code_parses_a_step_name():
    files = {
        path.relative_to(SOURCE).as_posix(): path
        for suffix in ("py", "js")
        for path in SOURCE.rglob(f"*.{suffix}")
    }
    assert {"questions/lens.py", "render/page/scripts/app.js"} <= files.keys()
    found = [
        f"{name}:{number}: {line.strip()}"
        for name, path in files.items()
        if not name.startswith(SKIPPED)
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1)
        if kinds_in(line) and not is_exempt(name, line)
    ]
    assert not found, "Use the step's fields, or StepTable.find:\n" + "\n".join(found)


@pytest.mark.parametrize(
    ("kind", "line"),
    [
        ("splitting", 'stack, layer, *_ = name.split(".")'),
        ("splitting", "role = one.rpartition('.')[2]"),
        ("splitting", 'const [stack, layer] = name.split(".");'),
        ("splitting", "stack = step.name[:7]"),
        ("splitting", "const stack = step.name.slice(0, 7);"),
        ("testing", 'if name.endswith(".weights"):'),
        ("testing", 'if name.startswith(("encoder", "decoder")):'),
        ("testing", 'name.replace(".update", ".sum")'),
        ("testing", "step.name.removeprefix(prefix)"),
        ("testing", 'if ".cross_attention." in name:'),
        ("testing", 'if "cross" in step.name:'),
        ("testing", 'if (name.endsWith(".heads")) return;'),
        ("testing", 'name.includes(".feed_forward.")'),
        ("matching", r're.fullmatch(r"(\w+)\.(\d+)\.(\w+)", name)'),
        ("matching", "re.match(pattern, step.name)"),
        ("matching", r"/\.weights$/.test(name)"),
        ("matching", "step.name.match(LAYER)"),
        ("building", 'f"decoder.{n}.cross_attention.weights"'),
        ("building", 'values[f"{step.owner}.{role}"]'),
        ("building", 'owner + ".scores"'),
        ("building", '".".join([stack, str(layer), role])'),
        ("building", "trace.numbers(`${stack}.${layer}.${kind}`)"),
        ("building", "`${owner}.q`"),
    ],
)
def test_a_planted_line_is_found(kind, line):
    assert kind in kinds_in(line)
