"""The thing to verify, built from a class or a factory at small sizes."""

import inspect
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from glassformer.checks import arguments, calling
from glassformer.checks.arguments import COMMON, MODEL, code_of, guess, guess_setting
from glassformer.checks.calling import CallError, call, global_of, name_of, required_names
from glassformer.checks.names import role_of
from glassformer.checks.weights import borrow
from glassformer.errors import InputError

_CONFIG = re.compile(r"(?i)\w*(config|cfg|args|hparams)|conf|params|opt")
_LEAST = {"pad": 0, "heads": 1, "kv_heads": 1}  # a smaller width is an axis


class Subject:
    """`sizes` are offered to a constructor by role, and `in_order` to names that say nothing."""

    def __init__(self, thing: Any, sizes: Mapping[str, Any], in_order: Sequence[str] = ()) -> None:
        if not callable(thing):
            kind = type(thing).__name__
            raise InputError(f"Cannot verify a {kind}. Give a function, a class or a module.")
        self.remarks, self.called, self._offered = list[str](), "", dict[str, Any]()
        owner = global_of(thing, getattr(thing, "__qualname__", "").partition(".")[0])
        if inspect.isclass(owner) and required_names(thing)[:1] == ["self"]:
            self.target = getattr(self._built(owner, MODEL, ()), thing.__name__)
        else:
            built = thing if isinstance(thing, nn.Module) else self._built(thing, sizes, in_order)
            self.target = built if callable(built) else getattr(built, "forward", built)
        self._owner = getattr(self.target, "__self__", self.target)  # if the target is a method
        self.module = self._owner if isinstance(self._owner, nn.Module) else None
        self.weights = borrow(self._owner)
        self.device = next((one.device for one in self.weights.values()), torch.device("cpu"))
        self.function = getattr(self.target, "forward", getattr(self.target, "func", self.target))
        self.code = code_of(self.function)
        names = getattr(getattr(self.function, "__code__", None), "co_names", ())
        self._globals = {} if self.module else {x: global_of(self.function, x) for x in names}
        used = {x.__name__[:5] for x in self._globals.values() if inspect.ismodule(x)}
        likely = "torch" not in used and ("numpy" in used or "torch" not in self.code)
        self.is_numpy = not self.module and guess("NumPy", [likely, not likely])

    def _built(self, thing: Any, sizes: Mapping[str, Any], in_order: Sequence[str]) -> Any:
        is_class, required = inspect.isclass(getattr(thing, "func", thing)), required_names(thing)
        builds = is_class or ("layers" in sizes and not role_of("".join(required[:1]), ["ids"]))
        sizes, built = {**sizes, **COMMON}, None
        with suppress(*() if builds else [CallError]):  # a function of sizes may be no factory
            if builds or arguments.fill(thing, sizes).keys() >= set(required):
                built = call(thing, given := self._arguments(thing, sizes, in_order))
        if not is_class and not callable(built):
            self._offered.clear()
            return thing
        self.remarks += [f"Built as {calling.describe(thing, given)}."] if given else []
        return built

    def _arguments(self, maker: Any, sizes: Mapping[str, Any], order: Sequence[str]) -> Any:
        required, everything = required_names(maker), {**MODEL, **sizes}
        # Only a name that says nothing, such as `n` or `d1`, is given a size by its place.
        order = order if all(len(x) < 3 or role_of(x, everything) for x in required) else ()
        given = {k: v for k, v in arguments.fill(maker, everything).items() if k in required}
        given |= arguments.fill(maker, sizes, order)
        roles = calling.roles_of(maker, everything) | calling.roles_of(maker, sizes, order)
        self._offered |= {role: given[name] for name, role in roles.items() if name in given}
        function = maker.__init__ if inspect.isclass(maker) else maker
        for one in calling.parameters_of(maker):
            hint = re.findall(r"\w+", str(one.annotation).removesuffix("| None"))[-1]
            fields = set(re.findall(rf"(?<![\w.]){one.name}\.(\w+)", code_of(function)))
            has_sizes = any(role_of(x, everything) for x in fields - set(dir(Tensor)))
            is_known = one.name in given and (not has_sizes or arguments.user_setting(one.name))
            if is_known or not (one.name in required or one.name == "config"):
                continue
            if not (has_sizes or _CONFIG.fullmatch(one.name) or _CONFIG.fullmatch(hint)):
                given[one.name] = guess_setting(one.name, code_of(function), everything)
                continue
            # By its annotation, or by the custom that GPT's is called GPTConfig
            known = [global_of(function, name) for name in (hint, f"{name_of(maker)}Config")]
            kinds = [x for x in known if inspect.isclass(x) and x not in (dict, str, Any)]
            kind = guess("config", [*kinds[:1], None])
            config = kind and call(kind, small := self._arguments(kind, sizes, ()))
            if not (kind and small):  # else it would be built at its own sizes, which may be vast
                config = _AnyConfig(everything, self._offered, code_of(function), config)
            given[one.name] = config
        return given

    def stated(self, role: str) -> int | None:
        """A size that it was built with, holds as an attribute, or reads from a global."""
        holders = list(self.module.modules()) if self.module else [self._owner]
        spaces = [getattr(x, "__dict__", {}) for x in holders if "Softmax" not in name_of(x)]
        spaces += [getattr(self.target, "keywords", {}), self._globals]
        sizes = (one for space in spaces for one in space.items() if type(one[1]) is int)
        found = (n for name, n in sizes if n >= _LEAST.get(role, 2) and role_of(name, [role]))
        return self._offered.get(role, next(found, None))

    def run(self, given: Mapping[str, Any]) -> list[Tensor]:
        """The arrays that it returns. It gets copies, since it may work in place."""

        def copied(x: Tensor) -> Any:
            x = x.clone(memory_format=torch.contiguous_format)
            return x.numpy() if self.is_numpy else x.to(self.device)

        given = tree_map_only(Tensor, copied, dict(given))
        self.called = calling.describe(self.target, given)
        with torch.no_grad():
            result = call(self.target, given)
        if not (tensors := calling.tensors_in(result)):
            raise CallError(self.called, f"{calling.result_text(result)}, not an array.")
        return [one.detach().to("cpu", copy=True) for one in tensors]

    def result(self, given: Mapping[str, Any], shape: Sequence[int]) -> Tensor:
        """The first array of this shape that it returns, where −1 stands for any width."""
        for x in (tensors := self.run(given)):
            if x.ndim and x.shape[:-1] == tuple(shape[:-1]) and shape[-1] in (-1, x.size(-1)):
                return x.float()
        outcome = f"{calling.result_text(tensors)}, where {tuple(shape)} was expected."
        raise CallError(self.called, outcome)


class _AnyConfig:
    """Stands in for a config of an unknown class, as `config.n_embd` or `config["n_embd"]`."""

    def __init__(self, sizes: Mapping[str, Any], asked: dict[str, Any], code: str, own: Any):
        self._sizes, self._asked, self._code, self._own = sizes, asked, code, own

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if given := arguments.user_setting(name):
            return given[0]
        if role := role_of(name, self._sizes):
            return self._asked.setdefault(role, self._sizes[role])
        if hasattr(self._own, name):
            return getattr(self._own, name)
        if (value := guess_setting(name, self._code, self._sizes, self)) is arguments.ABSENT:
            raise AttributeError(f"the config has no '{name}'")
        return value

    __getitem__ = __getattr__

    def __contains__(self, name: str) -> bool:
        return bool(arguments.user_setting(name) or role_of(name, self._sizes))

    def get(self, name: str, default: Any = None) -> Any:
        return getattr(self, name, default)

    def __repr__(self) -> str:
        return "<small sizes>"
