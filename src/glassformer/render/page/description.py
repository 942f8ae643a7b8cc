"""Everything that the page knows apart from its arrays: steps, tokens and summaries, as JSON."""

import re
from dataclasses import asdict
from functools import lru_cache
from typing import Any

from latex2mathml.converter import convert

from glassformer.render.page.media import describe_media
from glassformer.render.page.summaries import (
    nearest_tokens,
    predictions,
    special_places,
)
from glassformer.steps.operations import MOST_TERMS, OPERATIONS, variant_of
from glassformer.steps.step import Step, Sublayer
from glassformer.steps.table import shape_of
from glassformer.text.visible import visible
from glassformer.tracing.answer import traced_answer
from glassformer.tracing.arithmetic import settings_of
from glassformer.tracing.lesson import Lesson
from glassformer.tracing.masks import mask_of
from glassformer.tracing.recording import Recording

_STEP_FIELDS = (
    *("name", "role", "owner", "part", "stack", "layer", "sublayer", "title", "sentence"),
    *("axes", "operation", "operands", "function"),
)


def describe(recording: Recording, shown: list[str]) -> dict[str, Any]:
    config, lesson, table = recording.config, recording.lesson, recording.table
    steps = [step for step in table.values() if step.stack in recording.rows]
    formulas = list(dict.fromkeys(step.latex for step in steps))
    answer = traced_answer(recording)
    variants = dict.fromkeys(variant_of(step, config) for step in steps)
    return {
        "title": visible(lesson.title if lesson else recording.text[:80] or recording.model_name),
        "model": visible(recording.model_name),
        "text": visible(recording.text, keep="\n"),
        "output": recording.output and visible(recording.output, keep="\n"),
        "ownOutput": recording.own_output,
        "arguments": visible(recording.arguments, keep="\n"),
        "config": asdict(config) | {"d_head": config.d_k, "kv_heads": config.groups},
        "labels": [recording.label_name(index) for index in range(config.num_labels)],
        "parameterCount": parameter_count(recording),
        "stacks": {stack: _stack(recording, stack) for stack in recording.rows},
        "steps": [
            describe_step(recording, s) | {"formula": formulas.index(s.latex)} for s in steps
        ],
        "parameters": [vars(one) for one in table.parameters.values()],
        "sublayers": [_sublayer(one) for one in table.sublayers.values()],
        "formulas": [mathml(latex) for latex in formulas],
        "operations": {key: [one._asdict() for one in OPERATIONS[key]] for key in variants},
        "mostTerms": MOST_TERMS,
        "shown": shown,
        "predictions": predictions(recording),
        "answer": answer and {"text": visible(answer.text), "tokens": list(answer.tokens)},
        "lesson": lesson and _lesson(recording, lesson),
        **describe_media(recording),
    }


def parameter_count(recording: Recording) -> int:
    """A tied matrix counts once."""
    return sum({one.data_ptr(): one.numel() for one in recording.parameters.values()}.values())


@lru_cache(maxsize=256)
def mathml(latex: str) -> str:
    text = convert(latex, display="block")
    text = text.replace(' xmlns="http://www.w3.org/1998/Math/MathML"', "")
    # As identifiers they get no space around them, and a cos θ would read "acosθ".
    return re.sub(r"<mi>(sin|cos)</mi>", r'<mo lspace="0.17em" rspace="0.17em">\1</mo>', text)


def describe_step(recording: Recording, step: Step) -> dict[str, Any]:
    values, mask = recording.values.get(step.name), mask_of(recording, step)
    lengths = {stack: len(rows) for stack, rows in recording.rows.items()}
    return {field: getattr(step, field) for field in _STEP_FIELDS} | {
        "keyStack": step.key_stack,
        "variant": variant_of(step, recording.config),
        "settings": settings_of(recording, step),
        "mask": mask and {"name": mask.name, "window": mask.window},
        "shape": shape_of(step, recording.config, lengths) if values is None else values.shape,
        "edited": step.name in recording.edited,
    }


def _sublayer(sublayer: Sublayer) -> dict[str, Any]:
    fields = {field: getattr(sublayer, field) for field in ("name", "stack", "layer", "kind")}
    return fields | {"addend": sublayer.addend.name}


def _stack(recording: Recording, stack: str) -> dict[str, Any]:
    labels = recording.row_labels(stack)
    return {
        "ids": recording.token_ids(stack),
        "noun": recording.rows[stack].noun,
        "tokens": labels,
        "special": special_places(recording, stack),
        "segments": recording.segments(stack) or [0] * len(labels),
        "nearest": nearest_tokens(recording, stack),
    }


def _lesson(recording: Recording, lesson: Lesson) -> dict[str, Any]:
    return {
        "note": visible(lesson.note, keep="\n"),
        "decimals": lesson.decimals,
        "rounded": lesson.rounded,
        "exercise": bool(lesson.blanks),
        "questions": {name: sorted(cells) for name, cells in lesson.questions.items()},
        "seeded": sorted(lesson.seeded),
    }
