"""What following their pass has found so far."""

from dataclasses import dataclass, field, replace

from glassformer.checks.catalogue import CAUSES
from glassformer.checks.diagnosis import UNEXPLAINED
from glassformer.checks.inside.tape import Node
from glassformer.checks.report import Check

_PASSED = {
    "embedding": "Each token is looked up, and scaled and given its position as in ours.",
    "order": "The model is told where each token stands.",
    "projections": "Q, K and V have their own weights, and each plays its own part.",
    "rotary": "Q and K turn by their position, so that a score depends on the distance.",
    "scaling": "Q Kᵀ is divided by √d_k.",
    "weights": "The attention weights match ours.",
    "heads": "The heads' results, side by side, match ours.",
    "feed-forward": "Each feed-forward network matches ours.",
    "experts": "Each token's experts and their shares match ours.",
    "norms": "Each norm matches ours, on rows of any size.",
    "residuals": "Each sublayer has its residual and its norm.",
    "output": "The logits are a linear map of the last vectors.",
}
_WORST_FIRST = ("failed", "not run", "passed")


@dataclass
class Comparison:
    tolerance: float
    checks: dict[str, Check] = field(default_factory=dict)  # of each name, the first of the worst
    features: list[str] = field(default_factory=list)  # each completes "a decoder with …"
    notes: list[str] = field(default_factory=list)
    failures: list[Check] = field(default_factory=list)  # in the order of the pass
    place: str = ""  # the sublayer that is being compared, by our name for it

    def add(self, check: Check, node: Node | None = None, role: str = "") -> bool:
        if check.status == "passed":
            check = replace(check, summary=_PASSED[check.name])
        else:
            where = {"step": f"{self.place}.{role}".strip("."), "line": node.line if node else ""}
            check = replace(check, evidence={k: v for k, v in where.items() if v} | check.evidence)
        if check.status == "failed":
            self.failures.append(check)
        known = self.checks.get(check.name, check)
        self.checks[check.name] = min(known, check, key=lambda x: _WORST_FIRST.index(x.status))
        return check.status == "passed"

    def ok(self, name: str) -> None:
        self.add(Check(name, "passed", ""))

    def fail(
        self, name: str, summary: str, cause: str, node: Node | None, role: str, **evidence: str
    ) -> None:
        """`cause` is a name in the catalogue, or empty if no mistake fits."""
        explanations, advice = ([[CAUSES[cause]]], "") if cause else ([], UNEXPLAINED)
        self.add(Check(name, "failed", summary, evidence, explanations, advice), node, role)
