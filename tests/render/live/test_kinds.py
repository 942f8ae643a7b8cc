"""Each kind of model and of tokenizer, against the playground's server."""

import re
from dataclasses import replace
from functools import partial

import pytest

from glassformer.api.live import export_page
from glassformer.checkpoints.checkpoint import ChatTemplate
from glassformer.checkpoints.folder import save_folder
from glassformer.checkpoints.languages import with_languages
from glassformer.checkpoints.loading import load_checkpoint
from glassformer.text.vocabulary import WordTokenizer
from tests.checkpoints.peers import ENGLISH, varied_lines, write_peer
from tests.checkpoints.test_every_kind import SHALLOW, WRITERS
from tests.helpers import random_checkpoint
from tests.render.live.visitor import python_pass, request_for
from tests.server.conftest import TURNS

pytestmark = pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")


def write_words(folder):
    """It may not repeat itself, and is cut at its limit."""
    tokenizer = WordTokenizer.learn(ENGLISH, 60, sentences=True)
    model = random_checkpoint(alphabet=map(chr, range(len(tokenizer) - 3)), lora_rank=2, **SHALLOW)
    rules = {"no_repeat_ngram": 2, "repetition_penalty": 1.3, "min_tokens": 4, "max_tokens": 9}
    own = {"source_tokenizer": tokenizer, "target_tokenizer": tokenizer}
    save_folder(replace(model, **own, decoding=replace(model.decoding, **rules)), folder)


def write_chat(folder):
    model = random_checkpoint("decoder", "".join(ENGLISH) + ":\n", decoder_layers=1, max_length=200)
    template = ChatTemplate(source="</s>" + TURNS, special_tokens={})
    save_folder(replace(model, chat_template=template), folder)


KINDS = {
    "words": (write_words, {}),
    "chat": (write_chat, {"chat": True}),
    "marian": (partial(write_peer, "marian", separate_vocabs=True, **SHALLOW), {}),
    "labels": (
        partial(write_peer, "roberta", head="SequenceClassification", num_hidden_layers=1),
        {},
    ),
    **{name: (WRITERS[name], {}) for name in ("mt5", "mbart", "mixtral", "embedder")},
    "answerer": (WRITERS["answerer"], {"context": "the old ferry leaves at noon"}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_it_reads_computes_and_writes_as_the_server_does(kind, export, visit, tmp_path):
    write, options = KINDS[kind]
    write(tmp_path / kind)
    languages = ("en_XX", "de_DE") if kind == "mbart" else (None, None)
    checkpoint = with_languages(load_checkpoint(tmp_path / kind), *languages)
    user = visit(export(export_page, tmp_path / kind, languages))
    changes = [["decoder.0.feed_forward.chosen", [1, 0], 1]] if kind == "mixtral" else []
    user.assert_like_the_server(checkpoint, request_for("The ferry is late.", changes, **options))
    # Tokenizers.js reads these two as spaces, where some SentencePiece models keep them.
    texts = (re.sub("[\u200d\ufffd]", "", one)[:45].strip() for one in varied_lines(25))
    requests = [request_for(text, **options) for text in texts if text]
    answers = user.ask_all("trace", [{"of": one, "names": []} for one in requests])
    for request, answer in zip(requests, answers, strict=True):
        expected = python_pass(checkpoint, request)
        about = answer["about"]
        for stack, ids in expected.reading.ids.items():
            assert about["stacks"][stack]["ids"] == ids, request
        assert about["output"] == expected.outcome()["output"], request
    for tab in user.page.locator("#views a").all():
        tab.click()
        user.settle()
        assert not any(user.texts("main .notice")), tab.text_content()
