"""A search that a test writes itself, in place of the model's."""

from contextlib import nullcontext


class Scripted:
    def __init__(self, outputs_of):
        self.outputs_of, self.waiting = outputs_of, []

    def add(self, sources, method, urgent=False):
        self.waiting += [(key, ids, method.decoding) for key, ids in sources.items()]

    def __iter__(self):
        while self.waiting:
            key, ids, decoding = self.waiting.pop(0)
            yield key, self.outputs_of(ids, decoding)


def replace_search(monkeypatch, outputs_of):
    """`outputs_of` takes one source's ids and the decoding, and gives its hypotheses."""
    monkeypatch.setattr(
        "glassformer.translation.sentences.Searches", lambda *_: nullcontext(Scripted(outputs_of))
    )
