"""The beam as a tree, from the log of the real search, and greedy search beside it."""

import math
from collections.abc import Callable
from typing import Any

from glassformer.checkpoints.checkpoint import Checkpoint, Decoding
from glassformer.checkpoints.outputs import output_text
from glassformer.core.tap import NO_TAP, Tap
from glassformer.errors import ConfigError
from glassformer.generation.transcribe import transcribe, transcript_limit
from glassformer.inference.beam import NEAR, BeamStep, largest_divisor, length_divisor
from glassformer.inference.search import output_limit, search
from glassformer.tracing.axis import Frames
from glassformer.tracing.recorder import evaluating
from glassformer.tracing.recording import Recording

_WIDEST, _USUAL_BEAM = 32, 4
_CONTINUATION = 8  # tokens that a decoder-only model writes, since it has no natural end


def record_search(
    checkpoint: Checkpoint,
    recording: Recording,  # only for its input
    beam: int | None = None,
    max_tokens: int | None = None,
    new_tap: Callable[[], Tap] = lambda: NO_TAP,  # one for each search
) -> dict[str, Any]:
    own, config = checkpoint.decoding, checkpoint.config
    if beam is not None and not 1 <= beam <= _WIDEST:
        raise ConfigError(f"A tree has room for a beam of 1 to {_WIDEST}, not {beam:,}.")
    beam = beam or (min(own.beam, _WIDEST) if own.beam > 1 else _USUAL_BEAM)
    decoding = own.override(beam=beam, max_tokens=max_tokens, temperature=0.0)
    source = recording.token_ids(next(iter(recording.rows)))
    if not config.encoder_layers:
        source = source[:1] if recording.lesson else source  # an example fills its length
        room = config.max_length + 1 - len(source)
        if max_tokens and max_tokens > room:
            raise ConfigError(f"After this text there is room for --max-tokens {room:,} at most.")
        decoding = decoding.override(max_tokens=min(max_tokens or _CONTINUATION, room))

    def run(decoding: Decoding) -> dict[str, Any]:
        log, tap = list[BeamStep](), new_tap()
        if isinstance(sound := recording.rows.get("encoder"), Frames):
            asked = {"beam": decoding.beam, "max_tokens": max_tokens}
            *_, prompt, ids = transcribe(checkpoint, sound.inputs, **asked, tap=tap, log=log)
            limit = transcript_limit(checkpoint, sound.inputs, decoding, prompt)
        else:
            ids = search(checkpoint.transformer, [source], decoding, tap=tap, log=log)[0][0].ids
            prompt = source if decoding.start_id is None else [decoding.start_id]
            limit = output_limit(checkpoint.transformer, source, decoding)
        found = _tree(checkpoint, log, decoding, limit)
        assert found["outputs"][0]["ids"] == ids
        return found | {"start": recording.piece("decoder", prompt[-1]), "limit": limit}

    with evaluating(checkpoint.transformer):
        found = run(decoding)
        greedy = found if beam == 1 else run(decoding.override(beam=1))
    settings = {
        key: getattr(decoding, key) for key in ("length_penalty", "length_form", "stopping")
    }
    outcome = {"winner": found["outputs"][0], "greedy": greedy["outputs"][0]}
    return {"beam": beam, "own_beam": own.beam, **settings, "near": NEAR, **outcome, **found}


def _tree(
    checkpoint: Checkpoint, log: list[BeamStep], decoding: Decoding, limit: int
) -> dict[str, Any]:
    """`steps` has each step's candidates. A `parent` is a place among those of the step before."""
    steps: list[list[dict[str, Any]]] = []
    ended, kept = [], [0]
    for length, step in enumerate(log, 1):
        candidates = []
        for rank, (row, token, total) in enumerate(
            zip(step.rows, step.tokens, step.totals, strict=True)
        ):
            if not math.isfinite(total):  # the model's settings forbid this one, and all after it
                break
            ends, is_forced = token in decoding.end_ids, row in step.cut
            fate = "kept" if rank in step.kept and not ends else "pruned"
            if step is log[-1] and length < limit and not ends:
                fate = "open"  # when the search stopped
            if rank in step.ended:
                fate = "ended" if ends and not is_forced else "cut"
                ended.append((total / length_divisor(length, decoding), length, rank, is_forced))
            piece = checkpoint.target_tokenizer.any_piece(token)
            candidates.append(
                {"parent": kept[row], "token": piece, "id": token, "log_p": total, "fate": fate}
            )
        steps.append(candidates)
        kept = step.kept
    ended.sort(key=lambda one: -one[0])
    outputs = [_output(checkpoint, steps, *one, decoding) for one in ended[: decoding.beam + 1]]
    best = max((x["log_p"] for x in steps[-1] if x["id"] not in decoding.end_ids), default=None)
    stop: dict[str, Any] = {"reason": "limit" if len(log) >= limit else "full"}
    if len(log) < limit and best is not None and decoding.beam > 1:
        bound = best / float(largest_divisor(len(log), limit, decoding))
        if decoding.stopping != "beam_full":
            stop = {"reason": "hopeless", "log_p": best, "best_possible": bound}
    return {"outputs": outputs, "ended": len(ended), "stop": stop, "steps": steps}


def _output(
    checkpoint: Checkpoint,
    steps: list[list[dict[str, Any]]],
    score: float,
    length: int,
    rank: int,
    is_forced: bool,  # an end that the model did not choose is left off
    decoding: Decoding,
) -> dict[str, Any]:
    path = [rank]
    for candidates in steps[length - 1 : 0 : -1]:
        path.append(candidates[path[-1]]["parent"])
    path.reverse()
    nodes = [candidates[at] for candidates, at in zip(steps, path, strict=False)]
    written = nodes[:-1] if is_forced else nodes
    ids = [one["id"] for one in written]
    return {
        "text": output_text(checkpoint, ids).strip(" "),
        "ids": ids,
        "tokens": [one["token"] for one in written],
        "log_ps": [one["log_p"] for one in written],
        "log_p": nodes[-1]["log_p"],
        "length": length,
        "divisor": length_divisor(length, decoding),
        "score": score,
        "path": path,
    }
