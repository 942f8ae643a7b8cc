"""The view of the cost."""

from glassformer.render.answers.blocks import Explanation, FactsBlock, Section, table
from glassformer.render.answers.wording import Data, amount, input_facts, sentences
from glassformer.steps.table import StepTable

_PARTS = {
    "embedder": "embedding",
    "self_attention": "self-attention",
    "cross_attention": "cross-attention",
    "feed_forward": "feed-forward",
    "end": "final norm",
    "head": "output head",
}


def explain(answer: Data, _: StepTable) -> Explanation:
    parts = {_name(answer, one): one for one in answer["parts"]}
    rows = [
        [name, f"{one['parameters']:,}", amount(one["flops"])]
        + [amount(one[key], "B") for key in ("weight_bytes", "activation_bytes")]
        for name, one in (parts | {"total": answer}).items()
    ]
    active, tied = answer["active_parameters"], answer["tied"]
    return Explanation(
        "What does one pass cost?",
        "Parameters are the numbers that the model has learned. FLOPs are the multiplications and "
        "additions in its matrix products: an a×b matrix times a b×c one takes 2·a·b·c. The "
        "other steps take little, and are not counted.",
        input_facts(answer),
        [
            Section(
                f"{answer['parameters']:,} parameters and {amount(answer['flops'], 'FLOPs')}",
                sentences(
                    answer.get("assumed"),
                    "A number takes 4 bytes. The activations are the results of all the steps, "
                    "which a trace keeps. A part includes its norm.",
                    f"Tied to the embedding, and counted there: {', '.join(tied)}." if tied else "",
                    f"A token passes over the experts that it does not choose, which leaves "
                    f"{active:,} parameters."
                    if active < answer["parameters"]
                    else "",
                ),
                [table(["<part", "parameters", "FLOPs", "weights", "activations"], rows)],
            ),
            _growth(answer),
            Section("The formulas", _symbols(answer), [FactsBlock(_formulas(parts))]),
        ],
    )


def _name(answer: Data, part: Data) -> str:
    name = _PARTS.get(part["part"], str(part["part"]))
    return (
        f"{part['stack']} {name}" if len(answer["lengths"]) > 1 and part["part"] != "head" else name
    )


def _symbols(answer: Data) -> str:
    named = (f"{one['symbol']} = {one['size']:,} ({one['meaning']})" for one in answer["symbols"])
    layers = any(one["layers"] > 1 for one in answer["parts"])
    return sentences(
        f"{', '.join(named)}.", "The number before × counts the layers." if layers else ""
    )


def _formulas(parts: dict[str, Data]) -> list[tuple[str, str]]:
    nouns = {"parameters": "parameters", "flops": "FLOPs"}
    return [
        (name, ";  ".join(f"{y} = {one[f'{x}_formula']}" for x, y in nouns.items() if one[x]))
        for name, one in parts.items()
        if one["parameters"] or one["flops"]
    ]


def _growth(answer: Data) -> Section:
    limit, caches = answer["max_length"], answer["growth"][0]["cache_bytes"]
    rows, has_source = [], len(answer["lengths"]) > 1 and not answer["fixed_source"]
    for one in answer["growth"]:
        memory = [amount(one[key], "B") for key in ("activation_bytes", "cache_bytes") if one[key]]
        length = f"{'*' if one['length'] > limit else ''}{one['length']:,}"
        rows.append(
            [length, amount(one["flops"]), f"{one['pair_flops'] / one['flops']:.1%}", *memory]
        )
    headings = ["n", "FLOPs", "on pairs", "activations", *(["cache"] if caches else [])]
    return Section(
        "How it grows with length",
        sentences(
            "The parameters stay as they are, and most of the work grows with the length n. But "
            "attention compares each query with each key, and the work on those pairs grows with "
            "n².",
            "The source is as long as n, after the first row." if has_source else "",
            f"A * is beyond the model's limit of {limit:,}."
            if answer["growth"][-1]["length"] > limit
            else "",
        ),
        [table(headings, rows)],
    )
