"""A recording as one interactive page, which needs no network."""

import warnings
from pathlib import Path

from glassformer.errors import GlassformerWarning
from glassformer.render.page.answer import pack_view, stored_views
from glassformer.render.page.backward import describe_backward
from glassformer.render.page.blanks import without_answers
from glassformer.render.page.contents import budget_for, choose_contents, default_steps
from glassformer.render.page.description import describe
from glassformer.render.page.document import document
from glassformer.render.page.store import Store, pack_json
from glassformer.tracing.recording import Recording


def write(recording: Recording, names: list[str] | None, path: Path) -> None:
    path.write_bytes(whole_page(recording, names))


def whole_page(recording: Recording, names: list[str] | None) -> bytes:
    recording = without_answers(recording)
    shown = names or default_steps(recording)
    description = describe(recording, shown)
    # The step graph repeats itself from layer to layer, so it compresses well.
    graph = {
        key: description.pop(key) for key in ("steps", "parameters", "sublayers", "operations")
    }
    graph["backward"] = describe_backward(recording, shown)
    description["graph"] = pack_json(graph).blob
    description["views"] = stored_views(recording)
    budget = budget_for(recording, shown)
    store = Store(budget - len(document(description, [])))
    for view in description["views"]:
        store.add(pack_view(view, recording), leaving=budget // 2)
    notice, worked = choose_contents(recording, shown, store, budget)
    if notice:
        warnings.warn(notice, GlassformerWarning, stacklevel=3)
    contents = {"arrays": store.entries, "notice": notice, "workedRows": worked}
    return document(description | contents, store.blobs)
