"""The thing to verify, built from a class or a factory at small sizes."""

import dis
import inspect
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map

from glassformer.checks.arguments import COMMON, MODEL, code_of, guess, guess_setting, overrides
from glassformer.checks.calling import (
    CallError,
    call,
    describe,
    global_of,
    is_required,
    name_of,
    parameters_of,
    required_names,
    result_text,
    roles_of,
    settings_for,
    tensors_in,
    try_each,
)
from glassformer.checks.names import role_of
from glassformer.checks.weights import borrow
from glassformer.errors import InputError

_CONFIG = re.compile(r"(?i)\w*(config|cfg|args|hparams)|conf|params|opt")
_ABSENT = "(no such field)"
_LEFT_TRAINING = (
    "It calls a module that is in training mode. It ran as after eval(), with no dropout."
)
_LEAST = {"pad": 0, "heads": 1}  # a smaller width is an axis, and would test nothing
_OWNER = MODEL | {"d_model": 24, "heads": 3, "kv_heads": 3}  # of a method
_BUILD_IT = "Build it yourself, and verify the object or a function that returns it."


class Subject:
    """`sizes` are offered to a constructor by role, and `in_order` to names that say nothing."""

    def __init__(self, thing: Any, sizes: Mapping[str, Any], in_order: Sequence[str] = ()) -> None:
        if not callable(thing):
            raise InputError(
                f"Cannot verify a {type(thing).__name__}. Give a function, a class or a module."
            )
        self.remarks: list[str] = []
        self._offered: dict[str, Any] = {}
        self.target = self._built(thing, {**sizes, **COMMON}, in_order)
        self._owner = getattr(self.target, "__self__", self.target)  # if the target is a method
        self.module = self._owner if isinstance(self._owner, nn.Module) else None
        for layer in self.module.modules() if self.module and "layers" not in sizes else ():
            if isinstance(layer, nn.LazyLinear):
                layer(torch.zeros(layer.out_features))
        self.weights = borrow(self._owner)
        self.device = next((one.device for one in self.weights.values()), torch.device("cpu"))
        self._libraries = ["torch"] if self.module is not None else _libraries(self.target)
        self.is_numpy = self._libraries[0] == "numpy"

    def _built(self, thing: Any, values: Mapping[str, Any], in_order: Sequence[str]) -> Any:
        if isinstance(thing, nn.Module):
            return thing
        if owner := _class_of_method(thing):
            return getattr(self._built(owner, _OWNER | COMMON, ()), thing.__name__)
        is_class, required = inspect.isclass(getattr(thing, "func", thing)), required_names(thing)
        builds = is_class or (
            "layers" in values and not role_of("".join(required[:1]), ["ids", "x"])
        )
        arguments = self._arguments(thing, values, in_order if is_class else (), builds)
        if not builds and not arguments.keys() >= set(required):
            return thing
        try:
            built = call(thing, arguments)
        except CallError as error:
            if required and not builds:
                return thing  # perhaps no factory, but a function of sizes that we misread
            raise CallError(*error.evidence.values(), advice=_BUILD_IT) from error.__cause__
        if not is_class and not callable(built):
            self._offered = {}
            return thing
        if arguments:
            self.remarks.append(f"Built as {describe(thing, arguments)}.")
        return built if callable(built) or not in_order else getattr(built, "forward", built)

    def _arguments(
        self, maker: Any, values: Mapping[str, Any], in_order: Sequence[str], guesses: bool
    ) -> dict[str, Any]:
        roles, sizes = roles_of(maker, values), {**MODEL, **values}
        unnamed = [x for x in required_names(maker) if x not in roles and x not in overrides()]
        # Only a name that says nothing, such as `n` or `d1`, is given a size by its place.
        if all(len(name) < 3 for name in unnamed):
            roles = roles_of(maker, values, in_order)
        roles = {name: role for name in unnamed if (role := role_of(name, MODEL))} | roles
        arguments = settings_for(maker, roles, sizes)
        for name, value in arguments.items():
            self._offered[roles.get(name) or role_of(name, sizes) or name] = value
        function = maker.__init__ if inspect.isclass(maker) else maker
        for place, one in enumerate(parameters_of(maker)):
            if one.name in arguments or not is_required(one):
                continue
            if _CONFIG.fullmatch(one.name) or _CONFIG.fullmatch(name_of(one.annotation)):
                classes = _config_classes(maker, function, one.annotation)
                if kind := guess("config", [*classes[:1], None]):
                    arguments[one.name] = call(kind, self._arguments(kind, values, (), True))
                else:
                    arguments[one.name] = _AnyConfig(sizes, self._offered, code_of(function))
            elif guesses:
                where = f"{name_of(maker)}({place})"
                arguments[one.name] = guess_setting(one.name, code_of(function), sizes, call=where)
        return arguments

    def stated(self, role: str) -> int | None:
        """A size that it was built with, holds as an attribute, or reads from a global."""
        holders = [self._owner] if self.module is None else list(self.module.modules())
        # `dim` in torch's own modules is an axis.
        holders = [one for one in holders if not (_is_torchs(one) and hasattr(one, "dim"))]
        spaces = [getattr(one, "__dict__", {}) for one in holders]
        spaces += [getattr(self.target, "keywords", {}), _globals_read(self.target)]
        found = (
            value
            for space in spaces
            for name, value in space.items()
            if type(value) is int and value >= _LEAST.get(role, 2) and role_of(name, [role])
        )
        value: int | None = self._offered.get(role, next(found, None))
        return value

    @property
    def code(self) -> str:
        return code_of(getattr(self.target, "forward", getattr(self.target, "func", self.target)))

    def run(self, arguments: Mapping[str, Any]) -> tuple[list[Tensor], str]:
        """The arrays that it returns, and the call that gave them."""

        def attempt(library: str) -> tuple[list[Tensor], str]:
            handed = {name: self._as_argument(value, library) for name, value in arguments.items()}
            with torch.no_grad(), self._evaluating():
                result = call(self.target, handed)
            called = describe(self.target, handed)
            if not (tensors := tensors_in(result)):
                raise CallError(called, f"{result_text(result)}, not an array.")
            return [one.detach().to("cpu", copy=True) for one in tensors], called

        return try_each(self._libraries, attempt, most=1)[0][1]

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        """A function may call a module that is out of our reach, and left in training mode."""
        training: list[nn.Module] = []

        def switch(module: nn.Module, _: object) -> None:
            if module.training:
                training.append(module)
                module.training = False

        try:
            with nn.modules.module.register_module_forward_pre_hook(switch):
                yield
        finally:
            for module in training:
                module.training = True
        if training and _LEFT_TRAINING not in self.remarks:
            self.remarks.append(_LEFT_TRAINING)

    def result(
        self, arguments: Mapping[str, Any], shape: Sequence[int | None]
    ) -> tuple[Tensor, str]:
        """The first array of this shape that it returns. None stands for any size."""
        tensors, called = self.run(arguments)
        for tensor in tensors:
            if tensor.ndim == len(shape) and all(
                n in (None, m) for n, m in zip(shape, tensor.shape, strict=True)
            ):
                return tensor.float(), called
        expected = "×".join(str(size or "width") for size in shape)
        raise CallError(called, f"{result_text(tuple(tensors))}, where {expected} was expected.")

    def _as_argument(self, value: Any, library: str) -> Any:
        """A copy, since their code may work in place."""
        if type(value) in (dict, tuple):
            return tree_map(lambda one: self._as_argument(one, library), value)
        if not isinstance(value, Tensor):
            return value
        fresh = value.clone(memory_format=torch.contiguous_format)
        return fresh.numpy() if library == "numpy" else fresh.to(self.device)


class _AnyConfig:
    """Stands in for a config of an unknown class, as `config.n_embd` or `config["n_embd"]`."""

    def __init__(self, values: Mapping[str, Any], asked: dict[str, Any], code: str) -> None:
        self._values, self._asked, self._code = values, asked, code

    def __getattr__(self, name: str) -> Any:
        if name in overrides():
            return overrides()[name]
        if name.startswith("_"):
            raise AttributeError(name)
        if role := role_of(name, self._values):
            return self._asked.setdefault(role, self._values[role])
        if (value := guess_setting(name, self._code, self._values, _ABSENT)) is _ABSENT:
            raise AttributeError(f"the config has no '{name}'")
        return value

    __getitem__ = __getattr__

    def get(self, name: str, default: Any = None) -> Any:
        return getattr(self, name, default)

    def __repr__(self) -> str:
        return "<small sizes>"


def _config_classes(maker: Any, function: Any, annotation: Any) -> list[type]:
    """By the argument's annotation, or by the custom that GPT's is called GPTConfig."""
    names = re.findall(r"\w+", str(annotation))[-1], f"{name_of(maker)}Config"
    known = annotation, *(global_of(function, name) for name in names)
    return [
        x
        for x in known
        if inspect.isclass(x) and x.__module__ not in ("inspect", "builtins", "typing")
    ]


def _class_of_method(thing: Any) -> type | None:
    if not inspect.isfunction(thing) or [one.name for one in parameters_of(thing)][:1] != ["self"]:
        return None
    owner = global_of(thing, thing.__qualname__.partition(".")[0])
    return owner if inspect.isclass(owner) else None


def _is_torchs(thing: Any) -> bool:
    return type(thing).__module__.startswith("torch.")


def _globals_read(target: Any) -> dict[str, Any]:
    function = getattr(target, "func", target)
    if not inspect.isroutine(function):
        function = getattr(function, "forward", type(function).__call__)
    code = dis.get_instructions(function.__code__) if hasattr(function, "__code__") else ()
    return {x.argval: global_of(function, x.argval) for x in code if x.opname == "LOAD_GLOBAL"}


def _libraries(target: Any) -> list[str]:
    """The kinds of array to hand it, the likelier first."""
    read = _globals_read(target).values()
    used = {one.__name__.partition(".")[0] for one in read if inspect.ismodule(one)}
    return ["numpy", "torch"] if "numpy" in used and "torch" not in used else ["torch", "numpy"]
