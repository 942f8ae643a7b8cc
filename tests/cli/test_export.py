from glassformer.checkpoints.folder import save_folder
from tests.helpers import random_checkpoint


def test_the_exported_starter_translates_like_the_starter(cli, tmp_path):
    result = cli("export", tmp_path / "marian", "--format", "marian")
    assert (result.code, result.out) == (0, "")
    assert str(tmp_path / "marian") in result.err
    request = ("translate", "I love dogs.", "--beam", 1)
    assert cli(*request, "-m", tmp_path / "marian").out == cli(*request).out != ""


def test_a_decoder_with_a_lora_is_exported_as_its_family(cli, tmp_path):
    settings = {"norm_placement": "pre", "output_bias": False, "lora_rank": 2}
    save_folder(random_checkpoint("decoder", **settings), tmp_path / "model")
    result = cli("export", tmp_path / "out", "-m", tmp_path / "model")
    assert result.code == 0 and "GPT2LMHeadModel" in result.err and "for peft" in result.err
    request = ("generate", "a bad", "--temperature", 0, "--max-tokens", 9, "-m")
    assert cli(*request, tmp_path / "out").out == cli(*request, tmp_path / "model").out != ""


def test_nothing_is_overwritten(cli, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for destination in (tmp_path, tmp_path / "notes.txt"):
        result = cli("export", destination)
        assert result.code == 2 and "exists already" in result.err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_an_unknown_format_and_an_unfit_model_are_refused(cli, tmp_path):
    result = cli("export", tmp_path / "out", "--format", "onnx")
    assert result.code == 2 and "no export format 'onnx'" in result.err
    save_folder(random_checkpoint(norm_placement="pre"), tmp_path / "model")
    result = cli("export", tmp_path / "out", "-m", tmp_path / "model")
    assert result.code == 2 and "pre-norm" in result.err
    assert not (tmp_path / "out").exists()
