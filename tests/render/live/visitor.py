"""A user of a live page, who can also ask its worker what the page's scripts ask."""

import base64
import json
from dataclasses import replace
from urllib.parse import urlencode

import msgspec
import numpy as np
import pytest
import torch

from glassformer.api.directions import Direction
from glassformer.api.playground.passes import ForwardPass
from glassformer.api.playground.requests import TraceRequest
from tests.server.visitor import Visitor

_ASK = """async ([route, requests]) => {
    const { ask } = await import("page/server.js");
    const text = (bytes) => Array.from(bytes, (one) => String.fromCharCode(one)).join("");
    const packed = (_, one) => ArrayBuffer.isView(one)
        ? { type: one.constructor.name, bytes: btoa(text(new Uint8Array(one.slice().buffer))) }
        : one;
    const answers = [];
    for (const request of requests) {
        answers.push(await ask(route, request).catch(({ message }) => ({ refused: message })));
    }
    return JSON.stringify(answers, packed);
}"""
# The names whose shape or decimals differ from Python's, or whose numbers do by over a last digit
_DIFFERING = """async ([of, packed]) => {
    const { ask } = await import("page/server.js");
    const { numbersFrom, labelsFrom } = await import("page/packed.js");
    const [theirs, differing] = [JSON.parse(packed), []];
    const own = await ask("arrays", { of, names: Object.keys(theirs) });
    for (const [name, entry] of Object.entries(theirs)) {
        if (!entry.shape) {
            if (`${own[name]}` !== `${await labelsFrom(entry.blob)}`) differing.push(name);
            continue;
        }
        const { shape, decimals, values } = await numbersFrom(entry, entry.blob);
        const most = Math.max(1.01 * 10 ** -decimals, 1e-4);
        const isNear = (one, at) => one === own[name].values[at]
            || Math.abs(one - own[name].values[at]) < most * Math.max(1, Math.abs(one) / 100);
        const isAlike = `${[shape, decimals]}` === `${[own[name].shape, own[name].decimals]}`;
        if (!isAlike || !values.every(isNear)) differing.push(name);
    }
    return differing;
}"""


def _unpacked(found):
    if found.keys() == {"type", "bytes"}:
        dtype = found["type"].removesuffix("Array").lower()
        return np.frombuffer(base64.b64decode(found["bytes"]), dtype).astype(float)
    if found.keys() == {"shape", "values"}:
        return torch.from_numpy(found["values"]).view(found["shape"])
    return found


def request_for(text, changes=(), **more):
    return {"model": "any", "text": text, "chat": False, "changes": list(changes), **more}


def bare(checkpoint):
    """As a live page runs it: greedily, and with no stand-ins."""
    return replace(checkpoint, prose=False, decoding=checkpoint.decoding.override(beam=1))


def python_pass(checkpoint, request):
    """What the playground's server would make of it."""
    return ForwardPass(
        Direction("any", bare(checkpoint)), msgspec.convert(request, TraceRequest), None
    )


def assert_near(found, expected, where=""):
    """Of two JSON documents, whose numbers may differ in a last digit."""
    if isinstance(expected, dict):
        for key, one in expected.items():
            assert_near(found[key], one, f"{where}.{key}")
    elif isinstance(expected, list | tuple):
        assert len(found) == len(expected), where
        for n, (one, other) in enumerate(zip(found, expected, strict=True)):
            assert_near(one, other, f"{where}[{n}]")
    else:
        assert found == pytest.approx(expected, abs=1.1e-3), where


def assert_same_steps(found, expected, tolerance=1e-4):
    """Beyond 1, a number may be off by that share of itself, as float32 holds seven digits."""
    expected = {name: one.double() for name, one in expected.items()}
    torch.testing.assert_close(found, expected, atol=tolerance, rtol=tolerance)


class LiveVisitor(Visitor):
    def open(self, view="", **settings):
        """Without loading the model again."""
        script = """(address) => new Promise((done) => {
            addEventListener("hashchange", () => done(), { once: true });
            location.hash = address;
        })"""
        self.page.evaluate(script, f"{view}?{urlencode(settings)}")
        self.settle()
        return self

    def ask_all(self, route, requests):
        return json.loads(self.page.evaluate(_ASK, [route, requests]), object_hook=_unpacked)

    def ask(self, route, **request):
        return self.ask_all(route, [request])[0]

    def describe(self, request, backward=False):
        return self.ask("trace", of=request, names=[], backward=backward)["about"]

    def differing(self, request, packed):
        return self.page.evaluate(_DIFFERING, [request, json.dumps(packed)])

    def assert_like_the_server(self, checkpoint, request):
        """Every step to 1e-4, and all that the views read to its last digit."""
        python = python_pass(checkpoint, request)
        arrays = python.arrays()
        assert_same_steps(self.ask("exact", of=request)["steps"], arrays.recording.values)
        about, expected = self.describe(request), python.description(arrays)
        apart = "title", "model", "held", "views", "words", "warnings", "workedRows"
        assert_near(about, {key: one for key, one in expected.items() if key not in apart})
        names = [name for name in expected["held"] if not name.startswith("view#")]
        assert sorted(about["held"]) == names
        names = [name for name in names if name not in about["large"]]
        for name in about["large"]:
            names += [f"{name}#row 5 of 0", f"{name}#column 7 of 0"]
        assert self.differing(request, arrays.packed(names)) == []
