"""Which definitions in a file are parts of a Transformer. Nothing is run to find out."""

import ast
import re
from collections.abc import Iterator, Sequence

from glassformer.checks.loading.statements import Statement

_Definition = ast.FunctionDef | ast.ClassDef

_NOT_A_PART = re.compile(
    r"(?i)^_*(test|plot|show|draw|visuali|display|print|example|demo|main|run|train|eval|sample"
    r"|generat(?!e_\w*mask)|translat|predict|infer|greedy|beam|load|save|check)"
    r"|loss|config|data|optim|schedul"
)
_FACTORY = re.compile(r"(?i)(make|build|create|get|init|new)_?\w*(model|transformer|gpt)$")
_MODEL_NAME = re.compile(r"(?i)transformer\d*$|gpt\d*$|model$|lm$|seq2seq|translator|bert$")
_LAYER_NAME = re.compile(r"(?i)(layer|block|coder|stack|embeddings?|generator)s?$")
# A kind goes by its name, or by all the words of one set in its code.
_KINDS: dict[str, tuple[str, list[set[str]]]] = {
    "rotary": ("^(?!.*att(n|ention)).*(rotary|rope|freqs|rotat(?!e_?(half|every)))", [{"polar"}]),
    "positions": ("^(?!.*(mask|relative)).*(position(?!_?wise)|sinus)", [{"sin", "cos"}]),
    "layer-norm": ("(layer|rms)_?norm", [{"mean", "var"}, {"mean", "std"}]),
    "attention": (
        "(attention|attn|head|^mha|^gqa)(layer|block)?$",
        [{"softmax", x} for x in ("@", "matmul", "bmm", "einsum", "dot")],
    ),
    "mask": ("mask", [{"tril"}, {"triu"}]),
}


def parts_in(statements: Sequence[Statement]) -> dict[str, str]:
    """Each definition's name and kind, which is empty if it is no part that we know."""
    nodes = {one.node.name: one.node for one in statements if isinstance(one.node, _Definition)}
    used = {word for node in nodes.values() for word in _words(node) - {node.name}}
    found = {}
    for name, node in nodes.items():
        words, is_class = _words(node), isinstance(node, ast.ClassDef)
        builds = not words.isdisjoint(nodes.keys() - {name}) or any(
            "Transformer" in x for x in words
        )
        embeds = "Embedding" in words and builds and name not in used
        is_model = builds and not _LAYER_NAME.search(name) and (_MODEL_NAME.search(name) or embeds)
        if (is_class and is_model) or (not is_class and _FACTORY.match(name)):
            found[name] = "model"
        elif (
            "Linear" in words
            and (kind := _kind(node)) not in ("multi-head", "layer-norm")
            and is_class
        ):
            found[name] = (
                "positions" if kind == "positions" else "layer" if "forward" in words else ""
            )
        else:
            found[name] = _kind(node) or (
                "layer" if is_class and builds and "forward" in words else ""
            )
        if not found[name] and _NOT_A_PART.search(name):
            del found[name]
        if is_class:
            found |= {f"{name}.{one}": kind for one, kind in _methods(node)}
    return found


def _methods(owner: _Definition) -> Iterator[tuple[str, str]]:
    for node in owner.body:
        is_own = isinstance(node, ast.FunctionDef) and not re.match("__|forward", node.name)
        if is_own and isinstance(node, ast.FunctionDef) and (kind := _kind(node)):
            words = _words(node)
            if kind == "mask" or (
                kind == "attention" and any("softmax" in x.lower() for x in words)
            ):
                yield node.name, kind


def _kind(node: _Definition) -> str | None:
    if _NOT_A_PART.search(node.name):
        return None
    words = {word.lower() for word in _words(node)}
    if isinstance(node, ast.ClassDef):
        if words.isdisjoint({"forward", "__call__"}):
            return None
    elif not any(isinstance(one, ast.Return) for one in ast.walk(node)):
        return None
    named = [kind for kind, (name, _) in _KINDS.items() if re.search(name, node.name, re.I)]
    if _LAYER_NAME.search(node.name) and not named:  # a layer, with a part written into it
        return None
    if words & {"topk", "silu", "relu", "gelu", "embedding"} and not named:
        return None
    signed = [kind for kind, (_, signs) in _KINDS.items() if any(one <= words for one in signs)]
    kind = next(iter(named + signed), None)
    if kind == "mask" and (isinstance(node, ast.ClassDef) or "softmax" in words):  # it applies one
        return None
    is_other_head = kind == "attention" and not (
        signed or re.search("(?i)multi|att|mha|gqa", node.name)
    )
    projects = words & {"linear", "lazylinear"} or re.search("(?i)multi.?head|mha", node.name)
    if kind == "attention" and not is_other_head and projects:
        return "multi-head"
    return None if is_other_head else kind


def _words(node: ast.AST) -> set[str]:
    fields = {ast.Name: "id", ast.Attribute: "attr", ast.FunctionDef: "name"}
    nodes = list(ast.walk(node))
    words = {getattr(one, fields[type(one)]) for one in nodes if type(one) in fields}
    return words | {"@" for one in nodes if isinstance(one, ast.MatMult)}
