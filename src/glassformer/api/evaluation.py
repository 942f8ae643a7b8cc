"""Scoring a model. The keys are those that `evaluate --json` prints."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.languages import translated_languages
from glassformer.corpus.filtering import LeftOut
from glassformer.corpus.reading import open_corpus
from glassformer.corpus.records import plain_blocks
from glassformer.errors import ConfigError
from glassformer.generation.perplexity import language_scores
from glassformer.translation.memory import Memory
from glassformer.translation.scores import Scorer
from glassformer.translation.translator import Translator


def score_model(
    checkpoint: Checkpoint,
    file: Path,
    target_file: Path | None,
    *,
    columns: str | None,
    encoding: str | None,
    beam: int | None,
    prefix: str | None,
    split: bool,
    tokenize: str | None,
    memory: Path | None,
    tell: Callable[[str], None],
) -> dict[str, Any]:
    checkpoint.require(checkpoint.writes_text, "evaluate")
    if not checkpoint.config.is_encoder_decoder:
        if target_file or columns or beam or prefix or tokenize or memory:
            raise ConfigError(
                f"{checkpoint.name} is a language model, which is scored on one plain text: "
                "no TARGET_FILE, --columns, --beam, --prefix, --tokenize or --memory."
            )
        return language_scores(checkpoint, plain_blocks(file, encoding))
    translator = Translator(checkpoint, beam=beam, prefix=prefix, split=split)
    corpus = open_corpus(file, target_file, columns=columns, encoding=encoding)
    pairs, left_out = [], LeftOut()
    for pair in corpus:  # duplicates stay, or the score would not be the test set's
        if pair.has_empty_side:
            left_out.add("empty", pair.line)
        else:
            pairs.append(pair)
    tell("\n".join([f"{file}: {'; '.join(corpus.choices)}", *left_out.summary()]))
    sources = [pair.source for pair in pairs]
    scorer = Scorer([pair.target for pair in pairs], tokenize)
    baseline = {}
    if memory is not None:  # first, so that a fault in it shows before the long part
        entries = Memory.open(memory, columns, encoding, translated_languages(checkpoint, prefix))
        tell(entries.summary)
        nearest = scorer.scores(list(map(entries.nearest, sources)), "The memory's BLEU")
        found = sum(entries.exact(source) is not None for source in sources)
        baseline["memory"] = nearest | {"found": found}
    scores = scorer.scores(translator.best(sources))
    for note in scorer.notes:
        tell(note)
    return scores | baseline
