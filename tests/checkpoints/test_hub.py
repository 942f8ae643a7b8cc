"""Downloads, against a stand-in for the Hub's client that fills a cache from a local folder."""

import errno
import hashlib
from types import SimpleNamespace
from unittest.mock import Mock

import huggingface_hub
import pytest
from huggingface_hub import constants, errors

from glassformer.checkpoints.loading import load_checkpoint
from glassformer.errors import GlassformerWarning, ModelError
from tests.checkpoints.peers import edit_json, write_modules, write_peer

NAME, COMMIT = "owner/model", "a" * 40


class Hub:
    def __init__(self, files, cache):
        self.files, self.repository = files, cache / "models--owner--model"
        self.snapshot = self.repository / "snapshots" / COMMIT
        self.commits = {"main": COMMIT, "v2": "b" * 40}
        self.trees = {}
        self.calls, self.failure, self.failing_call = [], None, "list"

    def _call(self, what):
        self.calls.append(what)
        if self.failure and what == self.failing_call:
            raise self.failure

    def model_info(self, name, revision, timeout):
        self._call("list")
        return SimpleNamespace(siblings=[Mock(rfilename=one) for one in self._names()])

    def _names(self):
        return [one.relative_to(self.files).as_posix() for one in self.files.rglob("*.*")]

    def snapshot_download(self, name, revision, allow_patterns, tqdm_class):
        assert (self.repository / "snapshots" / revision / allow_patterns).is_file()
        self._call("tree")
        self.trees[revision] = [Mock(path=one) for one in self._names()]

    def get_cached_repo_tree(self, name, revision):
        if revision not in self.trees:
            raise errors.CachedRepoTreeNotFoundError
        return self.trees[revision]

    def hf_hub_download(self, name, file, revision=None, force_download=False):
        """As the real client does, it links to a blob that it has, unless it is forced."""
        self._call(file)
        commit = self.commits.get(revision or "main", revision)
        content = (self.files / file).read_bytes()
        digest = hashlib.sha1(b"blob %d\0%b" % (len(content), content))
        digest = hashlib.sha256(content) if file.endswith("safetensors") else digest
        blob = self.repository / "blobs" / digest.hexdigest()
        link, ref = (self.repository / x for x in (f"snapshots/{commit}/{file}", "refs/main"))
        for path in (blob, link, ref):
            path.parent.mkdir(parents=True, exist_ok=True)
        ref.with_name(revision or "main").write_text(commit)
        if force_download or not blob.exists():
            blob.write_bytes(content)
        link.unlink(missing_ok=True)
        link.symlink_to(blob)
        return str(link)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    write_peer("gpt2", tmp_path / "files")
    for name in ("pytorch_model.bin", "tf_model.h5", "modeling.py", "README.md"):
        (tmp_path / "files" / name).write_text("not needed")
    hub = Hub(tmp_path / "files", tmp_path / "cache")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    for call in ("model_info", "hf_hub_download", "snapshot_download", "get_cached_repo_tree"):
        monkeypatch.setattr(huggingface_hub, call, getattr(hub, call))
    return hub


def answer(kind, status):
    return kind("refused", response=Mock(status_code=status, headers={}))


def test_only_the_needed_files_are_fetched_and_only_once(hub):
    assert load_checkpoint(NAME).name == NAME
    assert hub.calls == [
        *("list", "config.json", "generation_config.json"),
        *("tokenizer_config.json", "tokenizer.json", "model.safetensors", "tree"),
    ]
    hub.calls.clear()
    load_checkpoint(NAME)
    assert not hub.calls


@pytest.mark.parametrize("view", ["tokens", "cost"])
def test_a_view_that_runs_no_model_fetches_no_weights(hub, cli, view):
    assert cli("explain", "a goat", "-m", NAME, "--view", view).code == 0
    assert "tokenizer.json" in hub.calls and "model.safetensors" not in hub.calls
    assert not next(load_checkpoint(NAME).transformer.parameters()).is_meta


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"model_type": "mamba"}, "family 'mamba'"), ({"n_embd": 240_000}, "GB of memory")],
)
def test_a_model_that_cannot_run_is_refused_before_its_weights_are_fetched(hub, changes, message):
    edit_json(hub.files / "config.json", **changes)
    with pytest.raises(ModelError, match=message):
        load_checkpoint(NAME)
    assert hub.calls == ["list", "config.json"]


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        (answer(errors.RepositoryNotFoundError, 401), "no model of that name"),
        (answer(errors.GatedRepoError, 401), "refuses access"),
        (answer(errors.HfHubHTTPError, 503), r"cannot be reached \(503\)"),
        (answer(errors.HfHubHTTPError, 429), "too many requests.* Wait"),
        (ConnectionError("no route"), "cannot be reached.* Check the connection"),
        (OSError(errno.ENOSPC, "No space left", "blob"), "Cannot store .* No space left"),
        (OSError(errno.ENOSPC, "No space left"), "Cannot store .* No space left"),
    ],
)
def test_each_failure_has_its_message(hub, failure, message):
    hub.failure = failure
    with pytest.raises(ModelError, match=message):
        load_checkpoint(NAME)


def test_offline_mode_is_named(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    hub.failure = errors.OfflineModeIsEnabled()
    with pytest.raises(ModelError, match="Unset HF_HUB_OFFLINE"):
        load_checkpoint(NAME)


def test_an_interrupted_download_goes_on(hub):
    hub.failure, hub.failing_call = ConnectionError(), "model.safetensors"
    with pytest.raises(ModelError, match="cannot be reached"):
        load_checkpoint(NAME)
    hub.failure, hub.calls = None, []
    load_checkpoint(NAME)
    assert hub.calls == ["list", "config.json", "model.safetensors", "tree"]


def test_what_another_program_cached_works_offline_and_is_completed_online(hub):
    edit_json(hub.files / "generation_config.json", num_beams=3)
    for file in ("config.json", "tokenizer.json", "model.safetensors"):
        hub.hf_hub_download(NAME, file)
    hub.failure = ConnectionError()
    assert load_checkpoint(NAME).decoding.beam == 1
    hub.failure = None
    assert load_checkpoint(NAME).decoding.beam == 3


@pytest.mark.parametrize("status", [401, 403, 404, 429, 500])
def test_a_whole_cache_serves_whatever_the_hub_answers(hub, status):
    for file in ("config.json", "tokenizer.json", "model.safetensors"):
        hub.hf_hub_download(NAME, file)
    hub.failure = answer(errors.HfHubHTTPError, status)
    assert load_checkpoint(NAME).name == NAME


@pytest.mark.parametrize("file", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_damaged_file_is_downloaded_again(hub, file):
    load_checkpoint(NAME)
    blob = (hub.snapshot / file).resolve()
    blob.write_bytes(blob.read_bytes()[:50])
    hub.failure, hub.failing_call = ConnectionError(), file
    with pytest.warns(GlassformerWarning), pytest.raises(ModelError, match=f"{blob} is damaged"):
        load_checkpoint(NAME)
    hub.failure, hub.calls = None, []
    with pytest.warns(GlassformerWarning, match=f"{file} .* downloaded again"):
        load_checkpoint(NAME)
    assert hub.calls == [file]


def test_a_revision_is_a_model_of_its_own(hub):
    assert load_checkpoint(NAME).decoding.beam == 1
    edit_json(hub.files / "generation_config.json", num_beams=3)
    second = load_checkpoint(f"{NAME}@v2")
    assert (second.name, second.decoding.beam) == (f"{NAME}@v2", 3)
    hub.failure = answer(errors.RevisionNotFoundError, 404)
    beams = [load_checkpoint(NAME + at).decoding.beam for at in ("", "@v2", f"@{COMMIT}")]
    assert beams == [1, 3, 1]
    with pytest.raises(ModelError, match="no branch, tag or commit 'v3'"):
        load_checkpoint(f"{NAME}@v3")
    for revision in ("", "../x", "a b"):
        with pytest.raises(ModelError, match="must follow the @"):
            load_checkpoint(f"{NAME}@{revision}")


def test_an_embedder_comes_with_its_pooling(hub):
    write_peer("bert", hub.files, "Bare")
    write_modules(hub.files, {"pooling_mode": "max"}, "Pooling", "Normalize")
    assert load_checkpoint(NAME).config.pooling == "max"
    (hub.snapshot / "1_Pooling" / "config.json").write_text("{")
    hub.calls.clear()
    with pytest.warns(GlassformerWarning, match="1_Pooling/config.json .* downloaded again"):
        assert load_checkpoint(NAME).config.unit_length
    assert hub.calls == ["1_Pooling/config.json"]
