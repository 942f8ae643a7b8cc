"""The page and the documents print the same arithmetic, from the one table of operations."""

import random
import re
from dataclasses import replace
from functools import partial

from glassformer.render.document.calculation import calculation
from glassformer.steps.backward import PREFIX, gradient_table
from glassformer.steps.operations import MOST_TERMS, OPERATIONS, RULES, UPDATES, variant_of
from glassformer.tracing.arithmetic import work_out, work_out_gradient, work_out_update
from glassformer.tracing.backward import by_the_rules
from glassformer.tracing.lesson import Lesson
from glassformer.tracing.recorder import record
from glassformer.tracing.rounding import rounded
from tests.helpers import random_checkpoint, random_transformer
from tests.render.page.checks import address_of
from tests.render.page.reader import SHAPES, number
from tests.steps.test_gradients import CONFIGS
from tests.tracing.recordings import NEW_KINDS, inputs_for, with_loss

MORE = {"paper": {"d_model": 34}, "gpt2": {"scale_scores": False, "d_head": 64}}
WHOLE = 32  # a lesson's page lists a sum of up to so many terms whole


def configs():
    for shape in ("paper", "bert", "gpt2", "t5", "nllb", "qwen", "pythia", "sentiment", "topics"):
        kind, sizes = SHAPES[shape]
        yield random_checkpoint(kind, **sizes | MORE.get(shape, {})).config
    yield from NEW_KINDS.values()


def rounded_recording(config, backward=False):
    """Each step is rounded before the next uses it, so the page holds every digit there is."""
    model = random_transformer(config).double()
    for parameter in model.parameters():
        parameter.data = rounded(parameter.data, 2)
    run = with_loss if backward else partial(record, inputs=inputs_for(config))
    recording = run(model, edits={"*": partial(rounded, decimals=2)})
    recording = replace(recording, edited=frozenset(), lesson=Lesson(title="", rounded=True))
    return by_the_rules(recording, lambda _, g: rounded(g, 4)) if backward else recording


def plain(line):
    """The page keeps a number's last zeros, needs no brackets in a table, and has its own ≈."""
    line = re.sub(r"(\.\d*?)0+(?!\d)", lambda found: found[1].rstrip("."), line)
    return re.sub(r"(?<![a-z√])\((−[\d.∞]+)\)", r"\1", line).replace("≈", "=")


def on_the_page(view):
    """Its lines, and its table of terms as one more."""
    pairs = zip(view["labels"], view["lines"], strict=True)
    lines = [f"{label} = {how} {end}" if label else f"{how} {end}" for label, (how, end) in pairs]
    lines = [line.replace(" =  = ", " = ") for line in lines if not line.startswith("to ")]
    if view["sum"]:
        *rows, total = view["sum"]
        terms = sorted((row for row in rows if row["kind"] == "term"), key=lambda x: x["index"])
        rest = [f"{x['value']} [the rest: {x['how']}]" for x in rows if x["kind"] == "rest"]
        bias = [row["value"] for row in rows if row["kind"] == "bias"]
        hows, values = (
            " + ".join([row[part] for row in terms] + rest + bias) for part in ("how", "value")
        )
        named = " = ".join(["sum", *dict.fromkeys(map(plain, (hows, values))), total["value"]])
        lines.insert(0, named if lines else f"{hows} = {view['answer']}")
    return [plain(line) for line in lines]


def check(view, parts, value, decimals=2, **options):
    *lines, last = calculation(parts, value, decimals, exact=True, **options)
    if not (parts[1:] or (working := parts[0]).case.lines):
        assert view["lines"] == [] and plain(last).startswith(f"{plain(view['answer'])} [")
        if "place" in working.values:
            assert plain(last).partition("[")[2][1:-1] in plain(view["working"])
        return
    last = re.sub(r" = −?[\d.]+(?= ≈ \S+$)", "", last)  # a document also gives the exact result
    printed = [plain(line) for line in (*lines, last) if not line.startswith("[")]
    shown = on_the_page(view)
    if len(printed) == 1:  # the page's rest is what makes its column add up to the rounded result
        printed, shown = ([re.sub(r"\S+ \[", "[", x) for x in one] for one in (printed, shown))
    assert list(map(without_repeat, shown)) == list(map(without_repeat, printed))


def without_repeat(line):
    return re.sub(r"( = \S+)\1$", r"\1", line)


def test_every_case_of_every_operation_is_printed_alike(read):
    rng, seen, visited = random.Random(0), [], set()
    for config in configs():
        recording, chosen = rounded_recording(config), {}
        for step in recording.steps:
            sizes = recording.values[step.name].shape
            corners = [(0,) * len(sizes), tuple(size - 1 for size in sizes)]
            for cell in corners + [tuple(map(rng.randrange, sizes)) for _ in range(2)]:
                working = work_out(recording, step.name, cell)
                if working.values["n"] > WHOLE:
                    working = replace(working, most_terms=MOST_TERMS)
                variant = variant_of(step, recording.config)
                kind = variant, OPERATIONS[variant].index(working.case)
                if (key := (*kind, step.axes, len(step.operands), config.d_k)) not in visited:
                    chosen[key] = step, cell, working
                seen.append(kind)
        visited |= chosen.keys()
        views = read(recording).visit_all(address_of(*one[:2]) for one in chosen.values())
        for (step, cell, working), view in zip(chosen.values(), views, strict=True):
            check(view, [working], recording.values[step.name][cell].item())
    cases = [(key, n, one) for key in OPERATIONS for n, one in enumerate(OPERATIONS[key])]
    assert [(key, n) for key, n, one in cases if one.lines and (key, n) not in seen] == []


def as_the_page_lists(part):
    sums = [node for line in part.case.lines for node in line.value.walk() if node.op == "sum"]
    is_long = any(len(part.largest_terms(one)[0]) > WHOLE for one in sums)
    return replace(part, most_terms=MOST_TERMS) if is_long else part


def test_every_rule_for_gradients_and_every_update_is_printed_alike(read):
    seen, visited = [], set()
    for config in CONFIGS:
        table = gradient_table(config)
        kinds = {
            (*(use[1:3] for use in x.uses), x.axes): x for x in table.values() if not x.same_as
        }
        gradients = [one for kind, one in kinds.items() if kind not in visited]
        visited |= kinds.keys()
        if not gradients:
            continue
        recording, chosen = rounded_recording(config, backward=True), {}
        for one in gradients:
            values = recording.gradients[one.name]
            others, zeros = values.ne(0).nonzero().tolist(), values.eq(0).nonzero().tolist()
            for cell in map(
                tuple, others[:1] + others[len(others) // 2 :][:3] + others[-1:] + zeros[:1]
            ):
                parts = list(map(as_the_page_lists, work_out_gradient(recording, one.name, cell)))
                seen += [part.case for part in parts]
                address = address_of(
                    replace(one, name=PREFIX + one.name), (0, *cell)[-len(one.axes) :]
                )
                chosen[one.name, *(id(part.case) for part in parts)] = address, parts, values[cell]
        reader = read(recording)
        views = reader.visit_all(address for address, _, _ in chosen.values())
        for (_, parts, value), view in zip(chosen.values(), views, strict=True):
            check(view, parts, value.item(), 4)
            last = view["lines"][-1][1] if view["lines"] else "="
            assert last.startswith("="), "a calculator gets the cell"
    cases = [(key, one) for key, rule in RULES.items() for one in rule.cases if one.lines]
    assert [key for key, one in cases if one not in seen] == []

    name = next(name for name in recording.parameters if name.endswith(".W_O"))
    w, g = recording.parameters[name][1, 0].item(), recording.gradients[name][1, 0].item()
    for title, rule in UPDATES.items():
        view = reader.visit(f"training?by={title.replace(' ', '+')}&weight={name}&row=1&col=0")
        working = work_out_update(rule.cases, w=w, g=g, rate=recording.lesson.rate)
        value, answer = working.value_of(working.case.lines[-1].value), number(view["answer"])
        check(view, [working], value.item(), -answer.as_tuple().exponent, interim=10)
