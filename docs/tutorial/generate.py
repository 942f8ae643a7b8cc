"""Writes docs/tutorial.md, docs/circuit.md and their pictures by running what they show.

Run it from the repository's root: python -m docs.tutorial.generate [--slow]
"""

import io
import json
import os
import shlex
import sys
from collections.abc import Callable
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from string import Template
from unittest.mock import patch

import jinja2
import torch

from glassformer.api.answer import Answer
from glassformer.checkpoints.loading import load_checkpoint
from glassformer.cli import main
from glassformer.render.answers.patch import explain
from glassformer.render.figure.answer import picture as figure
from glassformer.tracing.recording import Recording
from glassformer.tracing.text import record_text

HERE = Path(__file__).parent
BERT, T5 = "google-bert/bert-base-uncased", "google-t5/t5-small"
TIRED = "The animal did not cross the street because it was too tired."
WIDE = "The animal did not cross the street because it was too wide."
FRENCH = "translate English to French: "
_VARIABLES = {"BERT": BERT, "T5": T5, "TIRED": TIRED, "WIDE": WIDE, "FRENCH": FRENCH}
GPT2 = "openai-community/gpt2"
_GIVING = "When Mary and John went to the store, {} gave a drink to"
_VARIABLES |= {"GPT2": GPT2, "JOHN": _GIVING.format("John"), "MARY": _GIVING.format("Mary")}
PAGES = {"tutorial": (BERT, T5), "circuit": (GPT2,)}  # and the models that each needs


def run(command: str) -> str:
    """What `glassformer COMMAND` prints into a pipe."""
    arguments = [Template(word).substitute(_VARIABLES) for word in shlex.split(command)]
    return printed_by(partial(main, arguments), command)


def printed_by(call: Callable[[], None], what: str) -> str:
    printed, told = io.StringIO(), io.StringIO()
    plain = {"COLUMNS": "90", "TTY_COMPATIBLE": "0", "NO_COLOR": "1"}
    with patch.dict(os.environ, plain), redirect_stdout(printed), redirect_stderr(told):
        try:
            call()
        except SystemExit as stop:
            if stop.code:
                raise RuntimeError(f"{what} failed: {told.getvalue()}") from stop
    return "\n".join(line.rstrip() for line in printed.getvalue().splitlines())


output_of = cache(run)


def console(command: str, first: str = "", until: str | None = None) -> str:
    """The command with its output, from the line that starts with `first` to before `until`."""
    return _excerpt(command, output_of(command), first, until)


def slow(folder: Path, again: bool, command: str, name: str, first: str, graph: str = "") -> str:
    """As `console`, for a patch that takes too long for a test. Its `--json` is kept in a file."""
    kept = HERE / f"{name}.json"
    if again:
        kept.write_text(json.dumps(json.loads(run(f"{command} --json"))) + "\n", "utf-8")
    answer = Answer(json.loads(kept.read_text("utf-8")), explain, load_checkpoint(GPT2).config)
    output = printed_by(answer.show, command)
    if not graph:
        return _excerpt(command, output, first)
    whole = answer.explanation
    drawn = [replace(x, title="", note="", blocks=()) for x in whole.sections if x.charts]
    alone = replace(
        whole, title="", summary="", facts=replace(whole.facts, facts=()), sections=drawn
    )
    (folder / f"{name}.png").write_bytes(figure(alone, "png"))
    return (
        f"{_excerpt(f'{command} -o {name}.png', output, first)}\n\n![{graph}](tutorial/{name}.png)"
    )


def _excerpt(command: str, output: str, first: str, until: str | None = None) -> str:
    output = "\n" + output
    start = output.index(f"\n{first}")
    part = output[start : output.index(f"\n{until}", start) if until else None].strip("\n")
    skipped = "…\n" if start else ""
    return f"```console\n$ glassformer {command}\n{skipped}{part}\n```"


def picture(folder: Path, command: str, name: str, description: str) -> str:
    with chdir(folder):
        run(f"{command} -o {name}")
    return (
        f"```console\n$ glassformer {command} -o {name}\n```\n\n![{description}](tutorial/{name})"
    )


def python(names: dict[str, object], caller: Callable[[], str]) -> str:
    code, printed = caller().strip(), io.StringIO()
    with redirect_stdout(printed):
        exec(code, names)
    return f"```python\n{code}\n```\n\n```text\n{printed.getvalue()}```\n"


def nearest_words(*words: str) -> str:
    recording = record_text(load_checkpoint(BERT), TIRED, steps=["encoder.embedding"])
    rows = []
    for word in words:
        vector = recording.values["encoder.embedding"][recording.tokens["encoder"].index(word)]
        cosines = torch.cosine_similarity(recording.parameters["encoder.E"], vector[None])
        rows.append([word, *_best(recording, "encoder", cosines, 5)[1:]])
    return _table(["Token", "Nearest", "2nd", "3rd", "4th"], rows)


def greedy_steps(last: int) -> str:
    recording = record_text(load_checkpoint(T5), TIRED, steps=["probabilities"], prefix=FRENCH)
    steps = zip(recording.tokens["decoder"], recording.values["probabilities"], strict=True)
    rows = [[f"`{token}`", *_best(recording, "decoder", row, 2)] for token, row in steps]
    return _table(["Has just written", "Writes next", "Runner-up"], rows[-last:])


def _best(recording: Recording, stack: str, scores: torch.Tensor, count: int) -> list[str]:
    values, ids = (part.tolist() for part in scores.topk(count))
    return [f"`{recording.label(stack, i)}` {v:.2f}" for v, i in zip(values, ids, strict=True)]


def _table(headings: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows))


def page(name: str, pictures: Path, again: bool = False) -> str:
    """The page's text. Its pictures are written into the folder `pictures`."""
    template = jinja2.Template(
        (HERE / f"{name}.md.j2").read_text("utf-8"),
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    return template.render(
        _VARIABLES,
        console=console,
        picture=partial(picture, pictures),
        slow=partial(slow, pictures, again),
        python=partial(python, {}),
        nearest_words=nearest_words,
        greedy_steps=greedy_steps,
    )


if __name__ == "__main__":
    for name in PAGES:
        (HERE.parent / f"{name}.md").write_text(
            page(name, HERE.resolve(), "--slow" in sys.argv), "utf-8"
        )
