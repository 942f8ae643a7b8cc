"""The search, the cache and the cost, against the model that really runs."""

import math
import re
from dataclasses import replace

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import glassformer as gf
from glassformer.core.tap import Probe
from glassformer.inference.decoders import CachedDecoder
from glassformer.inference.search import search
from glassformer.questions.cache import follow_cache
from glassformer.questions.cost import count_cost
from glassformer.steps.table import step_table
from glassformer.tracing.axis import Tokens
from glassformer.tracing.recording import Recording
from tests.helpers import (
    random_bare_encoder,
    random_checkpoint,
    random_classifier,
    random_config,
    random_inputs,
    random_lora,
    random_media_config,
    random_transformer,
)
from tests.test_stored_formats import FORMAT_3

pytestmark = pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
DRAWS = {
    "text": random_config,
    "experts": lambda seed: random_config(seed, experts=4),
    "classifier": random_classifier,
    "bare": random_bare_encoder,
    "picture": lambda seed: random_media_config(seed, "image"),
    "sound": lambda seed: random_media_config(seed, "audio"),
}


def every_step(config, visit=lambda name, x: x):
    return Probe(set(step_table(config)), visit)


def value_of(formula, symbols):
    sizes = {one["symbol"]: one["size"] for one in symbols}
    numbers = re.sub(r"[A-Za-z_]+′?", lambda name: str(sizes[name[0]]), formula)
    return eval(numbers.replace("·", "*").replace("×", "*").replace("²", "**2"))


@pytest.mark.parametrize("kind", DRAWS)
def test_the_cost_is_what_torch_counts(kind):
    for seed in range(24 if kind == "text" else 6):
        config, seen = DRAWS[kind](seed), {}
        transformer, inputs = random_transformer(config), random_inputs(config)
        inputs[1:] = [one[:, :3] for one in inputs[1:]]
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            transformer(*inputs, tap=every_step(config, seen.setdefault))
        table = step_table(config)
        lengths = {x.stack: seen[x.name].size(1) for x in table.find("output", part="end")}
        cost = count_cost(config, lengths)
        assert cost["parameters"] == sum(one.numel() for one in transformer.parameters())
        assert cost["flops"] == counter.get_total_flops() == cost["growth"][0]["flops"]
        computed = [seen[x.name].numel() for x in table.values() if x.operation != "copy"]
        assert cost["activation_bytes"] == 4 * sum(computed)
        for part in cost["parts"]:
            for key in ("parameters", "flops"):
                assert value_of(part[f"{key}_formula"], cost["symbols"]) == part[key]


@pytest.mark.parametrize("kind", ["decoder", "encoder-decoder"])
@pytest.mark.parametrize("seed", range(6))
def test_the_caches_bytes_and_work_are_those_of_the_real_one(seed, kind):
    config = random_config(seed, kind, **random_lora(seed))
    transformer, ids = random_transformer(config), [1, 3, 4, 5, 2]
    sources = [[3, 4, 5]] if config.encoder_layers else []
    rows = {"encoder": Tokens(sources[0]), "decoder": Tokens(ids)} if sources else {}
    written = None if sources else {"greedy": {"ids": [*ids[2:], 0]}}
    rows = rows or {"decoder": Tokens(ids[:2])}
    found = follow_cache(
        Recording(config=config, values={}, parameters={}, rows=rows, search=written)
    )

    def work(decoder, new):
        with FlopCounterMode(display=False) as counter:
            transformer.output_head(decoder.step(torch.tensor([new]))[:, None], tap)
        return counter.get_total_flops()

    assert [one["new"] for one in found["steps"]] == ([1] * 5 if sources else [2, 1, 1, 1])
    with torch.no_grad():
        decoder = CachedDecoder(transformer, sources, len(ids), tap := every_step(config))
        for step in found["steps"]:
            assert step["reused"] == decoder.length
            read = ids[: step["reused"] + step["new"]]
            assert step["flops"] == work(decoder, read[step["reused"] :])
            held = decoder._self_buffer[:, :, : len(read)].nbytes
            assert step["bytes"] == held + (decoder._cross_buffer.nbytes if sources else 0)
        fresh = CachedDecoder(transformer, sources, len(ids), tap)
        assert step["flops_without_cache"] == work(fresh, ids)


def test_grouped_heads_and_a_window_show_their_saving(capsys):
    checkpoint = random_checkpoint("decoder", kv_heads=1, window=3, window_layers=(1,))
    answer = gf.Model(checkpoint).trace("abcd", view="cache", max_tokens=3)
    answer.show()
    printed = " ".join(capsys.readouterr().out.split())
    # 6 rows of 2 × 2 layers × 4 numbers, of which one layer can no longer see 3
    assert (answer["bytes"], answer["steps"][-1]["bytes_beyond_window"]) == (384, 96)
    assert "would take 768 B" in printed and "would save 96 B" in printed
    assert "Step 2 (a) (b) c d [" in printed


@pytest.mark.parametrize("stopping", ["exact", "near", "no_gain", "beam_full"])
@pytest.mark.parametrize("seed", range(4))
def test_the_tree_is_the_real_search_and_its_scores_are_a_rescoring(seed, stopping, capsys):
    checkpoint, beam = random_checkpoint(alphabet="abc", seed=seed), 1 + seed
    settings = {"stopping": stopping, "length_penalty": 0.7, "end_at_limit": seed == 2}
    checkpoint.decoding = replace(checkpoint.decoding, max_tokens=7, **settings)
    model = gf.Model(checkpoint)
    answer, source = model.trace("abca", view="search", beam=beam), model.tokenizer.encode("abca")
    for key, width in (("winner", beam), ("greedy", 1)):
        ((real,),) = search(
            checkpoint.transformer, [source], replace(checkpoint.decoding, beam=width)
        )
        assert answer[key]["ids"] == real.ids
        assert width == 1 or answer[key]["score"] == pytest.approx(real.score)
    paths, fates = [[1]], ["kept"]
    for length, step in enumerate(answer["steps"], 1):
        assert {fates[one["parent"]] for one in step} == {"kept"}
        paths = [[*paths[one["parent"]], one["id"]] for one in step]
        fates, ids = [one["fate"] for one in step], torch.tensor(paths)
        assert fates.count("kept") <= beam
        logits = checkpoint.transformer(torch.tensor([source] * len(ids)), ids[:, :-1])
        log_p = logits.log_softmax(-1).gather(2, ids[:, 1:, None])[..., 0]
        totals = log_p[:, : 6 if seed == 2 and length == 7 else 7].sum(1)  # a forced end is free
        assert [one["log_p"] for one in step] == pytest.approx(totals.tolist(), abs=1e-4)
    if answer["stop"]["reason"] == "hopeless":
        assert answer["stop"]["best_possible"] <= answer["winner"]["score"]
    answer.show()
    tree = capsys.readouterr().out.partition("[<s>]\n")[2].partition("Key:")[0]
    assert len(tree.splitlines()) == sum(map(len, answer["steps"]))


def test_the_winner_is_what_the_model_writes():
    starter, text = gf.load(), "The old man reads a book."
    answer = starter.trace(text, view="search")
    assert [answer["winner"]["text"]] == starter.translate(text)
    assert [answer["greedy"]["text"]] == starter.translate(text, beam=1)
    assert math.isclose(answer["winner"]["divisor"], (5 + len(answer["winner"]["ids"])) / 6)
    writer = gf.Model(random_checkpoint("decoder"))
    greedy = writer.trace("abc", view="search", max_tokens=5)["greedy"]
    assert writer.tokenizer.decode(greedy["ids"]) == writer.generate("abc", max_tokens=5)


def test_a_model_of_speech_has_every_view():
    model, sound = gf.load(FORMAT_3 / "speech"), {"audio": FORMAT_3 / "sound.wav"}
    trace, found = model.trace(**sound), model.trace(view="search", beam=2, **sound)
    assert found["greedy"]["text"] == model.generate(**sound)
    cache = model.trace(view="cache", **sound)
    assert cache["tokens"] == trace.tokens["decoder"] and cache["steps"][0]["new"] == 4
    assert cache["source_rows"] == len(trace.tokens["encoder"])
    lengths = {stack: len(one) for stack, one in trace.tokens.items()}
    assert model.trace(view="cost", **sound)["lengths"] == lengths
    assert model.trace("goats", view="tokens")["ids"] == model.tokenizer.encode("goats")
