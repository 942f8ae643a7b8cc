"""Writing one token at a time: the likeliest, or a drawn one."""

from collections.abc import Container, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from glassformer.checkpoints.checkpoint import Decoding
from glassformer.inference.ranking import best
from glassformer.inference.stepper import Stepper, close_gaps


def sampling_probabilities(logits: Tensor, decoding: Decoding) -> Tensor:
    """softmax(logits / temperature), kept to the top k and then to the top p of the mass."""
    logits = (logits.double() - logits.amax(dim=-1, keepdim=True)) / decoding.temperature
    if 0 < decoding.top_k < logits.size(-1):
        logits = logits.masked_fill(logits < logits.topk(decoding.top_k).values[:, -1:], -torch.inf)
    if decoding.top_p < 1:
        ranked, order = logits.softmax(dim=-1).sort(descending=True)
        beyond = ranked.cumsum(dim=-1) - ranked >= decoding.top_p
        logits = logits.masked_fill(beyond.scatter(-1, order, beyond), -torch.inf)
    return logits.softmax(dim=-1)


def write_tokens(
    stepper: Stepper,
    most_tokens: Sequence[int],
    generator: torch.Generator | None = None,
    watched: Container[int] = (),  # the inputs whose loops are to be stopped
) -> Iterator[dict[int, int]]:
    """At each step, the next token of every input that has not ended or reached its limit."""
    decoding, ends = stepper.decoding, stepper.decoding.end_ids
    active, limits = list(range(len(most_tokens))), np.array(most_tokens)
    while True:
        stepper.stop_loops(active, limits, watched)
        logits = stepper.constrain(stepper.logits())
        if decoding.temperature:  # drawn on the CPU, so that a seed means the same everywhere
            probabilities = sampling_probabilities(logits.cpu(), decoding)
            tokens = probabilities.multinomial(1, generator=generator)[:, 0].to(logits.device)
        else:
            tokens = best(logits)
        written = dict(zip(active, tokens.tolist(), strict=True))
        if decoding.end_at_limit:
            written = {
                index: token
                for index, token in written.items()
                if token in ends or not stepper.must_end(limits[index])
            }
        stepper.append(tokens)
        if written:
            yield written

        length = stepper.written
        going = [
            row
            for row, index in enumerate(active)
            if length < limits[index] and written[index] not in ends
        ]
        if not going:
            return
        if len(going) < len(active):
            going = close_gaps(going)
            rows = torch.tensor(going, device=stepper.device)
            stepper.reorder(rows, rows)
            active = [active[row] for row in going]
