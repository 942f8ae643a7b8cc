"""Reading an open page, and the recordings that the tests read."""

import json
from decimal import ROUND_HALF_EVEN, ROUND_HALF_UP, Decimal
from pathlib import Path

from glassformer.tracing.text import record_text
from tests.helpers import random_checkpoint

_SCRIPT = Path(__file__).with_name("reader.js").read_text(encoding="utf-8")
_LEARNED = {"positions": "learned", "scale_embeddings": False, "attention_bias": True}
_PRE_NORM = {"norm_placement": "pre", "output_bias": False}
_ROTARY = {**_PRE_NORM, "positions": "rotary", "scale_embeddings": False}
_CLASSIFIER = {"num_labels": 3, "tie_output": False}

# Each has the mechanisms of its namesake.
SHAPES = {
    "paper": ("encoder-decoder", {"encoder_layers": 1, "d_model": 20, "zero_start_id": 1}),
    "bert": (
        "encoder",
        {**_LEARNED, "segments": 2, "embedding_norm": True, "activation": "gelu"}
        | {"output_transform": True, "encoder_layers": 1},
    ),
    "gpt2": ("decoder", {**_LEARNED, **_PRE_NORM, "activation": "gelu_tanh", "decoder_layers": 1}),
    "t5": (
        "encoder-decoder",
        {**_PRE_NORM, "positions": "relative", "norm": "rms", "gated": True, "activation": "swish"}
        | {"scale_scores": False, "scale_output": True, "encoder_layers": 1, "decoder_layers": 1},
    ),
    "marian": ("decoder", {"positions": "sinusoidal_halves", "decoder_layers": 1}),
    "nllb": (
        "decoder",
        {"positions": "sinusoidal_halves", "sinusoid_offset": 2, "sinusoid_endpoint": True}
        | {"decoder_layers": 1},
    ),
    "qwen": (
        "decoder",
        {**_ROTARY, "norm": "rms", "heads": 6, "kv_heads": 2, "d_head": 6, "qk_norm": True}
        | {"rotary_scaling": "yarn", "rotary_factor": 4.0, "window": 3, "window_layers": (1,)},
    ),
    "pythia": (
        "decoder",
        {**_ROTARY, "d_head": 10, "rotary_fraction": 0.4, "parallel_residual": True}
        | {"attention_bias": True, "decoder_layers": 1},
    ),
    "sentiment": (
        "encoder",
        {**_CLASSIFIER, "pooling": "first", "output_transform": True, "output_activation": "tanh"},
    ),
    "topics": ("decoder", {**_CLASSIFIER, "pooling": "last", "output_function": "sigmoid"}),
    "names": ("encoder", _CLASSIFIER),
}


def recording_of(shape="paper", text="a bad face.", target="fed a", edits=None, steps=None, **more):
    kind, sizes = SHAPES[shape]
    checkpoint = random_checkpoint(kind, **sizes | more)
    target = target if kind == "encoder-decoder" else None
    return record_text(checkpoint, text, target, edits=edits, steps=steps)


def number(text):
    return Decimal(text.replace("−", "-").replace("∞", "Infinity"))


def is_rounding_of(text, value):
    """Whether the digits are right to the last one. An exact half may go either way."""
    shown, true = number(text), Decimal(float(value))
    if not (shown.is_finite() and true.is_finite()):
        return str(shown) == str(true)
    by_hand = round(true, 11).quantize(shown, ROUND_HALF_UP)
    return shown in (true.quantize(shown, ROUND_HALF_EVEN), by_hand)


def cut_tokens(page):
    """Those of which a box hides a part that no scrolling brings into sight."""
    return page.evaluate(
        """() => [...document.querySelectorAll("main .token")].filter((token) => {
        const text = new Range();
        text.selectNodeContents(token);
        const ink = text.getBoundingClientRect();
        for (let box = token; box; box = box.parentElement) {
            const [edge, { overflowX }] = [box.getBoundingClientRect(), getComputedStyle(box)];
            const past = [edge.top - box.scrollTop - ink.top];
            if (!["auto", "scroll"].includes(overflowX)) {
                past.push(ink.bottom - edge.bottom, edge.left - ink.left, ink.right - edge.right);
            }
            if (ink.width && overflowX !== "visible" && Math.max(...past) > 1) return true;
        }
    }).map((token) => token.textContent)"""
    )


class Reader:
    def __init__(self, page):
        self.page = page
        self.settle()

    def settle(self):
        self.page.wait_for_selector("main[aria-busy=false]:not(:has([aria-busy=true]))")

    def visit_all(self, addresses, measure=False):
        """With `measure`, `hidden` is the most pixels that anything has to scroll."""
        return json.loads(self.page.evaluate(_SCRIPT, [list(addresses), measure]))

    def visit(self, address):
        return self.visit_all([address])[0]

    def look(self):
        return self.visit(self.address)

    def click(self, selector):
        self.page.locator(selector).first.click()
        self.settle()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.settle()

    def texts(self, selector):
        return self.page.locator(selector).all_text_contents()

    @property
    def address(self):
        return self.page.evaluate("location.hash")[1:]
