"""One way to run any model: batches of ids in, (B, T, V) out, with masks in its own form."""

import copy
import re
from functools import cached_property
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from glassformer.checks import calling
from glassformer.checks.arguments import fill, guess
from glassformer.checks.inside.tape import Tape
from glassformer.checks.mask_forms import MaskForm, causal_mask
from glassformer.checks.names import role_of
from glassformer.checks.subject import Subject
from glassformer.checks.weights import Snapshot

SOURCE_TOKENS, TOKENS = 6, 7  # the smallest models in use read 8 tokens
SPECIAL_IDS = 4  # the lowest ids often mean padding, start, end and unknown

_ROLES = ("use_cache", "cache", "offset", "positions", "lengths", "mask", "segments", "target")
_SETS_UP_CACHE = re.compile("(set_?up|set|init|allocate|enable)_(kv_?)?caches?")
_TARGET_SIDE = re.compile("tgt|trg|target|dec|self|causal|look_?ahead|subsequent")
_ONLY_PADDING = re.compile("pad|len|^(decoder_)?attention_mask$")


class ProbeBatch(NamedTuple):
    ids: Tensor  # for the stack that gives the logits
    source: Tensor  # for the first stack, which may be the same

    def __str__(self) -> str:
        ids, source = (str(x[0].tolist() if len(x) == 1 else x.tolist()) for x in self)
        return ids if ids == source else f"source {source}, target {ids}"


class _Stages(nn.Module):
    """For a model that has no forward, and leaves its caller to encode, decode and project."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model: Any = model

    def forward(self, src: Tensor, tgt: Tensor, src_mask: Tensor, tgt_mask: Tensor) -> Any:
        memory, given = self.model.encode(src, src_mask), {}
        for name in (one.name for one in calling.parameters_of(self.model.decode)):
            mask = src_mask if re.match("src|enc|mem", name) else tgt_mask
            given[name] = mask if "mask" in name else memory if role_of(name, ["memory"]) else tgt
        return getattr(self.model, "project", nn.Identity())(self.model.decode(**given))


class Harness:
    # How the model is called, which convention.py finds out
    two_stacks = sequence_first = False
    with_labels = False  # some score every position only when they are given labels
    pad = 0
    table: Tensor | None = None  # of embeddings, for a part that takes vectors

    def __init__(self, subject: Subject, vocabulary: int) -> None:
        model, self.subject, self.vocabulary = subject.target, subject, vocabulary
        has_stages = type(model).forward is nn.Module.forward and hasattr(model, "decode")
        self.model = model = _Stages(model) if has_stages else model
        self.causal, self.forms = True, dict[str, MaskForm | None]()  # for each group of masks
        self.required = calling.required_names(model)
        self.roles = roles = calling.roles_of(model, (*_ROLES, "ids"), ("ids", "target"))
        names = [x.name for x in calling.parameters_of(model) if not isinstance(x.default, bool)]
        self.masks = [name for name in names if roles.get(name) in ("lengths", "mask")]
        inputs = [name for role in ("ids", "target") for name in names if roles.get(name) == role]
        if not inputs:
            raise calling.CallError(calling.describe(model, {}), "Its forward takes no ids.")
        self.first, self.second, *_ = *inputs, ""
        setups = (getattr(model, x) for x in dir(type(model)) if _SETS_UP_CACHE.fullmatch(x))
        self.setup = next(setups, None)
        self.is_set_up = bool(self.setup) and guess("setup", [False, True])
        may_remember = self.setup or {"use_cache", "cache", "offset"} & {*roles.values()}
        self._fresh = Snapshot(model) if may_remember else None

    def but(self, **convention: Any) -> Self:
        vars(other := copy.copy(self)).update(convention)
        return other

    @property
    def groups(self) -> dict[str, list[str]]:
        """The mask arguments that hide the source's padding, the ids' padding, and the future."""
        found: dict[str, list[str]] = {}
        for name in self.masks:
            group = "padding" if _ONLY_PADDING.search(name) else "pairs"
            is_target = _TARGET_SIDE.search(name) or name.startswith(self.second.rstrip("s"))
            if self.two_stacks and not is_target:
                group = "source" if group == "padding" else "source pairs"
            if self.two_stacks or not re.search("^encoder_attention|memory|cross", name):
                found.setdefault(group, []).append(name)
        if names := found.pop("source pairs", None):  # beside a padding mask, it hides nothing
            found.setdefault("source", names)
        return found

    def batch(self, rows: int = 1, shift: int = 0) -> ProbeBatch:
        """Ordinary tokens, as distinct as the vocabulary allows. `shift` gives other ones."""
        first = SPECIAL_IDS if self.vocabulary > 2 * SPECIAL_IDS else 0
        words = torch.tensor([n for n in range(first, self.vocabulary)[:40] if n != self.pad])
        words = words[torch.randperm(len(words), generator=torch.Generator().manual_seed(1))]
        ids, source = (
            words[(torch.arange(rows * tokens) + start) % len(words)].view(rows, tokens)
            for tokens, start in ((TOKENS, shift), (SOURCE_TOKENS, shift + 3))
        )
        return ProbeBatch(ids, source if self.two_stacks else ids)

    @cached_property
    def tape(self) -> Tape:
        return Tape(lambda: self.run(self.batch()), self.subject.weights, self.batch())

    def run(self, batch: ProbeBatch) -> Tensor:
        """With gradients on, as in training: without them torch.nn takes other paths."""
        torch.default_generator.manual_seed(0)  # so that stray dropout drops the same values
        return self.logits(batch).detach()

    def logits(self, batch: ProbeBatch) -> Tensor:
        self.reset(len(batch.ids), self.is_set_up)
        given = self.arguments(batch, 0, self.is_set_up)
        return self.logits_in(calling.call(self.model, given), given, *batch.ids.shape)

    def reset(self, rows: int, sets_up: bool) -> None:
        """Empties any cache that the model keeps."""
        if self._fresh:
            self._fresh.restore()
        if self.setup and sets_up:
            calling.call(self.setup, fill(self.setup, {"batch": rows, "max_length": 16}))

    def logits_in(self, result: Any, given: dict[str, Any], rows: int, tokens: int) -> Tensor:
        for x in calling.tensors_in(result):
            if x.ndim == 2 and len(x) == rows * tokens:
                x = x.unflatten(0, (tokens, rows) if self.sequence_first else (rows, tokens))
            for order in ((0, 1, 2), (1, 0, 2), (0, 2, 1)) if x.ndim == 3 else ():
                if x.is_floating_point() and (y := x.permute(order)).shape[:2] == (rows, tokens):
                    # The Annotated Transformer leaves its last layer for the caller to apply.
                    head = self.model._modules.get("generator")
                    shapes = [p.shape for p in head.parameters() if p.ndim == 2] if head else []
                    is_left = shapes and shapes[0][0] != shapes[0][1] == y.size(2)
                    return (head(y) if head and is_left else y).float().cpu()
        outcome = f"{calling.result_text(result)}, not a row of logits for each id."
        raise calling.CallError(calling.describe(self.model, given), outcome)

    def arguments(self, batch: ProbeBatch, start: int, with_places: bool) -> dict[str, Any]:
        ids, source = ((x.T if self.sequence_first else x).contiguous().clone() for x in batch)
        given = dict.fromkeys(self.required) | fill(self.model, {})
        given[self.first] = source if self.two_stacks else ids
        given |= {} if self.table is None else {self.first: self.table[ids]}
        given |= {self.second: ids} if self.two_stacks or self.with_labels else {}
        places = torch.arange(start, start + batch.ids.size(1))
        for name, role in self.roles.items():
            if role in ("offset", "positions") and (with_places or name in self.required):
                given[name] = start if role == "offset" else places[None if "ids" in name else ...]
            elif role == "segments" and name in self.required:
                given[name] = torch.ones_like(source)
        for group, form in self.forms.items():
            for name in self.groups[group] if form else ():
                keys = batch.source if group == "source" else batch.ids
                queries = batch.ids if re.search("memory|cross", name) else keys
                seen = (keys != self.pad)[:, None].expand(-1, queries.size(1), -1)
                if form and group == "pairs" and "query" in form.axes:
                    seen = seen | ("padding" in self.groups or "batch" not in form.axes)
                    seen = seen & causal_mask(keys.size(1)) if self.causal else seen
                is_count = self.roles[name] == "lengths"
                given[name] = seen[:, -1].sum(-1) if is_count else form and form.written(seen)
        device = self.subject.device
        return {k: v.to(device) if isinstance(v, Tensor) else v for k, v in given.items()}
