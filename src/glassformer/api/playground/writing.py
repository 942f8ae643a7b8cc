"""One step of a language model, with what temperature and top-p make of it."""

from typing import Any

import torch

from glassformer.api.playground.requests import NextTokenRequest, check_request
from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.inputs import Preprocessor, checked_ids, require_fit
from glassformer.inference.decoders import Engine
from glassformer.inference.sampling import sampling_probabilities
from glassformer.inference.stepper import Stepper
from glassformer.text.visible import token_label, visible
from glassformer.tracing.cells import as_decoding_tap

_LISTED = 10


@torch.inference_mode()
def next_token(checkpoint: Checkpoint, request: NextTokenRequest) -> dict[str, Any]:
    of, changes, temperature = request.of, request.of.changes, request.temperature
    config, tokenizer = checkpoint.config, checkpoint.target_tokenizer
    checkpoint.require(checkpoint.writes_text and not config.encoder_layers, "step")
    check_request(config, of)
    given = Preprocessor(checkpoint).read(of.text, chat=of.chat).ids
    written = checked_ids(request.written, len(tokenizer))
    ids = require_fit(checkpoint, given + written, "The text")
    decoding = checkpoint.decoding.override(temperature=temperature, top_k=0, top_p=request.top_p)
    engine = Engine(checkpoint.transformer, as_decoding_tap(config, changes))
    stepper = Stepper(engine, [given], decoding, len(written) + 1)
    for one in ids[len(given) :]:
        stepper.append(torch.tensor([one], device=stepper.device))
    own = (logits := stepper.logits())[0].softmax(dim=-1).cpu()[: len(tokenizer)]
    logits = stepper.constrain(logits).cpu()[:, : len(tokenizer)]
    greedy = torch.zeros_like(own).index_fill(0, logits.argmax(), 1)
    chances = sampling_probabilities(logits, decoding)[0] if temperature else greedy
    drawn = int(chances.multinomial(1))

    def described(one: int) -> dict[str, Any]:
        return {"id": one, "token": token_label(tokenizer.any_piece(one))}

    best = logits[0].topk(min(_LISTED, len(own))).indices.tolist()
    text = "".join(tokenizer.stream(written, () if of.chat else given))
    return {
        "text": visible(text, keep="\n"),
        "written": list(map(described, written)),
        "ended": bool(written) and written[-1] in decoding.end_ids,
        "candidates": [
            described(x) | {"p": float(own[x]), "chance": float(chances[x])} for x in best
        ],
        "kept": int(chances.count_nonzero()),
        "drawn": drawn,
    }
