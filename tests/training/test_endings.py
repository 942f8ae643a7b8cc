"""A run that is paused says which model its folder holds."""

import signal

import pytest

import glassformer as gf
from glassformer.training.validation import Validator
from tests.helpers import SMALL


@pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
def test_a_pause_names_the_best_step_and_not_the_last(tmp_path, monkeypatch, capsys):
    measure, scores = Validator.measure, [90, 20]

    def measured(self):
        if len(scores) == 1:
            signal.raise_signal(signal.SIGINT)
        return measure(self) | {"chrf": scores.pop(0)}

    monkeypatch.setattr(Validator, "measure", measured)
    (tmp_path / "pairs.tsv").write_text("ab\tc\nba\td\naa\tcd\n")
    settings = SMALL | {"tokenizer": "character", "prose": False, "valid_steps": 3}
    with pytest.raises(KeyboardInterrupt):
        gf.train(tmp_path / "pairs.tsv", output=tmp_path / "m", steps=20, settings=settings)
    holds, stopped = capsys.readouterr().err.splitlines()[-2:]
    assert "holds the best model so far: step 3 " in holds and holds.endswith("chrF 90.0")
    assert "saved at step 7" in stopped
