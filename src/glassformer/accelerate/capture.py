"""Watching a stack's forward pass once, so that the kernels can repeat it without Python.

The model stays defined in `core/` alone. A pass that does anything unknown here is refused.
"""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from itertools import count
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from glassformer import kernels
from glassformer.accelerate.copies import (
    CopiedWeights,
    HalfKeys,
    Int8Weights,
    MergedWeights,
    matrices_of,
)
from glassformer.accelerate.rules import (
    arbitrary,
    check_capped,
    check_rotary,
    reach_of,
    require,
    rotary_kinds,
    table_of,
)
from glassformer.core.attention import Attention, Context, MultiHeadAttention
from glassformer.core.config import Config
from glassformer.core.experts import ExpertLinear, Experts
from glassformer.core.lora import LoRALinear
from glassformer.core.rotary import Rotary
from glassformer.core.stack import Stack
from glassformer.core.tap import NO_TAP
from glassformer.kernels.linear import Int8Matrix, float_matrix
from glassformer.kernels.replay import UNLIMITED, Instruction, Operation, Program, RowPositions

TOKENS = 3
_ELEMENTWISE = {
    "add": Operation.ADD,
    "mul": Operation.MULTIPLY,
    "relu": Operation.RELU,
    "gelu": Operation.GELU,
    "silu": Operation.SWISH,
}
# These change no number. Where a view changes the layout, the operation that reads it notices.
_HARMLESS = {"__get__", "size", "numel", "view", "reshape", "transpose", "flatten", "unflatten"}

_Operands = tuple[bool, tuple[int, ...]]  # whether they are of the memory, and their numbers


@dataclass(frozen=True)
class CapturedPass:
    tokens: Program
    memory: Program  # what depends on the encoder's output alone, and so runs once
    token_bytes: int  # of keys and values, in the record of a token
    source_bytes: int
    halves: bool  # whether they are 16-bit floats
    rotaries: list[Rotary]  # one for each table of angles
    weights: list[object]  # kept alive, since the programs hold only their addresses


def capture(stack: Stack) -> CapturedPass:
    """Raises a CaptureError that says why, if the kernels would not give what the pass gives."""
    require(all(map(kernels.supports, stack.parameters())), "its weights are not float32 on a CPU")
    with torch.inference_mode(False), torch.no_grad(), ExitStack() as hooks:
        check_rotary(stack)
        for module in stack.modules():
            if isinstance(module, Attention) and module.cap:
                check_capped(module, stack.config.max_length)
            elif isinstance(module, Experts):
                _check_experts(stack, module)
        x, memory = (stand_in(stack.config.d_model) for _ in range(2))
        recorder = InstructionRecorder(stack.config, x, memory, int8_matrices(stack))
        recorder.attach(stack, hooks)
        with recorder:
            output = stack(x, memory=memory)
        return recorder.finish(output)


def int8_matrices(module: nn.Module) -> dict[int, list[Int8Matrix]]:
    """By the `id` of the weight that they stand for."""
    int8 = (one for one in module.modules() if isinstance(one, Int8Weights))
    return {id(one.weight): one.quantised() for one in int8}


def _check_experts(stack: Stack, experts: Experts) -> None:
    """Which operations experts perform depends on the numbers, so their results are compared."""
    x = arbitrary(1, TOKENS, stack.config.d_model)
    recorder = InstructionRecorder(stack.config, x, stand_in(x.size(-1)), {})
    with recorder:
        output = recorder.mix_experts(experts, x)
    found = recorder.finish(output).tokens.run(x[0], RowPositions.each(1, TOKENS, 0))
    expected = experts.forward(x, NO_TAP)[0]
    agrees = (found - expected).abs().max() <= 1e-4 * expected.abs().max()
    require(agrees, "it mixes its experts in a way that the kernels lack")


def stand_in(width: int, any_width: int = 0) -> Tensor:
    fits = kernels.supports_width(width) or width == any_width
    require(fits, f"it has a width of {width}, {kernels.WIDTH_RULE}")
    return torch.zeros(1, TOKENS, width, dtype=torch.float32, device="cpu")


class InstructionRecorder(TorchFunctionMode):
    """Notes each operation on the tokens' vectors as an instruction, and computes nothing."""

    def __init__(
        self, config: Config, x: Tensor, memory: Tensor, int8: dict[int, list[Int8Matrix]]
    ) -> None:
        super().__init__()
        self._config, self._paused, self._int8 = config, False, int8
        self._rotaries, self._causal, self._halves = list[Rotary](), False, False
        self._any_width = 0  # that only the last operation gives
        # A tensor and its views share an address. Each leads to (whether of the memory, value).
        self._values = {x.data_ptr(): (False, 0), memory.data_ptr(): (True, 0)}
        self._in_bytes: dict[tuple[_Operands, bytes], _Operands] = {}
        self._instructions: dict[bool, list[Instruction]] = {False: [], True: []}
        self._stored = {False: 0, True: 0}
        self._results = [x, memory]  # kept alive, or another tensor could get the address of one
        self._names, self._weights = count(1), list[object]()
        self._context: Context  # of the attention that is running
        self._reaches: dict[int, tuple[int, int]] = {}
        self._position_bias: Tensor | None = None
        self._biased_M: Tensor | None = None

    def attach(self, stack: Stack, hooks: ExitStack) -> None:
        """Some modules are noted whole, and not operation by operation."""
        self._rotaries, self._causal = rotary_kinds(stack), stack.causal
        attentions = [one for one in stack.modules() if isinstance(one, Attention)]
        self._halves = all(isinstance(one, HalfKeys) for one in attentions)
        thread = threading.get_ident()

        def ours(hook: Callable[..., Any]) -> Callable[..., Any]:
            return lambda *given: hook(*given) if threading.get_ident() == thread else None

        for module in stack.modules():
            if isinstance(module, MultiHeadAttention):
                hooks.enter_context(module.register_forward_pre_hook(ours(self._note_context)))
            elif note := self._note_for(module):
                hooks.enter_context(module.register_forward_pre_hook(ours(self._pause)))
                hooks.enter_context(module.register_forward_hook(ours(note)))
            elif module is stack.position_bias:
                hooks.enter_context(module.register_forward_hook(ours(self._note_position_bias)))

    def _note_for(self, module: nn.Module) -> Callable[..., Tensor] | None:
        if isinstance(module, Rotary):
            return self._rotate
        if isinstance(module, LoRALinear):
            require(isinstance(module, CopiedWeights), "its adapters are not merged")
            return self._adapted
        if isinstance(module, Experts):
            return lambda experts, given, _: self.mix_experts(experts, given[0])
        return self._capped_attention if isinstance(module, Attention) and module.cap else None

    def finish(self, output: Tensor) -> CapturedPass:
        (of_memory, (result,)), d_model = self._read(output), self._config.d_model
        require(not of_memory and output.size(-1) == d_model, "its output is not the tokens'")
        tokens = Program(self._instructions[False], d_model, result)
        memory = Program(self._instructions[True], d_model, None)
        own, source = (self._stored[x] * (2 if self._halves else 4) for x in (False, True))
        return CapturedPass(
            tokens, memory, own, source, self._halves, self._rotaries, self._weights
        )

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, named = getattr(func, "__name__", ""), kwargs or {}
        if name in _HARMLESS or self._paused:
            return func(*args, **named)
        if not self._follows([args, list(named.values())]):
            result = func(*args, **named)
            if name == "add" and not named and args[1] is self._position_bias:
                self._biased_M = result if self._is_M(args[0]) else None
            return result
        if name == "mul" and isinstance(args[1], nn.Parameter):
            return self._scale(*args)
        if name in _ELEMENTWISE:
            return self._elementwise(_ELEMENTWISE[name], *args, **named)
        if name == "dropout" and not named["training"]:
            return args[0]
        methods: dict[str, Callable[..., Tensor]] = {
            "linear": self._linear,
            "layer_norm": self._layer_norm,
            "rms_norm": self._rms_norm,
            "scaled_dot_product_attention": self._attention,
        }
        require(name in methods, f"it calls {name}, which the kernels lack")
        return methods[name](*args, **named)

    def _follows(self, argument: object) -> bool:
        if isinstance(argument, list | tuple):
            return any(map(self._follows, argument))
        return isinstance(argument, Tensor) and argument.data_ptr() in self._values

    def _read(self, *tensors: Tensor) -> _Operands:
        """The values that these rows of tokens hold, which must all belong to one program."""
        require(all(map(self._follows, tensors)), "it mixes other numbers into the tokens' vectors")
        shape = (1, TOKENS, tensors[0].size(-1))
        in_rows = all(x.is_contiguous() and x.shape == shape for x in tensors)
        require(in_rows, "it rearranges the tokens' vectors")
        of_memory, values = zip(*(self._values[x.data_ptr()] for x in tensors), strict=True)
        require(len(set(of_memory)) == 1, "it mixes source and target outside attention")
        return of_memory[0], values

    def _write(self, operation: Operation, read: _Operands, width: int, **details: Any) -> Tensor:
        (of_memory, operands), name = read, next(self._names)
        self._instructions[of_memory].append(
            Instruction(operation, name, operands, width, **details)
        )
        self._results.append(stand_in(width, self._any_width))
        self._values[self._results[-1].data_ptr()] = of_memory, name
        return self._results[-1]

    def _write_heads(
        self, operation: Operation, read: _Operands, like: Tensor, **details: Any
    ) -> Tensor:
        _, heads, _, d_head = like.shape
        require(
            kernels.supports_width(d_head), f"its heads are {d_head} wide, {kernels.WIDTH_RULE}"
        )
        result = self._write(operation, read, heads * d_head, heads=heads, **details)
        return result.view(1, TOKENS, heads, d_head).transpose(1, 2)

    def _elementwise(self, operation: Operation, *tensors: Tensor, **options: object) -> Tensor:
        if options.pop("approximate", None) == "tanh":
            operation = Operation.GELU_TANH
        require(not any(options.values()), f"it gives {operation.name.lower()} an option")
        return self._write(operation, self._read(*tensors), tensors[0].size(-1))

    def _linear(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        self._keep(weight, bias)
        int8 = self._int8.get(id(weight))
        return self._product(x, weight, bias, int8[0] if int8 else None)

    def _adapted(self, linear: LoRALinear, given: tuple[Any, ...], _: Tensor) -> Tensor:
        self._keep(linear.weight, linear.bias)
        if isinstance(linear, MergedWeights):
            self._weights.append(weight := linear.merged())
            y = self._product(given[0], weight, linear.bias, None)
        else:
            y = self._product(given[0], linear.weight, None, self._int8[id(linear.weight)][0])
        self._paused = False
        return y

    def _product(
        self, x: Tensor, weight: Tensor, bias: Tensor | None, int8: Int8Matrix | None
    ) -> Tensor:
        read = self._read(x)
        matrix = int8.matrix if int8 else float_matrix(weight, bias)
        require(matrix and x.size(-1) == weight.size(1), "a linear map has an unusual shape")
        if int8:
            self._weights.append(int8)
            key = read, int8.direction.numpy().tobytes()
            if key not in self._in_bytes:  # Q, K and V read the same
                rounded = self._write(Operation.QUANTISE, read, x.size(-1), matrix=matrix)
                self._in_bytes[key] = self._read(rounded)
            read = self._in_bytes[key]
        return self._write(Operation.LINEAR, read, len(weight), matrix=matrix)

    def _scale(self, x: Tensor, weight: Tensor) -> Tensor:
        self._keep(weight, None)
        require(weight.is_contiguous() and weight.shape == x.shape[-1:], "a gain is no vector")
        matrix = weight.data_ptr(), *(0,) * 7
        return self._write(Operation.SCALE, self._read(x), x.size(-1), matrix=matrix)

    def mix_experts(self, experts: Experts, x: Tensor) -> Tensor:
        """Each expert in turn takes the rows that chose it."""
        self._paused, router, d_model = True, experts.w_router, x.size(-1)
        plain = router.bias is None and router.weight.is_contiguous()
        require(plain and router.weight.size(1) == d_model, "its router is unusual")
        self._keep(router.weight, None)
        count, (of_memory, (rows,)) = len(router.weight), self._read(x)
        shares, matrix = next(self._names), (router.weight.data_ptr(), *(0,) * 5, d_model, count)
        choice = {"groups": experts.choices, "number": float(experts.renormalize)}
        route = Instruction(Operation.ROUTE, shares, (rows,), count, matrix)
        self._instructions[of_memory].append(route._replace(**choice))  # type: ignore[arg-type]
        total = self._write(Operation.ZERO, (of_memory, ()), d_model)

        @cache
        def stacked(maps: ExpertLinear) -> list[tuple[Tensor, Tensor | None]]:
            require(type(maps).__module__.startswith("glassformer."), "its experts are unusual")
            self._keep(maps.weight, maps.bias)
            return matrices_of(maps)

        def linear(maps: ExpertLinear, expert: int, x: Tensor) -> Tensor:
            int8 = self._int8.get(id(maps.weight))
            return self._product(x, *stacked(maps)[expert], int8[expert] if int8 else None)

        for expert in range(count):
            which = {"groups": count, "offset": expert}
            own = self._write(Operation.GATHER, (of_memory, (rows, shares)), d_model, **which)
            hidden, self._paused = linear(experts.w_1, expert, own), False
            hidden, self._paused = experts.activation(hidden), True
            if experts.w_gate:
                gate = linear(experts.w_gate, expert, own)
                hidden = self._elementwise(Operation.MULTIPLY, hidden, gate)
            _, (output, into) = self._read(linear(experts.w_2, expert, hidden), total)
            self._write(Operation.SCATTER, (of_memory, (output, shares, into)), d_model, **which)
        self._paused = False
        return total

    def _layer_norm(self, x: Tensor, _: object, **named: Any) -> Tensor:
        return self._norm(Operation.LAYER_NORM, x, **named)

    def _rms_norm(self, x: Tensor, _: object, **named: Any) -> Tensor:
        return self._norm(Operation.RMS_NORM, x, **named)

    def _norm(
        self, kind: Operation, x: Tensor, weight: Tensor, eps: float, bias: Tensor | None = None
    ) -> Tensor:
        require(weight is not None and eps is not None, "a norm lacks its gain or its epsilon")
        vectors = self._keep(weight, bias)
        plain = all(one.is_contiguous() and one.shape == x.shape[-1:] for one in vectors)
        require(plain, "a norm has an unusual shape")
        matrix = (*(one.data_ptr() for one in vectors), *(0,) * 7)[:8]
        if x.dim() == 4:
            return self._write_heads(kind, self._read(_joined(x)), x, matrix=matrix, number=eps)
        return self._write(kind, self._read(x), x.size(-1), matrix=matrix, number=eps)

    def _keep(self, weight: Tensor, bias: Tensor | None) -> list[Tensor]:
        tensors = [weight] if bias is None else [weight, bias]
        require(all(isinstance(x, nn.Parameter) for x in tensors), "it computes its weights")
        self._weights += [x.data for x in tensors]
        return tensors

    def _pause(self, *_: object) -> None:
        self._paused = True

    def _rotate(self, rotary: Rotary, given: tuple[Tensor, Tensor], _: Tensor) -> Tensor:
        x, positions = given
        require(positions.tolist() == [list(range(TOKENS))], "it turns by unknown positions")
        table = {"groups": len(self._rotaries), "offset": table_of(rotary, self._rotaries)}
        table["pairs"] = self._config.rotary_pairs
        turned = self._write_heads(Operation.ROTATE, self._read(_joined(x)), x, **table)
        self._paused = False
        return turned

    def _note_context(self, _: object, given: tuple[Any, ...]) -> None:
        self._context = given[2]

    def _note_position_bias(self, _: object, __: object, bias: Tensor) -> None:
        self._position_bias = bias

    def _is_M(self, tensor: Tensor | None) -> bool:
        """By identity: a change that three tokens do not show must be noticed too."""
        M = self._context.visibility.M
        same = tensor is not None and tensor.data_ptr() == M.data_ptr()
        return same and tensor is not None and tensor.stride()[-2:] == M.stride()[-2:]

    def _capped_attention(self, attention: Attention, given: tuple[Any, ...], _: Tensor) -> Tensor:
        q, k, v, M, bias, _ = given
        if bias is not None:
            known = bias is self._position_bias and self._is_M(M)
            require(known, "its M does not come from its Visibility")
            M = self._biased_M = M + bias
        return self._attention(q, k, v, M, attention.factor(q), cap=attention.cap)

    def _attention(
        self, q: Tensor, k: Tensor, v: Tensor, M: Tensor | None, scale: float | None, **more: Any
    ) -> Tensor:
        self._paused = True
        visibility, biased = self._context.visibility, M is not None and M is self._biased_M
        require(more.keys() <= {"enable_gqa", "cap"}, f"it gives attention {', '.join(more)}")
        untouched = not any(
            x is not None and x._version for x in (M, visibility.M, self._position_bias)
        )
        require((biased or self._is_M(M)) and untouched, "its M does not come from its Visibility")
        if id(visibility) not in self._reaches:
            self._reaches[id(visibility)] = reach_of(visibility, self._config.max_length)
        behind, ahead = self._reaches[id(visibility)]

        (of_memory, operands), pair = self._read(_joined(q)), self._read(_joined(k), _joined(v))
        cross, (_, groups, _, d_head) = pair[0], k.shape
        require(not of_memory and q.size(3) == d_head, "its queries do not suit its keys")
        if cross:
            require(behind == ahead == UNLIMITED and not biased, "it weighs the source by place")
        elif self._causal:
            require(not ahead, "its decoder looks ahead")
        details = {"groups": groups, "number": scale or d_head**-0.5, "offset": self._stored[cross]}
        if cross or self._causal:
            details["halves"] = self._halves
            self._write(Operation.STORE, pair, groups * d_head, **details)
            self._stored[cross] += 2 * groups * d_head
            operation = Operation.ATTEND_SOURCE if cross else Operation.ATTEND_STORED
        else:
            operation, operands = Operation.ATTEND, operands + pair[1]
        details |= {"behind": behind, "ahead": ahead, "biased": biased, "cap": more.get("cap", 0)}
        heads = self._write_heads(operation, (False, operands), q, **details)
        self._paused = False
        return heads


def _joined(heads: Tensor) -> Tensor:
    """(1, H, T, K) as rows of tokens. Heads that do not lie side by side give an unknown copy."""
    return heads.transpose(1, 2).flatten(2)
