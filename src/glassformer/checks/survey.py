"""Which definitions in a file are parts of a Transformer. Nothing is run to find out."""

import ast
import re
from collections.abc import Sequence

from glassformer.checks.loading.statements import Statement

_Definition = ast.FunctionDef | ast.ClassDef

_NOT_A_PART = re.compile(
    r"(?i)^_*(test|plot|show|draw|visuali|display|print|example|demo|main|run|train|eval|sample"
    r"|generat(?!e_\w*mask|or)|translat(?!or)|predict|infer|greedy|beam|load|save|check)"
    r"|loss|config|data|optim|schedul|args$"
)
_FACTORY = re.compile(r"(?i)(make|build|create|get|init|new)_?\w*(model|transformer|gpt)$")
_MODEL_NAME = re.compile(r"(?i)(transformer|gpt|llama|model|lm|bert)\d*$|seq2seq|translator")
_LAYER_NAME = re.compile(r"(?i)(layer|block|coder|stack|generator)s?$|embed(?!.*(lm|model)$)")
# A kind goes by its name, or by all the words of one set in its code.
_KINDS: dict[str, tuple[str, list[set[str]]]] = {
    "rotary": ("^(?!.*att(n|ention)).*(rotary|rope|freqs|rotat(?!e_?(half|every)))", [{"polar"}]),
    "positions": ("^(?!.*(mask|relative)).*(position(?!_?wise)|sinus)", []),
    "layer-norm": ("(layer|rms)_?norm", [{"mean", "var"}, {"mean", "std"}, {"mean", "rsqrt"}]),
    "attention": (
        "(attention|attn)(layer|block)?$|^mha|^gqa|multi_?head",
        [{"softmax", x} for x in ("@", "matmul", "bmm", "einsum", "dot")]
        + [{"scaled_dot_product_attention"}],
    ),
    "mask": ("mask", [{"tril"}, {"triu"}]),
}


def parts_in(statements: Sequence[Statement]) -> dict[str, str]:
    """Each definition's name and kind, which is empty if it is no part that we know."""
    nodes = {one.node.name: one.node for one in statements if isinstance(one.node, _Definition)}
    words = {name: _words(node) for name, node in nodes.items()}
    used, found = {word for name in nodes for word in words[name] - {name}}, {}
    for name, node in nodes.items():
        own, is_class = {word.lower() for word in words[name]}, isinstance(node, ast.ClassDef)
        builds = words[name] & nodes.keys() - {name} or re.search("linear|former", str(own))
        kind = _kind(node)
        is_top = _MODEL_NAME.search(name) or ("embedding" in own and name not in used and not kind)
        is_model = builds and is_top and not _LAYER_NAME.search(name)
        if is_model if is_class else _FACTORY.match(name):
            found[name] = "model"
        elif not _NOT_A_PART.search(name):
            found[name] = kind or ("layer" if builds and "forward" in own else "")
        for one in (x for x in node.body if is_class and isinstance(x, ast.FunctionDef)):
            kind = "" if re.match("__|forward", one.name) else _kind(one)
            if kind == "mask" or (kind == "attention" and "softmax" in _words(one)):
                found[f"{name}.{one.name}"] = kind
    return found


def _kind(node: _Definition) -> str:
    words, is_class = {word.lower() for word in _words(node)}, isinstance(node, ast.ClassDef)
    named = [kind for kind, (name, _) in _KINDS.items() if re.search(name, node.name, re.I)]
    signed = [kind for kind, (_, signs) in _KINDS.items() if any(one <= words for one in signs)]
    is_more = _LAYER_NAME.search(node.name) or words & {"topk", "silu", "relu", "gelu", "embedding"}
    signed += ["positions"] if {"sin", "cos"} <= words else []
    kind = [*named, *([] if is_more else signed), ""][0]
    applies_mask = kind == "mask" and (is_class or "softmax" in words)
    if applies_mask or _NOT_A_PART.search(node.name):
        return ""
    if words.isdisjoint({"forward", "__call__"} if is_class else {"return"}):
        return ""
    projects = "linear" in str(words) or re.search("(?i)multi_?head|mha", node.name)
    return "multi-head" if kind == "attention" and projects else kind


def _words(node: ast.AST) -> set[str]:
    fields = {ast.Name: "id", ast.Attribute: "attr", ast.FunctionDef: "name"}
    signs, nodes = {ast.MatMult: "@", ast.Return: "return"}, list(ast.walk(node))
    words = {getattr(one, fields[type(one)]) for one in nodes if type(one) in fields}
    return words | {signs[type(one)] for one in nodes if type(one) in signs}
