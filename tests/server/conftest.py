import http.client
import json
import threading
from contextlib import contextmanager
from dataclasses import replace

import pytest
import torch

from glassformer.api.directions import Models
from glassformer.api.playground import about
from glassformer.checkpoints.checkpoint import ChatTemplate
from glassformer.checkpoints.folder import save_folder
from glassformer.checkpoints.loading import load_checkpoint
from glassformer.server import app
from tests.checkpoints.peers import write_peer
from tests.checkpoints.test_every_kind import WRITERS
from tests.server.visitor import Visitor

TURNS = "{% for one in messages %}{{ one.role[0] }}:{{ one.content }}\n{% endfor %}a:"


class Served:
    def __init__(self, port):
        self.port, self.url = port, f"http://127.0.0.1:{port}"

    def send(self, path, body=None, method=None, **headers):
        """Returns the connection, with its answer unread. A dict is sent as JSON."""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        if isinstance(body, dict):
            body, headers = json.dumps(body), {"content-type": "application/json"} | headers
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        connection.request(method or ("GET" if body is None else "POST"), path, body, headers)
        return connection

    def ask(self, *arguments, **options):
        """The status, the content and the headers."""
        connection = self.send(*arguments, **options)
        answer = connection.getresponse()
        content = answer.read()
        connection.close()
        is_json = "json" in answer.getheader("content-type", "")
        return answer.status, json.loads(content) if is_json else content, answer.headers


@contextmanager
def serving(models, key=None):
    with app.listen("127.0.0.1", 0, key) as listener:
        server = app.server_of(app.build(models, key))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield Served(listener.getsockname()[1])
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="session")
def writer(tmp_path_factory):
    """The folder of a random chat model, which writes only whole, printable characters."""
    folder = tmp_path_factory.mktemp("writer")
    write_peer("gpt2", folder / "peer", n_positions=200, initializer_range=1.0)
    checkpoint = load_checkpoint(folder / "peer")
    texts = (
        checkpoint.target_tokenizer.decode([one]) for one in range(checkpoint.config.vocab_size)
    )
    odd = tuple(
        at for at, text in enumerate(texts) if not (text and text.isascii() and text.isprintable())
    )
    checkpoint.decoding = replace(checkpoint.decoding, banned_ids=odd, no_repeat_ngram=3)
    checkpoint.chat_template = ChatTemplate(source=TURNS, special_tokens={})
    save_folder(checkpoint, folder / "model")
    return str(folder / "model")


@pytest.fixture(scope="session")
def models(writer):
    return Models(["starter", writer], torch.device("cpu"), "fp32")


@pytest.fixture(scope="session")
def kinds(tmp_path_factory):
    """A tiny folder of each kind, by a short name."""
    root = tmp_path_factory.mktemp("kinds")
    names = "gemma2", "mixtral", "embedder", "answerer", "vit", "dinov2", "whisper"
    for name in names:
        WRITERS[name](root / name)
    return {name: str(root / name) for name in names}


@pytest.fixture(scope="module")
def served_kinds(kinds):
    with serving(Models(list(kinds.values()), torch.device("cpu"), "fp32")) as server:
        yield server


@pytest.fixture(scope="module")
def served(models):
    with serving(models) as server:
        yield server


@pytest.fixture
def locked(models):
    with serving(models, key="sesame") as server:
        yield server


@pytest.fixture
def user(request, browser_named, served, monkeypatch):
    """The test fails if the page has an error, or asks anyone but its server."""
    first_texts = (
        "I know that she has a dog.",
        "I know that he has a dog.",
    )  # tests name their words
    monkeypatch.setitem(about._EXAMPLES, "translation", first_texts)
    page, trouble = browser_named(getattr(request, "param", "chromium")).new_page(), []
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda one: trouble.append(one.message))
    own = "http://127.0.0.1:", "data:", "blob:", "about:", "file:"
    page.on("request", lambda one: one.url.startswith(own) or trouble.append(one.url))
    yield Visitor(page, served.url)
    page.close()
    assert trouble == []
