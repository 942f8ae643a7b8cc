"""The answer to a question, as a page that needs no network."""

from pathlib import Path
from typing import Any

import msgspec

from glassformer.questions.views import view_of, views_of
from glassformer.render.answers.blocks import Explanation
from glassformer.render.answers.views import EXPLAINERS
from glassformer.render.page.document import document
from glassformer.render.page.store import Packed, pack_json
from glassformer.tracing.recording import Recording


def answer_page(explanation: Explanation) -> bytes:
    return document(describe_answer(explanation), [], Path(__file__).parent)


def describe_answer(explanation: Explanation) -> dict[str, Any]:
    """As scripts/answer.js reads it."""
    described: dict[str, Any] = msgspec.to_builtins(explanation.printable())
    return described


def stored_views(recording: Recording) -> list[str]:
    """A search is there only if whoever had the model recorded it."""
    return [view for view in views_of(recording) if view != "search" or recording.search]


def pack_view(view: str, recording: Recording) -> dict[str, Packed]:
    """Under the name by which its tab asks for it."""
    explanation = EXPLAINERS[view](view_of(view, recording), recording.table)
    return {f"view#{view}": pack_json(describe_answer(explanation))}
