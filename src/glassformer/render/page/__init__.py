"""A recording as one interactive page, which needs no network."""

import warnings
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from glassformer.errors import GlassformerWarning
from glassformer.render.page.answer import pack_view, stored_views
from glassformer.render.page.backward import describe_backward
from glassformer.render.page.blanks import without_answers
from glassformer.render.page.contents import budget_for, choose_contents, default_steps
from glassformer.render.page.description import describe
from glassformer.render.page.document import document
from glassformer.render.page.store import Packed, Store, pack_json
from glassformer.tracing.recording import Recording


class Screen(NamedTuple):
    """What the playground shows. Its page opens on that, and finds room for it first."""

    about: Mapping[str, Any]  # more of the description
    arrays: Iterable[Mapping[str, Packed]]  # by priority; each group is kept whole or left out
    steps: Collection[str]


def write(recording: Recording, names: list[str] | None, path: Path) -> None:
    path.write_bytes(whole_page(recording, names))


def whole_page(
    recording: Recording, names: list[str] | None, screen: Screen | None = None
) -> bytes:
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
    description |= screen.about if screen else {}
    budget = budget_for(recording, shown)
    store = Store(budget - len(document(description, [])))
    for arrays in screen.arrays if screen else ():
        store.add(arrays, leaving=budget // 3)
    for view in description["views"]:
        store.add(pack_view(view, recording), leaving=budget // 2)
    notice, worked = choose_contents(recording, shown, store, budget, screen and screen.steps)
    if notice:
        warnings.warn(notice, GlassformerWarning, stacklevel=3)
    contents = {"arrays": store.entries, "notice": notice, "workedRows": worked}
    return document(description | contents, store.blobs)
