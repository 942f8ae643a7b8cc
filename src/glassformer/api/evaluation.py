"""Scoring a model. The keys are those that `evaluate --json` prints."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from glassformer.api.classification import score_classifier
from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.languages import translated_languages
from glassformer.corpus.chats import ChatFile, open_chats, require_some, shape_of
from glassformer.corpus.filtering import LeftOut
from glassformer.corpus.reading import open_corpus
from glassformer.corpus.records import plain_blocks
from glassformer.errors import ConfigError
from glassformer.generation.chat_examples import ChatReader
from glassformer.generation.perplexity import answer_scores, language_scores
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
    config = checkpoint.config
    classifies = config.num_labels and config.pooling != "none"
    checkpoint.require(checkpoint.writes_text or classifies, "evaluate")
    if classifies or not config.is_encoder_decoder:
        kind = "a classifier" if classifies else "a language model"
        if beam or prefix or tokenize or memory:
            raise ConfigError(
                f"{checkpoint.name} is {kind}: drop --beam, --prefix, --tokenize and --memory."
            )
        if classifies:
            return score_classifier(checkpoint, file, target_file, columns, encoding, tell)
        is_plain = not (target_file or columns) and (
            not file.is_file() or shape_of(file, encoding) == "text"
        )
        if checkpoint.chat_template and not is_plain:
            return _score_chats(
                checkpoint, open_chats(file, target_file, columns, encoding), file, tell
            )
        if target_file or columns:
            raise ConfigError(
                f"{checkpoint.name} is a language model, which is scored on one plain text: "
                "no TARGET_FILE or --columns."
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


def _score_chats(
    checkpoint: Checkpoint, chats: ChatFile, file: Path, tell: Callable[[str], None]
) -> dict[str, Any]:
    tell(f"{file}: {'; '.join(chats.choices)}")
    reader = ChatReader(checkpoint, checkpoint.config.max_length)
    examples = [one for found in reader.examples(chats.read()) for one in found]
    require_some(len(examples), file, reader.summary())
    for line in reader.summary():
        tell(line)
    return answer_scores(checkpoint, examples)
