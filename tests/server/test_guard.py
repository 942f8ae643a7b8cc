"""Who may ask, how much, and what happens when clients crowd in or leave."""

import logging
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import pytest

import glassformer as gf
from glassformer.api import documents
from glassformer.inference.stepper import Stepper
from glassformer.server import app, limits
from glassformer.server.guard import Guard
from glassformer.server.log import discreetly
from glassformer.server.worker import Worker
from glassformer.translation.translator import Translator
from tests.helpers import COMMAND
from tests.server.conftest import Served
from tests.server.test_libretranslate import file_form

pytestmark = pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
HI = {"q": "Tom is here.", "source": "en", "target": "de"}
ELSEWHERE = "https://site.example"


def until(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("It never happened.")


class Gate:
    """Holds the model's thread in its first batch, and notes requests and batches."""

    def __init__(self, monkeypatch):
        self.batches, self.arrived, self.ended, self.opened = [], [], [], threading.Event()
        translating, queue = Translator.translating, Worker.translate

        def held(translator, texts):
            self.batches.append(list(texts))
            self.opened.wait(60)
            if "poison" in texts:
                raise gf.GlassformerError("bad text")
            return (yield from translating(translator, texts))

        async def noted(worker, direction, texts, *more):
            self.arrived.append(texts)
            try:
                return await queue(worker, direction, texts, *more)
            finally:
                self.ended.append(texts)

        monkeypatch.setattr(Translator, "translating", held)
        monkeypatch.setattr(Worker, "translate", noted)


@pytest.fixture
def gate(served, monkeypatch):
    gate = Gate(monkeypatch)
    first = served.send("/translate", HI)
    until(lambda: gate.batches)
    yield gate
    gate.opened.set()
    first.getresponse()
    first.close()


def test_only_text_is_open_to_other_origins(served):
    preflight = {"origin": ELSEWHERE, "access_control_request_method": "POST"}
    status, _, headers = served.ask(
        "/translate", None, "OPTIONS", access_control_request_headers="content-type", **preflight
    )
    assert (status, headers["access-control-allow-origin"]) == (200, ELSEWHERE)
    for body, expected in ((HI, 200), ({}, 400)):
        status, _, headers = served.ask("/translate", body, origin=ELSEWHERE)
        assert (status, headers["access-control-allow-origin"]) == (expected, ELSEWHERE)
    own = (f"/playground/{name}" for name in ("train", "trace", "document", "keep"))
    for path in ("/", "/v1/models", "/v1/completions", "/translate_file", "/download_file/a", *own):
        for origin in (ELSEWHERE, "null", "http://127.0.0.1:1"):
            status, _, headers = served.ask(path, {}, origin=origin)
            assert status == 403 and "access-control-allow-origin" not in headers
    assert served.ask("/v1/models", origin=served.url)[0] == 200


def test_another_name_for_this_machine_needs_a_key(served, locked):
    for host, status in (
        ("site.example", 403),
        ("localhost.site.example", 403),
        ("[::1]:5", 200),
        ("[", 400),
    ):
        assert served.ask("/translate", HI, host=host)[0] == status
    assert locked.ask("/translate", HI | {"api_key": "sesame"}, host="site.example")[0] == 200


def test_the_command_refuses_what_it_cannot_serve(cli, monkeypatch):
    monkeypatch.delenv("GLASSFORMER_API_KEY", raising=False)
    assert "GLASSFORMER_API_KEY" in cli("serve", "--host", "0.0.0.0").err
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cli("serve", "--port", taken.getsockname()[1])
    assert result.code == 2 and "Choose another --port" in result.err


@pytest.mark.parametrize("taken_at", ["127.0.0.1", "127.0.0.2"])
def test_with_no_port_named_a_taken_one_is_passed_over(cli, monkeypatch, taken_at):
    if taken_at != "127.0.0.1" and sys.platform != "linux":
        pytest.skip("Only Linux has more than one loopback address.")
    ports = []
    monkeypatch.setattr(
        app, "run", lambda _, listener, ready: ports.append(listener.getsockname()[1])
    )
    with socket.create_server((taken_at, 0)) as taken:
        usual = taken.getsockname()[1]
        monkeypatch.setattr(app, "USUAL_PORTS", [usual])
        said = cli("serve").err
    assert f"Port {usual} is taken, so this server uses port {ports[0]}." in said
    assert "taken" not in cli("serve").err and ports[1] == usual != ports[0]


@pytest.mark.parametrize("sent", [0, 900], ids=["announced", "almost sent"])
def test_unfinished_bodies_lock_nobody_out(locked, monkeypatch, sent):
    monkeypatch.setattr(limits, "BYTES_IN_FLIGHT", 9000)
    monkeypatch.setattr(limits, "REQUESTS_IN_FLIGHT", 5)
    guards, read = [], Guard._read
    monkeypatch.setattr(Guard, "_read", lambda *given: guards.append(given[0]) or read(*given))
    with ExitStack() as stack:
        stalled = []
        for count in range(1, 11):
            sending = locked.send("/translate_file", b"a" * sent, content_length=str(10 << 20))
            stalled.append(stack.enter_context(closing(sending)))
            until(lambda n=count: len(guards) == n and guards[0]._bytes == n * sent)
        assert locked.ask("/translate", HI | {"api_key": "sesame"})[0] == 200
        if sent:
            assert stalled[0].getresponse().status == 408
    until(lambda: guards[0]._bytes == 0 and not guards[0]._arriving)


def test_too_large_or_too_slow_is_refused_without_waiting_for_it(served, monkeypatch):
    status, answer, _ = served.ask("/v1/completions", b"", content_length=str(10**9))
    assert status == 400 and "1 MB" in answer["error"]["message"]
    assert served.ask("/translate", iter([b"a" * 600_000] * 2))[0] == 400
    monkeypatch.setattr(limits, "BODY_SECONDS", 0.05)
    assert served.ask("/translate", b"q=", content_length="9")[0] == 408


def test_requests_that_wait_share_a_batch_and_not_a_fault(served, gate):
    texts = [*(f"I have {count} dogs." for count in range(2, 9)), "poison"]
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda text: served.ask("/translate", HI | {"q": text})[1], texts)
        until(lambda: len(gate.arrived) == 9)
        gate.opened.set()
        *good, bad = answers
    assert sorted(gate.batches[1]) == texts and bad == {"error": "bad text"}
    assert [one["translatedText"] for one in good] == gf.load().translate(texts[:-1])


def test_a_client_that_leaves_frees_its_work(served, gate):
    leaving = served.send("/translate", HI | {"q": "Never mind."})
    until(lambda: len(gate.arrived) == 2)
    leaving.close()
    until(lambda: gate.ended)
    gate.opened.set()
    assert served.ask("/translate", HI)[0] == 200
    assert gate.batches == [[HI["q"]]] * 2


@pytest.mark.parametrize("kind", ["line", "list", "html", "file"])
def test_long_work_lets_others_pass_and_stops_when_its_client_leaves(served, monkeypatch, kind):
    sentences = [f"We have {count} dogs at home." for count in range(3000)]
    slices, closed, translating = [], [], Translator.translating

    def counted(translator, texts):
        work = translating(translator, texts)
        if texts == [HI["q"]]:
            return (yield from work)
        try:
            for _ in work:
                slices.append(None)
                yield
        except GeneratorExit:
            closed.append(len(slices))
            raise

    monkeypatch.setattr(Translator, "translating", counted)
    line = " ".join(sentences)
    leaving = {
        "line": lambda: served.send("/translate", HI | {"q": line}),
        "list": lambda: served.send("/translate", HI | {"q": sentences}),
        "html": lambda: served.send("/translate", HI | {"q": f"<p>{line}</p>", "format": "html"}),
        "file": lambda: served.send("/translate_file", **file_form("a.md", line.encode())),
    }[kind]()
    until(lambda: slices)
    assert served.ask("/translate", HI)[0] == 200
    leaving.close()
    until(lambda: closed)
    assert served.ask("/translate", HI)[0] == 200 and closed == [len(slices)]


def test_a_document_is_read_no_further_when_its_client_leaves(served, monkeypatch):
    states = []

    def endless(*_):
        states.append("begun")
        try:
            until(lambda: False)
        finally:
            states.append(sys.exception())

    monkeypatch.setattr(documents, "translate_document", endless)
    leaving = served.send("/translate_file", **file_form("a.md", b"Tom"))
    until(lambda: states)
    leaving.close()
    until(lambda: len(states) == 2)
    assert type(states[1]).__name__ == "_Abandoned"
    assert served.ask("/translate", HI | {"format": "html"})[0] == 200


def test_long_texts_take_turns_and_are_translated_as_if_alone(served, gate):
    texts = [
        " ".join(f"{name} has {count} dogs." for count in range(130)) for name in ("Tom", "Mary")
    ]
    with ThreadPoolExecutor(2) as pool:
        answers = pool.map(lambda text: served.ask("/translate", HI | {"q": text})[1], texts)
        until(lambda: len(gate.arrived) == 3)
        gate.opened.set()
        found = [one["translatedText"] for one in answers]
    assert sorted(gate.batches[1:]) == sorted([one] for one in texts)
    assert found == gf.load().translate(texts)


@pytest.mark.parametrize("limit", ["REQUESTS_IN_FLIGHT", "CHARACTERS_WAITING", "BYTES_IN_FLIGHT"])
def test_a_full_server_says_429_and_recovers(served, gate, monkeypatch, limit):
    full = {"REQUESTS_IN_FLIGHT": 1, "CHARACTERS_WAITING": 20, "BYTES_IN_FLIGHT": 80}
    monkeypatch.setattr(limits, limit, full[limit])
    status, _, headers = served.ask("/translate", HI)
    assert (status, headers["retry-after"]) == (429, "1")
    gate.opened.set()
    until(lambda: served.ask("/translate", HI)[0] == 200)


def test_an_answer_that_takes_too_long_is_given_up(served, gate, monkeypatch):
    monkeypatch.setattr(limits, "ANSWER_SECONDS", 0.05)
    assert served.ask("/translate", HI)[0] == 504


@pytest.mark.parametrize("stream", [False, True])
def test_writers_that_leave_stop_and_free_their_places(served, writer, monkeypatch, stream):
    steppers, logits = {}, Stepper.logits

    def slowly(stepper):
        steppers[id(stepper)] = stepper
        time.sleep(0.005)
        return logits(stepper)

    monkeypatch.setattr(Stepper, "logits", slowly)
    asked = {"model": writer, "prompt": "a", "max_tokens": 4000, "stream": stream}
    for count in range(1, limits.WRITING_AT_ONCE + 2):
        leaving = served.send("/v1/completions", asked)
        until(lambda count=count: len(steppers) == count)
        leaving.close()
    assert served.ask("/v1/completions", asked | {"max_tokens": 5})[0] == 200
    assert max(one.written for one in steppers.values()) < 2000


def test_the_log_says_where_and_quotes_nothing(served, monkeypatch, capsys):
    def failing(translator, texts):
        warnings.warn(texts[0], stacklevel=1)
        logging.getLogger("library").warning(f"Odd: {texts[0]}")
        try:
            {}[texts[0]]
        except KeyError as error:
            raise ValueError(texts[0]) from error

    monkeypatch.setattr(Translator, "translating", failing)
    said = []
    with discreetly():
        warnings.simplefilter("always", UserWarning)
        assert served.ask("/translate?api_key=Quagga", HI | {"q": "Quagga"})[0] == 500
        until(lambda: said.append(capsys.readouterr().err) or "ValueError" in "".join(said))
    log = "".join(said)
    assert "Quagga" not in log
    assert all(one in log for one in ("UserWarning", "library", "KeyError", "in failing"))


@contextmanager
def running(*command):
    if os.name != "posix":
        pytest.skip("SIGTERM is POSIX's")
    with subprocess.Popen([*command, "--port", "0"], stderr=subprocess.PIPE, text=True) as process:
        try:
            port = next(found[1] for x in process.stderr if (found := re.search(r":(\d+)\.", x)))
            yield process, Served(int(port))
        finally:
            process.kill()


def test_sigterm_finishes_what_is_in_flight(writer):
    with running(*COMMAND, "serve", "-m", writer) as (process, served):
        asked = {"model": writer, "prompt": "a", "max_tokens": 600, "stream": True}
        answer = served.send("/v1/completions", asked).getresponse()
        process.send_signal(signal.SIGTERM)
        assert answer.read().count(b"data: ") == 602
        assert (process.wait(60), process.stderr.read()) == (0, "")


# A slice that ends, with a warning, only well after the server has been told to stop
LATE = """
import sys, time
from glassformer.cli import main
from glassformer.errors import warn
from glassformer.translation.translator import Translator

def translating(translator, texts):
    print("begun", file=sys.stderr, flush=True)
    time.sleep(1.5)
    warn(texts[0])
    yield

Translator.translating = translating
main()
"""


@pytest.mark.parametrize("forced", [False, True], ids=["client left", "second ctrl-c"])
def test_work_that_outlasts_the_server_says_nothing_in_the_log(forced):
    with (
        running(sys.executable, "-c", LATE, "serve") as (process, served),
        closing(served.send("/translate", HI | {"q": "Quagga"})) as waiting,
    ):
        assert process.stderr.readline() == "begun\n"
        process.send_signal(signal.SIGINT)
        if forced:
            time.sleep(0.3)
            process.send_signal(signal.SIGINT)
        else:
            waiting.close()
        assert (process.wait(60), process.stderr.read()) == (0, "")
