from pathlib import Path
from typing import Annotated, Any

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
        Path,
        typer.Argument(
            metavar="FILE", help="Pairs, sources, text, chats, or labelled texts or pictures."
        ),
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
    """Score a model: BLEU and chrF, perplexity, or accuracy and F1.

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
    if "accuracy" in scores and not as_object:
        emit(_label_report(scores))
        return
    report = "\n\n".join(text for key, text in _REPORTS.items() if key in scores)
    emit(as_json(scores) if as_object else report.format_map(scores))


def _label_report(scores: dict[str, Any]) -> str:
    lines = [f"{'F1':>6}  {'Precision':>9}  {'Recall':>6}  {'Examples':>8}  Label"]
    for label, one in sorted(scores["labels"].items(), key=lambda item: -item[1]["f1"]):
        row = "{f1:6.1f}  {precision:9.1f}  {recall:6.1f}  {examples:8,}".format_map(one)
        lines.append(f"{row}  {label}")
    if scores["confusions"]:
        lines += ["", "The commonest confusions, from the right label to the model's:"]
        lines += ["{count:6,}  {label} → {predicted}".format_map(x) for x in scores["confusions"]]
    total = "Accuracy {accuracy:6.2f}% of {examples:,} examples\nMacro F1 {macro_f1:6.2f}"
    return "\n".join([*lines, "", total.format_map(scores)])
