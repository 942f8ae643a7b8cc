"""`explain --view`"""

import json
import shutil

import pytest

import glassformer as gf
from glassformer.checkpoints.loading import STARTER
from tests.test_stored_formats import FORMAT_3

LARGE = {"num_key_value_heads": 8, "vocab_size": 32000, "max_position_embeddings": 4096}
LLAMA = {"model_type": "llama", "hidden_size": 8192, "intermediate_size": 28672, **LARGE}
LLAMA |= {"num_hidden_layers": 80, "num_attention_heads": 64}
MIXTRAL = {"model_type": "mixtral", "hidden_size": 4096, "intermediate_size": 14336, **LARGE}
MIXTRAL |= {"num_hidden_layers": 32, "num_attention_heads": 32, "num_local_experts": 8}


@pytest.mark.parametrize("settings", [LLAMA, MIXTRAL], ids=["70B", "8x7B"])
def test_the_cost_needs_only_a_config(cli, tmp_path, settings):
    import torch
    import transformers

    (tmp_path / "config.json").write_text(json.dumps(settings))
    result = cli("explain", "one two three", "-m", tmp_path, "--view", "cost", "--json")
    found = json.loads(result.out)
    with torch.device("meta"):
        peer = transformers.AutoModelForCausalLM.from_config(
            transformers.AutoConfig.from_pretrained(tmp_path)
        )
    assert found["parameters"] == peer.num_parameters() > 4e10
    experts = sum(x.numel() for name, x in peer.named_parameters() if ".experts." in name)
    assert found["active_parameters"] == found["parameters"] - experts * 6 // 8
    assert found["lengths"] == {"decoder": 3} and "each word counts as one token" in result.err
    assert "no tokenizer" in cli("explain", "a", "-m", tmp_path, "--view", "tokens").err


def test_a_translator_without_weights_assumes_its_outputs_length(cli, tmp_path):
    shutil.copytree(STARTER, tmp_path / "m", ignore=shutil.ignore_patterns("*.safetensors"))
    asked = "explain", "I don't know.", "--view", "cost", "--json"
    real, bare = cli(*asked), cli(*asked, "-m", tmp_path / "m")
    trace = gf.load().trace(asked[1])
    assert json.loads(real.out)["lengths"] == {x: len(y) for x, y in trace.tokens.items()}
    assert "as long as the input" in bare.err and not real.err
    aimed = cli(*asked, "-m", tmp_path / "m", "--target", trace.output)
    assert json.loads(aimed.out)["flops"] == json.loads(real.out)["flops"] and not aimed.err


def test_two_tokenizers_are_compared_as_in_python(cli):
    other = FORMAT_3 / "embedder"
    result = cli("explain", "The goats", "--view", "tokens", "--versus-model", other, "--json")
    found = json.loads(result.out)
    assert found == gf.load().trace("The goats", view="tokens", versus_model=gf.load(other))
    assert found["versus"]["ids"] == gf.load(other).tokenizer.encode("The goats") != found["ids"]


@pytest.mark.parametrize("view", ["tokens", "search", "cache", "cost"])
def test_a_view_of_an_example_is_printed_and_drawn(cli, tmp_path, view):
    result = cli("explain", "--example", "i-like-cats", "--view", view, "-o", tmp_path / "a.svg")
    shown = {"tokens": "cats:3", "search": "├─ love", "cache": "I like [cats]", "cost": "158 param"}
    assert shown[view] in result.out
    assert ("self-attention" if view == "cost" else "cats") in (tmp_path / "a.svg").read_text(
        "utf-8"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a", "--view", "cost", "--backward"], "--backward is for the walk"),
        (["a", "--beam", "2"], "--beam goes with --view"),
        (["a", "--view", "token"], "Did you mean 'tokens'"),
        (["a", "--view", "cost", "--beam", "2"], "--beam goes with --view search"),
        (["a", "--view", "search", "--beam", "33"], "1 to 32"),
        (["a", "--view", "search", "--target", "b"], "--target goes with"),
        (["a", "--view", "cache", "--max-tokens", "2"], "Drop --max-tokens"),
        (["a", "--view", "cost", "--step", "*"], "--step is for the walk"),
        (["a", "--view", "cost", "-o", "a.md"], "End it with .svg"),
        (["--example", "i-like-cats", "--view", "cost", "--round"], "--round is for the walk"),
        (["--example", "i-like-cats", "--view", "search", "--max-tokens", "4"], "3 at most"),
        (["--example", "i-love-dogs", "--view", "cache"], "writes nothing token by token"),
        (["-m", FORMAT_3 / "picture", "--view", "tokens"], "cut into patches"),
    ],
)
def test_what_a_view_cannot_use_is_refused(cli, arguments, message):
    result = cli("explain", *arguments)
    assert result.code == 2 and message in result.err and not result.out
