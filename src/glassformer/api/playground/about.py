"""The playground's page, and models as its scripts read them."""

from collections.abc import Sequence
from typing import Any

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.codes import language_name
from glassformer.questions.backward import why_no_loss
from glassformer.questions.masks import masks_of
from glassformer.render.page.playground import playground_page as playground_page

_PROMPT = "When Mary and John went to the store, John gave a drink to"
_ANIMAL = "The animal did not cross the street because it was too {}."
_STOPPED = "The {} stopped because it was tired."
# A text, and one that differs from it in a word
_EXAMPLES = {
    # The starter gets both right, and half of its cross-attention's heads matter to the first.
    "translation": (_STOPPED.format("horse"), _STOPPED.format("dog")),
    "language": (_PROMPT, _PROMPT.replace("John gave", "Mary gave")),
    "labels": ("Anna loved every minute in Paris.", "Anna hated every minute in Paris."),
    "vectors": (_ANIMAL.format("tired"), _ANIMAL.format("wide")),
    "answers": ("Where does Anna live?", "Where does Tom live?"),
}
_CONTEXT = "Anna lives in Paris with two cats. Her brother Tom has moved to Rome."


def _kind(checkpoint: Checkpoint) -> str:
    config = checkpoint.config
    if config.encoder_input != "tokens":
        return config.encoder_input
    if checkpoint.writes_text:
        return "translation" if config.is_encoder_decoder else "language"
    if config.output_function == "span":
        return "answers"
    return "labels" if config.num_labels else "vectors"


def describe_model(
    name: str, checkpoint: Checkpoint, pairs: Sequence[tuple[str, str]], example: str | None = None
) -> dict[str, Any]:
    kind = _kind(checkpoint)
    examples: Sequence[str] = _EXAMPLES.get(kind, ())
    fills_blanks = kind == "vectors" and not checkpoint.config.headless
    if fills_blanks and (masks := masks_of(checkpoint.source_tokenizer)):
        examples = [f"The capital of {land} is {masks[0]}." for land in ("France", "Italy")]
    sides = [dict.fromkeys(side) for side in zip(*pairs, strict=True)]
    return {
        "name": name,
        "kind": kind,
        "chat": checkpoint.chat_template is not None,
        "hasLoss": not why_no_loss(checkpoint),
        "examples": [example] if example else examples,
        "context": _CONTEXT if kind == "answers" else None,
        "seconds": checkpoint.audio and checkpoint.audio.seconds,
        "languages": [[[code, language_name(code)] for code in side] for side in sides],
        "pair": pairs[0] if pairs else None,
    }
