"""The answer to a question, as a page that needs no network."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from glassformer.render.answers.blocks import Explanation
from glassformer.render.page.document import document


def answer_page(explanation: Explanation) -> bytes:
    return document(describe_answer(explanation), [], Path(__file__).parent)


def describe_answer(explanation: Explanation) -> dict[str, Any]:
    """As scripts/answer.js reads it."""
    return asdict(explanation.printable())
