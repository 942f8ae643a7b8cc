"""A model or a worked example as a page that runs in a browser, or as an ONNX graph."""

from functools import partial
from pathlib import Path

from glassformer.api.playground.about import describe_model
from glassformer.checkpoints.languages import with_languages
from glassformer.checkpoints.loading import load_checkpoint
from glassformer.checkpoints.onnx_graph import write_onnx
from glassformer.examples import load_example, record_example
from glassformer.render.page.live import require_possible, write_live
from glassformer.render.page.live.facts import example_facts, model_facts
from glassformer.text.visible import visible
from glassformer.tracing.rounding import rounded

_EXAMPLE_LENGTH = 12  # tokens that a reader may type into a worked example
_STARTER_CREDIT = (
    "The model learnt from the sentences of Tatoeba's contributors (tatoeba.org), and from "
    "t5-small's translations of them. Its weights are under CC BY 2.0 FR."
)


def export_onnx(name: str | None, path: Path) -> None:
    checkpoint = load_checkpoint(name)
    write_onnx(checkpoint.transformer, path, checkpoint.name)


def export_page(name: str | None, path: Path, languages: tuple[str | None, str | None]) -> Path:
    """Returns the page to open."""
    checkpoint = with_languages(load_checkpoint(name), *languages)
    require_possible(checkpoint.transformer, checkpoint.name)
    # Without its folders, since a page is shared
    title = Path(name).resolve().name if name and Path(name).exists() else name or "starter"
    model = describe_model(visible(title), checkpoint, [])
    if name in (None, "starter"):
        model["credit"] = _STARTER_CREDIT
    return write_live(checkpoint.transformer, model_facts(checkpoint, model), path)


def export_example(name: str, path: Path, decimals: int, round_steps: bool) -> Path:
    example = load_example(name, _EXAMPLE_LENGTH)
    require_possible(example.transformer, example.title)
    trains = example.labels is not None
    recording = record_example(example, decimals=decimals, round_steps=round_steps, train=trains)
    carry = partial(rounded, decimals=decimals) if round_steps else None
    facts = example_facts(example, recording)
    # As on its other pages, without the spare positions
    facts["about"]["parameterCount"] = load_example(name).checkpoint.parameter_count
    return write_live(example.transformer, facts, path, carry)
