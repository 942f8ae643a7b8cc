"""The thing to verify: built from a class or a factory, and copied so that theirs is untouched."""

import copy
import dis
import inspect
import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from glassformer.checks.calling import (
    CallError,
    UnknownArgumentsError,
    call,
    describe,
    error_text,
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
from glassformer.checks.names import SETTINGS, role_of
from glassformer.checks.sizes import COMMON, MODEL, overrides
from glassformer.errors import InputError

_CONFIG_NAMES = ("config", "cfg", "conf", "args", "hparams", "params", "opt")
_LEFT_TRAINING = (
    "It calls a module that is in training mode. It ran as after eval(), with no dropout."
)
_LEAST = {"pad": 0, "heads": 1}  # a smaller width is an axis, and would test nothing
_OWNER = MODEL | {"d_model": 24, "heads": 3}  # of a method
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
        self.target = _private_copy(self._built(thing, {**sizes, **COMMON}, in_order))
        self._owner = getattr(self.target, "__self__", self.target)  # if the target is a method
        self.module = self._owner if isinstance(self._owner, nn.Module) else None
        self.device = torch.device("cpu")
        if self.module is not None:
            self.module.float().eval()
            held = [*self.module.parameters(), *self.module.buffers()]
            self.device = held[0].device if held else self.device
        self._libraries = ["torch"] if self.module is not None else _libraries(self.target)
        self.is_numpy = self._libraries[0] == "numpy"

    def _built(self, thing: Any, values: Mapping[str, Any], in_order: Sequence[str]) -> Any:
        if isinstance(thing, nn.Module):
            return thing
        if owner := _class_of_method(thing):
            return getattr(self._built(owner, _OWNER | COMMON, ()), thing.__name__)
        is_class = inspect.isclass(getattr(thing, "func", thing))
        arguments = self._arguments(thing, values, in_order if is_class else ())
        required = required_names(thing)
        if missing := [name for name in required if name not in arguments]:
            if not is_class and ("layers" not in values or role_of(missing[0], ["ids"])):
                return thing
            raise UnknownArgumentsError(thing, missing)
        try:
            built = call(thing, arguments)
        except CallError as error:
            if required and not is_class and "layers" not in values:
                return thing  # perhaps no factory, but a function of sizes that we misread
            raise CallError(error.evidence["call"], error.evidence["outcome"], _BUILD_IT) from error
        if is_class and values.keys() >= _OWNER.keys() and not in_order:
            return built  # for its method
        if is_class and not callable(built) and hasattr(built, "forward"):
            built = built.forward
        if not callable(built):
            self._offered = {}
            return thing
        if arguments:
            self.remarks.append(f"Built as {describe(thing, arguments)}.")
        return built

    def _arguments(
        self, maker: Any, values: Mapping[str, Any], in_order: Sequence[str]
    ) -> dict[str, Any]:
        configs = [one for one in parameters_of(maker) if one.name in _CONFIG_NAMES]
        roles = roles_of(maker, values)
        unnamed = [x for x in required_names(maker) if x not in roles and x not in overrides()]
        # Only a name that says nothing, such as `n` or `d1`, is given a size by its place.
        if not configs and all(len(name) < 3 for name in unnamed):
            roles = roles_of(maker, values, in_order)
        others = {name: role for name in unnamed if (role := role_of(name, MODEL))}
        arguments = settings_for(maker, others | roles, {**MODEL, **values})
        known = {name: (others | roles).get(name) or role_of(name, SETTINGS) for name in arguments}
        self._offered |= {role: arguments[name] for name, role in known.items() if role}
        for one in filter(is_required, configs):
            kind = _config_class(maker, one.annotation)
            if kind is None:
                arguments[one.name] = _AnyConfig(values, self._offered)
            else:
                arguments[one.name] = call(kind, self._arguments(kind, values, ()))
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

    def arrays(self) -> dict[str, Tensor]:
        """Its weights by name. Each shares its memory with the copy that is being verified."""
        if self.module is not None:
            return {name: one.data for name, one in self.module.named_parameters()}
        return {
            name: torch.as_tensor(value).data
            for name, value in getattr(self._owner, "__dict__", {}).items()
            if isinstance(value, Tensor | np.ndarray) and "float" in str(value.dtype)
        }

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

    def result(self, arguments: Mapping[str, Any], shape: Sequence[int]) -> tuple[Tensor, str]:
        """The first array of this shape that it returns."""
        tensors, called = self.run(arguments)
        for tensor in tensors:
            if tensor.shape == tuple(shape):
                return tensor.float(), called
        expected = "×".join(map(str, shape))
        raise CallError(called, f"{result_text(tuple(tensors))}, where {expected} was expected.")

    def _as_argument(self, value: Any, library: str) -> Any:
        """A copy, since their code may work in place."""
        if not isinstance(value, Tensor):
            return value
        fresh = value.clone(memory_format=torch.contiguous_format)
        return fresh.numpy() if library == "numpy" else fresh.to(self.device)


class _AnyConfig:
    """Stands in for a config of an unknown class, as `config.n_embd` or `config["n_embd"]`."""

    def __init__(self, values: Mapping[str, Any], asked: dict[str, Any]) -> None:
        self._values, self._asked = values, asked

    def __getattr__(self, name: str) -> Any:
        if name in overrides():
            return overrides()[name]
        role = None if name.startswith("_") else role_of(name, self._values)
        if role is None:
            raise AttributeError(f"give the config's '{name}' with --set {name}=VALUE")
        return self._asked.setdefault(role, self._values[role])

    __getitem__ = __getattr__

    def __repr__(self) -> str:
        return "<small sizes>"


@contextmanager
def seeded_randomness() -> Iterator[None]:
    """Seeded within the block, so that a report repeats, and as it was afterwards."""
    python, numpy = random.getstate(), np.random.get_state()
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(gpus):
            random.seed(0)
            np.random.seed(0)
            torch.default_generator.manual_seed(0)
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def _private_copy(target: Any) -> Any:
    owner = getattr(target, "__self__", target)
    # deepcopy refuses a result that a module kept from its last pass, such as attention weights.
    kept = {
        id(value): value.detach().clone()
        for module in (owner.modules() if isinstance(owner, nn.Module) else ())
        for value in tree_leaves(vars(module))
        if isinstance(value, Tensor) and not value.is_leaf
    }
    try:
        return copy.deepcopy(target, kept)
    except Exception as error:
        advice = "Only a copy is ever verified. Give its class or a function that builds it."
        raise CallError(f"copy.deepcopy({name_of(target)})", error_text(error), advice) from error


def _config_class(maker: Any, annotation: Any) -> type | None:
    """By the argument's annotation, or by the custom that GPT's is called GPTConfig."""
    if inspect.isclass(annotation) and annotation not in (inspect.Parameter.empty, dict, Any):
        return annotation
    function = maker.__init__ if inspect.isclass(maker) else maker
    known = (global_of(function, name) for name in (str(annotation), f"{name_of(maker)}Config"))
    return next((one for one in known if inspect.isclass(one) and one is not dict), None)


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
