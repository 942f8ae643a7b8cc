"""Fine-tuned imports keep their tokenizers in these formats, so these files must always load."""

from pathlib import Path

import pytest

from glassformer.text.imported import PipelineTokenizer
from glassformer.text.renumbered import RenumberedTokenizer


@pytest.mark.parametrize(
    ("kind", "name", "ids", "markers", "unknown"),
    [
        (PipelineTokenizer, "pipeline", [1, 4, 5, 6, 7, 2], {1, 2}, 0),
        (RenumberedTokenizer, "renumbered", [10, 9, 6, 4, 12, 2, 0], {0, 13}, 1),
    ],
)
def test_a_stored_tokenizer_still_loads(kind, name, ids, markers, unknown):
    path = Path(__file__).with_name("stored_tokenizers") / f"{name}.json"
    tokenizer = kind.from_bytes(path.read_bytes())
    assert tokenizer.kind == name
    assert tokenizer.encode("the goats.") == ids
    assert tokenizer.decode(ids) == "the goats."
    assert (tokenizer.special_ids, tokenizer.unknown_id) == (markers, unknown)
