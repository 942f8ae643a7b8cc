"""The four views around a pass, and the models that each suits."""

from typing import Any

from glassformer.core.config import Config
from glassformer.questions.cache import follow_cache
from glassformer.questions.cost import count_cost
from glassformer.text.tokenizing import replay
from glassformer.tracing.recording import Recording

VIEWS = ("tokens", "search", "cache", "cost")


def obstacle(view: str, config: Config) -> str | None:
    """Why such a model has no such view."""
    if view == "tokens" and not config.vocab_size:
        return "it reads pictures, which are cut into patches and have no ids"
    if view in ("search", "cache") and (not config.decoder_layers or config.num_labels):
        return "it reads its input in one pass, and writes nothing token by token"
    return None


def views_of(recording: Recording) -> list[str]:
    """Those that `view_of` can give, once the recording has any search that suits it."""
    lesson = recording.lesson
    if not recording.tokenizers or (lesson and lesson.blanks):  # they would give answers away
        return [] if lesson else ["cost"]
    suited = [view for view in VIEWS if not obstacle(view, recording.config)]
    return [view for view in suited if view != "tokens" or recording.texts or lesson]


def view_of(view: str, recording: Recording) -> dict[str, Any]:
    """As `--json` prints it. It reads none of the recording's values."""
    stack, found = next(iter(recording.rows)), recording.search
    if view == "tokens":
        texts = recording.texts or [" ".join(recording.tokens[stack])]
        found = replay(recording.tokenizers[stack], texts, recording.token_ids(stack))
    elif view == "cache":
        found = follow_cache(recording)
    elif view == "cost":
        found = count_cost(recording.config, {x: len(y) for x, y in recording.rows.items()})
    else:
        assert found is not None
        found = {"texts": list(recording.texts), **found}
    text, pair = recording.pair or (recording.text, None)
    output = recording.output if view in ("cache", "cost") else None
    return {"model": recording.model_name, "text": text, "pair": pair, "output": output, **found}
