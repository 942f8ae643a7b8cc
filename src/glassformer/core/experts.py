"""A mixture of experts: many feed-forward networks, of which each token uses a few."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from glassformer.core.config import Config
from glassformer.core.functions import ACTIVATIONS
from glassformer.core.tap import Tap


class ExpertLinear(nn.Module):
    """One linear map for each expert, stacked. A row goes through that of its chosen expert."""

    def __init__(self, experts: int, in_features: int, out_features: int, bias: bool) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self.weight = nn.Parameter(torch.empty(experts, out_features, in_features))
        self.bias = nn.Parameter(torch.empty(experts, out_features)) if bias else None

    def forward(self, x: Tensor, chosen: Tensor) -> Tensor:  # (…, in), (…) → (…, out)
        y = x.new_zeros(*chosen.shape, self.out_features)
        for expert, weight in enumerate(self.weight):
            rows = (chosen == expert).nonzero(as_tuple=True)
            y[rows] = functional.linear(x[rows], weight).to(y.dtype)
        return y if self.bias is None else y + self.bias[chosen]


class Experts(nn.Module):
    """Σ share_e · FFN_e(x), over the experts e to which the router gives the highest scores."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.choices, self.renormalize = config.experts_per_token, config.expert_renormalize
        self.activation = ACTIVATIONS[config.activation]
        count, bias = config.experts, config.feed_forward_bias
        d_model, d_ff = config.d_model, config.d_expert or config.d_ff
        self.w_router = nn.Linear(d_model, count, bias=False)
        self.w_1 = ExpertLinear(count, d_model, d_ff, bias)
        self.w_gate = ExpertLinear(count, d_model, d_ff, bias) if config.gated else None
        self.w_2 = ExpertLinear(count, d_ff, d_model, bias)

    def forward(self, x: Tensor, tap: Tap) -> Tensor:
        scores = tap("router_scores", self.w_router(x))  # (B, T, E)
        probabilities = tap("router_probabilities", scores.softmax(dim=-1))
        ranked = probabilities.argsort(dim=-1, descending=True, stable=True)  # a tie: the first
        chosen = tap("chosen", ranked[..., : self.choices])  # (B, T, C)
        shares = tap("chosen_probabilities", probabilities.gather(-1, chosen))
        if self.renormalize:
            shares = tap("shares", shares / shares.sum(dim=-1, keepdim=True))

        # The feed-forward network, once for each of a token's choices
        x, chosen = x[:, None].expand(-1, self.choices, -1, -1), chosen.mT
        hidden = tap("hidden", self.w_1(x, chosen))  # (B, C, T, F)
        hidden = tap("activated", self.activation(hidden))
        if self.w_gate:
            hidden = tap("gated", hidden * tap("gate", self.w_gate(x, chosen)))
        outputs = tap("expert_outputs", self.w_2(hidden, chosen))  # (B, C, T, D)
        return (shares.mT[..., None] * outputs).sum(dim=1)
