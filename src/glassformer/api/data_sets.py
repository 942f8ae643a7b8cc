"""What the methods of `Model` that take a whole data set are given, and what they return."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from glassformer.api.lists import spread
from glassformer.api.progress import with_progress
from glassformer.errors import InputError
from glassformer.questions.activations import Activations, Request, collect
from glassformer.questions.many import quietly
from glassformer.questions.prompt import Prompt
from glassformer.steps.table import matching

MakePrompt = Callable[..., Prompt]


def activations(
    prompt: MakePrompt, options: Mapping[str, Any], steps: str | Sequence[str], progress: bool
) -> Activations:
    if not (steps := [steps] if isinstance(steps, str) else list(steps)):
        raise InputError("Name the steps to keep, such as '*.0.feed_forward.output'.")
    requests = _requests(prompt, options)
    if len({one.position is None for one in requests}) > 1:
        raise InputError("Give a position for every input, or for none.")
    table = requests[0].prompt.table
    kept = [table[name] for name in matching(table, steps)]
    return collect(requests, kept, with_progress if progress else quietly)


def _requests(prompt: MakePrompt, options: Mapping[str, Any]) -> list[Request]:
    each, _ = spread({name: _listed(given) for name, given in options.items()})
    if not each:
        raise InputError("There are no inputs. Give the model something to read.")
    noun, requests = "Input" if options["text"] is None else "Text", []
    for index, own in enumerate(each):
        position, edits = own.pop("position", None), own.pop("edits", None)
        requests.append(Request(prompt(**own), f"{noun} at index {index}", position, edits))
    return requests


def _listed(given: Any) -> Any:
    """A generator, or a data set's column, as a list."""
    is_known = isinstance(given, str | bytes | tuple | Mapping) or hasattr(given, "ndim")
    return list(given) if isinstance(given, Iterable) and not is_known else given
