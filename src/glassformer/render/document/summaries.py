"""What a stack did in all its layers, and the model's answer: alike in documents and terminals."""

from collections.abc import Iterator

from glassformer.render.document.blocks import Block, Heading, Paragraph, Table, Tables
from glassformer.render.document.numbers import printed
from glassformer.render.document.tables import short
from glassformer.render.titles import plural
from glassformer.steps.step import Step
from glassformer.text.visible import visible
from glassformer.tracing.answer import traced_answer
from glassformer.tracing.attention import heard_words, rollout
from glassformer.tracing.axis import Patches
from glassformer.tracing.recording import Recording
from glassformer.tracing.routing import routings

_MOST_CHOICES, _MOST_CELLS, _FEWEST_TOKENS = 2, 128, 5
_LISTED = 6


def summaries_after(recording: Recording, step: Step) -> Iterator[Block]:
    """Those that follow this step, if any do."""
    if (step.part, step.role) == ("end", "output"):
        yield from _routing(recording, step.stack)
        yield from _rollout(recording, step.stack)
    if step.name == list(recording.table)[-1]:
        if recording.config.headless:
            yield from _vector(recording, step)
        elif recording.config.output_function == "span":
            yield from _answer(recording)
        elif recording.whole == "sound" and recording.output is not None:
            yield from _transcript(recording, recording.output)


def _routing(recording: Recording, stack: str) -> Iterator[Block]:
    if not (found := routings(recording, stack)):
        return
    config, noun = recording.config, recording.rows[stack].noun
    choices = range(min(config.experts_per_token, _MOST_CHOICES))
    places = [(one, choice) for one in found for choice in choices]
    count = recording.unpadded(found[0].sublayer.steps["chosen"]).size(0)
    tokens = range(min(count, max(_FEWEST_TOKENS, _MOST_CELLS // len(places))))
    text = f"Each cell is one of the {config.experts} experts, and its share of the update."
    if dense := [n for n in range(recording.table.depth(stack)) if not config.of_layer(n).experts]:
        text += f" There are none in {plural('layer', len(dense))} {', '.join(map(str, dense))}."
    cut = {
        plural(noun): (len(tokens), count),
        "choices": (len(choices), config.experts_per_token),
    }
    if parts := [f"the first {n} of {of:,} {what}" for what, (n, of) in cut.items() if n < of]:
        text += f" Shown: {', '.join(parts)}."
    rows = [f"layer {one.sublayer.layer}, choice {choice}" for one, choice in places]
    cells = [
        [f"{one.experts[t, choice]} ({printed(one.shares[t, choice].item(), 2)})" for t in tokens]
        for one, choice in places
    ]
    columns = [short(recording.row_label(stack, t)) for t in tokens]
    yield Heading(2, f"{stack.capitalize()}: which {noun} went to which expert")
    yield Paragraph(text)
    yield Tables([Table("", "expert (share)", rows, columns, cells)])


def _rollout(recording: Recording, stack: str) -> Iterator[Block]:
    layers = rollout(recording) if isinstance(recording.rows[stack], Patches) else []
    if len(layers) < recording.table.depth(stack):
        return
    shares = layers[-1][0, 1:]
    best = shares.topk(min(_LISTED, len(shares))).indices.tolist()
    listed = ", ".join(f"{recording.row_label(stack, n + 1)} ({shares[n]:.1%})" for n in best)
    yield Heading(2, "Where the class token looks")
    yield Paragraph(
        "Following attention through all layers gives an estimate, called rollout, of how much "
        f"the class token takes from each patch. It takes most from {listed}. A figure "
        "(-o attention.png) draws this over the picture."
    )


def _vector(recording: Recording, step: Step) -> Iterator[Block]:
    vectors = recording.values[step.name]
    (rows, size), whose = vectors.shape, f"the whole {recording.whole}"
    if "token" in step.axes:
        whose = f"each of the {rows:,} {plural(recording.rows[step.stack].noun, rows)}"
    numbers = [printed(one, 3) for one in vectors[0, :_LISTED].tolist()]
    if size > _LISTED:
        numbers.append("…")
    yield Heading(2, "The model's result")
    yield Paragraph(
        f"This model gives no labels or words, but a vector of {size:,} numbers for {whose}. "
        f"{'The first' if rows > 1 else 'It'} has a length of {vectors[0].norm():.3f}:"
    )
    yield Paragraph(f"({', '.join(numbers)})")


def _answer(recording: Recording) -> Iterator[Block]:
    yield Heading(2, "The answer")
    if (answer := traced_answer(recording)) is None:
        yield Paragraph("There is no context to find it in. Give one with --pair.")
        return
    start, end = (
        f"“{recording.row_label('encoder', answer.tokens[at])}” ({printed(answer.logits[at], 2)})"
        for at in (0, -1)
    )
    yield Paragraph(f"In the context, the best span starts at {start} and ends at {end}:")
    yield Paragraph(f"“{visible(answer.text)}”")


def _transcript(recording: Recording, text: str) -> Iterator[Block]:
    yield Heading(2, "The transcript" if recording.own_output else "The target")
    if words := heard_words(recording):
        times = ", ".join(f"“{visible(word.text)}” {word.start:.2f}" for word in words)
        yield Paragraph(f"By cross-attention, the words start at these seconds: {times}.")
    yield Paragraph(f"“{visible(text)}”")
