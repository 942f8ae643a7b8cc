from pathlib import Path
from typing import Annotated, Any

import typer

from glassformer.cli import options
from glassformer.cli.output import as_json, emit, tell
from glassformer.errors import ConfigError


def evaluate(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="Pairs, sources, or text for a language model.")
    ],
    target_file: options.TargetFile = None,
    model: options.ModelName = None,
    beam: options.Beam = None,
    prefix: options.Prefix = None,
    source_language: options.SourceLanguage = None,
    target_language: options.TargetLanguage = None,
    no_split: options.NoSplit = False,
    tokenize: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="BLEU's tokenizer, such as 13a, intl, zh or char. By default, the language's.",
        ),
    ] = None,
    memory: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Pairs whose nearest entry is scored as a baseline."),
    ] = None,
    as_object: options.Json = False,
    columns: options.Columns = None,
    encoding: options.Encoding = None,
    precision: options.Precision = "fp32",
    device: options.Device = None,
    threads: options.Threads = None,
) -> None:
    """Score a model: BLEU and chrF, or a language model's perplexity.

    Example: glassformer evaluate test.en test.de -m my-model
    """
    from glassformer.checkpoints.languages import translated_languages
    from glassformer.corpus.filtering import LeftOut
    from glassformer.corpus.reading import open_corpus
    from glassformer.corpus.records import plain_blocks
    from glassformer.generation.perplexity import language_scores
    from glassformer.translation.memory import Memory
    from glassformer.translation.scores import Scorer
    from glassformer.translation.translator import Translator

    checkpoint = options.open_model(
        model, device, threads, precision, (source_language, target_language)
    )
    checkpoint.require(checkpoint.writes_text, "evaluate")
    if checkpoint.config.is_encoder_decoder:
        translator = Translator(checkpoint, beam=beam, prefix=prefix, split=not no_split)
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
        baseline = None
        if memory is not None:  # first, so that a fault in it shows before the long part
            languages = translated_languages(checkpoint, prefix)
            entries = Memory.open(memory, columns, encoding, languages)
            tell(entries.summary)
            baseline = scorer.scores(list(map(entries.nearest, sources)), "The memory's BLEU")
            baseline["found"] = sum(entries.exact(source) is not None for source in sources)
        scores: dict[str, Any] = scorer.scores(translator.best(sources))
        for note in scorer.notes:
            tell(note)
        report = (
            "BLEU   {bleu:6.2f}  {bleu_signature}\n"
            "chrF   {chrf:6.2f}  {chrf_signature}\n"
            "Exact  {exact:6.2f}% of {pairs:,} pairs"
        )
        if baseline:
            scores["memory"] = baseline
            report += (
                "\n\nThe memory's nearest entry ({memory[found]:,} of the sources are in it):\n"
                "BLEU   {memory[bleu]:6.2f}\n"
                "chrF   {memory[chrf]:6.2f}\n"
                "Exact  {memory[exact]:6.2f}%"
            )
    else:
        if target_file or columns or beam or prefix or tokenize or memory:
            raise ConfigError(
                f"{checkpoint.name} is a language model, which is scored on one plain text: "
                "no TARGET_FILE, --columns, --beam, --prefix, --tokenize or --memory."
            )
        scores = language_scores(checkpoint, plain_blocks(file, encoding))
        report = "Perplexity {perplexity:.2f}  (loss {loss:.4f} over {tokens:,} tokens)"
    emit(as_json(scores) if as_object else report.format_map(scores))
