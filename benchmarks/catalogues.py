"""Real programs' messages through `glassformer translate`, with gettext's own check as the judge.

    python benchmarks/catalogues.py -m google-t5/t5-small --show

The messages are the English originals in the German catalogues that the system's packages have
installed. It needs gettext's programs.
"""

import argparse
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import polib

HEADER = {
    "Content-Type": "text/plain; charset=UTF-8",
    "Plural-Forms": "nplurals=2; plural=n != 1;",
}
PLURAL_SHARE, DIRECTIVE_SHARE = 0.1, 0.5  # of the sample; the rest has neither


def output_of(*command: object, given: str = "") -> str:
    done = subprocess.run(list(map(str, command)), input=given.encode(), capture_output=True)
    return done.stdout.decode(errors="replace")


def installed(folder: Path) -> list[polib.POEntry]:
    """Each message once. The iso_ catalogues list countries and languages, and have no messages."""
    found = {}
    for file in sorted(folder.glob("*.mo")):
        if not file.name.startswith("iso_"):
            text = output_of("msgunfmt", "--no-wrap", "--force-po", file)
            found |= {entry.msgid: entry for entry in polib.pofile(text, encoding="utf-8")}
    return list(found.values())


def with_format_flags(entries: list[polib.POEntry]) -> None:
    """A compiled catalogue has lost them, so xgettext reads the messages as a program's source."""
    for language, is_python in (("C", False), ("Python", True)):
        chosen = {one.msgid: one for one in entries if ("%(" in one.msgid) == is_python}
        calls = (
            f'ngettext("{polib.escape(one.msgid)}", "{polib.escape(one.msgid_plural)}", n);'
            if one.msgid_plural
            else f'gettext("{polib.escape(one.msgid)}");'
            for one in chosen.values()
        )
        options = "--from-code=UTF-8", "--force-po", "-o-", "-"
        template = output_of("xgettext", "-L", language, *options, given="\n".join(calls))
        for entry in polib.pofile(template, encoding="utf-8"):
            if entry.msgid in chosen and not chosen[entry.msgid].flags:
                chosen[entry.msgid].flags = entry.flags


def sample(entries: list[polib.POEntry], size: int, seed: int) -> polib.POFile:
    random.Random(seed).shuffle(entries)
    plurals = [one for one in entries if one.msgid_plural][: round(PLURAL_SHARE * size)]
    singles = [one for one in entries if not one.msgid_plural]
    directives = [one for one in singles if one.flags][: round(DIRECTIVE_SHARE * size)]
    others = [one for one in singles if not one.flags][: size - len(plurals) - len(directives)]
    catalogue = polib.POFile()
    catalogue.metadata = HEADER
    for entry in plurals + directives + others:
        entry.msgstr, entry.msgstr_plural = "", {0: "", 1: ""} if entry.msgid_plural else {}
        catalogue.append(entry)
    return catalogue


def faults(file: Path, work: Path) -> list[str]:
    command = ["msgfmt", "--check-format", "--use-fuzzy", "-o", work / "out.mo", file]
    done = subprocess.run(command, capture_output=True, text=True)
    lines = done.stderr.splitlines() if done.returncode else []
    return lines[:-1] or lines  # the last is their count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("-m", "--model", help="default: the starter")
    parser.add_argument("--catalogues", type=Path, default=Path("/usr/share/locale/de/LC_MESSAGES"))
    parser.add_argument("--size", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--show", action="store_true", help="print the undelivered messages")
    parser.add_argument("--keep", type=Path, metavar="FILE", help="save the translated catalogue")
    options = parser.parse_args()
    entries = installed(options.catalogues)
    with_format_flags(entries)
    catalogue = sample(entries, options.size, options.seed)
    if len(catalogue) < options.size:
        sys.exit(f"{options.catalogues} has too few messages. Install git, coreutils and apt.")

    with tempfile.TemporaryDirectory() as work:
        source, control = Path(work, "source.po"), Path(work, "control.po")
        target = options.keep or Path(work, "target.po")
        catalogue.save(str(source))
        command = [sys.executable, "-m", "glassformer", "translate", "-i", source, "-o", target]
        model = ["-m", options.model] if options.model else []
        done = subprocess.run([*command, *model], capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        result = polib.pofile(str(target))
        refused = faults(target, Path(work))
        # To show that the check can fail: the same messages, with no percent sign.
        for entry in catalogue:
            entry.msgstr = entry.msgid.replace("%", "")
            entry.msgstr_plural = dict.fromkeys(
                entry.msgstr_plural, entry.msgid_plural.replace("%", "")
            )
        catalogue.save(str(control))
        caught = faults(control, Path(work))

    left = [one for one in result if not (one.msgstr or any(one.msgstr_plural.values()))]
    flagged = [one for one in result if "glassformer:" in one.tcomment]
    if options.show:
        for entry in left:
            print(f"{entry.msgid!r}\n    " + entry.tcomment.replace("\n", "\n    "))
    print(*refused, sep="\n", end="\n" if refused else "")
    formats, plurals = (
        sum(bool(getattr(x, name)) for x in catalogue) for name in ("flags", "msgid_plural")
    )
    print(f"{len(result):,} of {len(entries):,} messages: {formats:,} formats, {plurals} plurals")
    print(f"Delivered as translated  {1 - len(left) / len(result):7.2%}")
    print(f"Flagged                  {len(flagged) / len(result):7.2%}")
    print(f"Faults that msgfmt finds {len(refused):7,}  ({len(caught):,} once each % is taken out)")
    sys.exit(bool(refused))


if __name__ == "__main__":
    main()
