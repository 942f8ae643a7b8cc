from pathlib import Path
from typing import Annotated

import typer

from glassformer.cli import options
from glassformer.cli.output import as_json, emit, tell

# By the key of the scores that each needs
_REPORTS = {
    "bleu": "BLEU   {bleu:6.2f}  {bleu_signature}\n"
    "chrF   {chrf:6.2f}  {chrf_signature}\n"
    "Exact  {exact:6.2f}% of {pairs:,} pairs",
    "memory": "The memory's nearest entry ({memory[found]:,} of the sources are in it):\n"
    "BLEU   {memory[bleu]:6.2f}\n"
    "chrF   {memory[chrf]:6.2f}\n"
    "Exact  {memory[exact]:6.2f}%",
    "perplexity": "Perplexity {perplexity:.2f}  (loss {loss:.4f} over {tokens:,} tokens)",
}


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
    from glassformer.api.evaluation import score_model

    languages = source_language, target_language
    scores = score_model(
        options.open_model(model, device, threads, precision, languages).checkpoint,
        file,
        target_file,
        columns=columns,
        encoding=encoding,
        beam=beam,
        prefix=prefix,
        split=not no_split,
        tokenize=tokenize,
        memory=memory,
        tell=tell,
    )
    report = "\n\n".join(text for key, text in _REPORTS.items() if key in scores)
    emit(as_json(scores) if as_object else report.format_map(scores))
