"""A head's QK and OV matrices, from the weights alone."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.core.config import Config
from glassformer.core.rotary import Rotary
from glassformer.errors import ConfigError, ModelError
from glassformer.questions.head_names import find_head
from glassformer.questions.weights import Weights
from glassformer.steps.step import Step, Sublayer
from glassformer.steps.table import StepTable, step_table


@dataclass(frozen=True, kw_only=True)
class HeadMatrices:
    """With x and y for the query's and the key's rows, each divided by its norm's scale:

    the score is (x W_Q + b_Q) · (y W_K + b_K), and the head adds weight × (y W_V + b_V) W_O.
    """

    W_Q: Tensor = field(repr=False)  # (D, K), with the scores' factor
    W_K: Tensor = field(repr=False)
    W_V: Tensor = field(repr=False)
    W_O: Tensor = field(repr=False)  # (K, D)
    b_Q: Tensor = field(repr=False)  # (K,)
    b_K: Tensor = field(repr=False)
    b_V: Tensor = field(repr=False)
    query_step: str  # whose rows x and y are
    key_step: str
    left_out: list[str]  # what no matrix can hold

    @property
    def QK(self) -> Tensor:  # (D, D)
        return self.W_Q @ self.W_K.T

    @property
    def OV(self) -> Tensor:  # (D, D)
        return self.W_V @ self.W_O


def head_matrices(checkpoint: Checkpoint, name: str, distance: int = 0) -> HeadMatrices:
    config, weights = checkpoint.config, Weights(checkpoint)
    (sublayer, head), table = find_head(checkpoint, name, "head_matrices"), step_table(config)
    steps = sublayer.steps
    if not hasattr(distance, "__index__"):
        raise ConfigError(f"distance is a whole number of tokens, not {distance!r}.")
    if distance and "q_rotated" not in steps:
        raise ConfigError(f"Head {name} has no rotary positions, so its QK has no distance.")
    if "q_norm" in steps and config.norm == "layer":
        raise ModelError(
            f"{checkpoint.name} puts Q and K through a LayerNorm, whose shift comes after its "
            "scale. That cannot be folded into a matrix. Use trace.parameters."
        )

    def folded(role: str) -> Tensor:
        """(D + 1, K): the matrix, with its bias as the last row."""
        step = steps[role]
        matrix, bias = (weights.by_head(x)[head] for x in (weights.of(step), weights.bias(step)))
        if norm := _norm_before(table, step):
            bias = bias + weights.bias(norm) @ matrix
            matrix = _centred(config, weights.of(norm)[:, None] * matrix, dim=0)
        both = torch.cat([matrix, bias[None]])
        after = steps.get(f"{role}_norm")
        return both * weights.of(after) if after else both

    q, k, v = map(folded, "qkv")
    if "q_rotated" in steps:
        rotary = Rotary(config.of_layer(sublayer.layer))
        q, k = (
            rotary(x[None, None], x.new_full((1, len(x)), position))[0, 0]
            for x, position in ((q, distance), (k, 0))
        )
    q = q * steps["scaled"].factor if "scaled" in steps else q
    output = weights.rows_by_head(steps["update"])[head].clone()
    if "update_norm" in steps:
        output = _centred(config, output, dim=1) * weights.of(steps["update_norm"])
    if "update_scaled" in steps:
        output = output * weights.of(steps["update_scaled"])
    q, k, v = q.cpu(), k.cpu(), v.cpu()
    return HeadMatrices(
        W_Q=q[:-1],
        W_K=k[:-1],
        W_V=v[:-1],
        W_O=output.cpu(),
        b_Q=q[-1],
        b_K=k[-1],
        b_V=v[-1],
        query_step=_rows_of(table, steps["q"]).name,
        key_step=_rows_of(table, steps["k"]).name,
        left_out=_left_out(table, sublayer),
    )


def _norm_before(table: StepTable, step: Step) -> Step | None:
    """The sublayer's own. With post-norm, and for the encoder's output, there is none."""
    read = table.input_of(step)
    return read if read.operation == "norm" else None


def _rows_of(table: StepTable, step: Step) -> Step:
    return table.input_of(_norm_before(table, step) or step)


def _centred(config: Config, matrix: Tensor, dim: int) -> Tensor:
    """LayerNorm takes off the mean, which is linear. RMSNorm does not."""
    return matrix - matrix.mean(dim, keepdim=True) if config.norm == "layer" else matrix


def _left_out(table: StepTable, sublayer: Sublayer) -> list[str]:
    steps = sublayer.steps
    norms = [_norm_before(table, steps["q"]), *map(steps.get, ("q_norm", "k_norm", "update_norm"))]
    scales = [f"the scale of {one.name}" for one in norms if one]
    return scales + [steps[role].name for role in ("capped", "position_bias") if role in steps]
