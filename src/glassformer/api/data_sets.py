"""What the methods of `Model` that take a whole data set are given, and what they return."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from glassformer.api.data_files import PAIR_COLUMNS, read_pairs, read_texts
from glassformer.api.lists import spread
from glassformer.api.progress import with_progress
from glassformer.errors import InputError
from glassformer.questions.activations import Activations, Request, collect
from glassformer.questions.many import quietly
from glassformer.questions.patch import Choice, Pair, patch_activations
from glassformer.questions.prompt import Prompt
from glassformer.questions.top_texts import top_texts as find_top_texts
from glassformer.steps.table import matching

MakePrompt = Callable[..., Prompt]


def activations(
    prompt: MakePrompt, options: Mapping[str, Any], steps: Any, progress: bool
) -> Activations:
    steps = list(steps) if isinstance(steps, Iterable) and not isinstance(steps, str) else [steps]
    if not steps or not all(isinstance(one, str) for one in steps):
        raise InputError("Name the steps to keep, such as '*.0.feed_forward.output'.")
    requests = _requests(prompt, options)
    if len({one.position is None for one in requests}) > 1:
        raise InputError("Give a position for every input, or for none.")
    table = requests[0].prompt.table
    kept = [table[name] for name in matching(table, steps)]
    return collect(requests, kept, with_progress if progress else quietly)


def top_texts(
    prompt: MakePrompt, options: Mapping[str, Any], progress: bool, **asked: Any
) -> dict[str, Any]:
    options, places = dict(options), None
    columns, encoding = options.pop("columns", None), options.pop("encoding", None)
    if isinstance(file := options["text"], str | PathLike):
        lines = read_texts(Path(file), columns, encoding)
        options["text"], places = list(lines.values()), [f"Line {n}" for n in lines]
    elif columns or encoding:
        raise InputError("columns and encoding go with a file of texts.")
    requests = _requests(prompt, options, places)
    return find_top_texts(requests, track=with_progress if progress else quietly, **asked)


def patch(
    prompt: MakePrompt, options: Mapping[str, Any], pairs: Any, by: str, progress: bool
) -> dict[str, Any]:
    options, lines = {name: _listed(given) for name, given in options.items()}, None
    named = [options.pop(name) or [] for name in ("sender", "receiver")]
    senders, receivers = (list(x) if isinstance(x, list | tuple) else [x] for x in named)
    choice = Choice(options.pop("edges"), senders, receivers)
    columns, encoding = options.pop("columns", None), options.pop("encoding", None)
    missing = [name for name in PAIR_COLUMNS if options[name] is None]
    if pairs is None and missing:
        needed = " and ".join("a text" if one == "text" else f"--{one}" for one in missing[-3:])
        raise InputError(f"patch needs {needed}; or give a file of them with --pairs.")
    if pairs is not None and tuple(missing) not in (PAIR_COLUMNS, PAIR_COLUMNS[:2]):
        raise InputError(
            "--pairs holds the texts, so give no text and no --versus. Give both --word and "
            "--instead for every pair, or neither to read each pair's own."
        )
    if isinstance(pairs, str | PathLike):
        lines = read_pairs(Path(pairs), len(missing), columns, encoding)
        pairs = lines.values()
    elif columns or encoding:
        raise InputError("--columns and --encoding go with a file in --pairs.")
    if pairs is not None:
        options |= _columns_of(pairs, missing)
    each, many = spread(options)
    if not each:
        raise InputError("There are no pairs. Give at least one.")
    places = [f"Line {n}" for n in lines or ()] or _indices(each)
    asked = []
    for own, place in zip(each, places, strict=True):
        versus, word, instead = (own.pop(name) for name in PAIR_COLUMNS[1:])
        asked.append(Pair(prompt(**own), versus, word, instead, place if many else ""))
    return patch_activations(asked, by, choice, with_progress if progress and many else quietly)


def _columns_of(rows: Any, names: Sequence[str]) -> dict[str, list[Any]]:
    columns: dict[str, list[Any]] = {name: [] for name in names}
    for index, row in enumerate(rows if isinstance(rows, Iterable) else [rows]):
        if isinstance(row, Mapping) and set(names) <= row.keys():
            row = [row[name] for name in names]
        if not isinstance(row, list | tuple) or len(row) != len(names):
            raise InputError(
                f"Each of pairs is ({', '.join(names)}), or a dict with those keys. "
                f"The one at index {index} is {row!r:.60}."
            )
        for name, cell in zip(names, row, strict=True):
            columns[name].append(cell)
    return columns


def _requests(
    prompt: MakePrompt, options: Mapping[str, Any], places: Sequence[str] | None = None
) -> list[Request]:
    each, _ = spread({name: _listed(given) for name, given in options.items()})
    if not each:
        raise InputError("There are no inputs. Give the model something to read.")
    requests = []
    for own, place in zip(each, places or _indices(each), strict=True):
        position, edits = own.pop("position", None), own.pop("edits", None)
        requests.append(Request(prompt(**own), place, position, edits))
    return requests


def _indices(items: Sequence[object]) -> list[str]:
    return [f"Index {n}" for n in range(len(items))]


def _listed(given: Any) -> Any:
    """A generator, or a data set's column, as a list."""
    is_known = isinstance(given, str | bytes | tuple | Mapping) or hasattr(given, "ndim")
    return list(given) if isinstance(given, Iterable) and not is_known else given
