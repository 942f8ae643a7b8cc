import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from glassformer.cli import options
from glassformer.cli.output import as_json, emit, tell, typed
from glassformer.errors import ConfigError, strictly
from glassformer.files import spooling

if TYPE_CHECKING:
    from glassformer.api.translation import TranslationJob


def translate(
    texts: Annotated[
        list[str] | None,
        typer.Argument(metavar="TEXT", help="Without TEXT or -i, standard input is read."),
    ] = None,
    model: options.ModelName = None,
    input_file: Annotated[
        Path | None, typer.Option("--input", "-i", metavar="FILE", help="A text file to translate.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Replaced only on success."),
    ] = None,
    file_format: Annotated[
        str | None,
        typer.Option(
            "--format",
            metavar="NAME",
            help="lines, paragraphs, markdown, html, srt, po, xliff, json or docx. "
            "[default: by the extension of -i]",
        ),
    ] = None,
    glossary: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Terms, and the translations they must get.")
    ] = None,
    memory: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A corpus whose exact matches are used.")
    ] = None,
    columns: Annotated[
        str | None,
        typer.Option(
            parser=typed,
            metavar="SOURCE,TARGET",
            help="Of the glossary and the memory. [default: by the model's languages]",
        ),
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit with 1 after any warning about the input.")
    ] = False,
    beam: options.Beam = None,
    n_best: Annotated[
        int | None,
        typer.Option(metavar="N", help="Print the N best: line number, score and text, with tabs."),
    ] = None,
    length_penalty: Annotated[
        float | None, typer.Option(metavar="ALPHA", help="Higher favours longer translations.")
    ] = None,
    prefix: options.Prefix = None,
    source_language: options.SourceLanguage = None,
    target_language: options.TargetLanguage = None,
    no_split: options.NoSplit = False,
    as_objects: options.Json = False,
    encoding: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Of the input, glossary and memory that are not Unicode. [default: a guess]",
        ),
    ] = None,
    precision: options.Precision = "fp32",
    device: options.Device = None,
    threads: options.Threads = None,
) -> None:
    """Translate text: a line for each line, or a document with only its text changed.

    Example: glassformer translate "I love dogs."

    Example: glassformer translate -i guide.md -o guide.de.md --strict
    """
    if texts and input_file:
        raise ConfigError("Give TEXT or -i FILE, not both.")
    if columns is not None and not (glossary or memory):
        raise ConfigError("--columns is for a --glossary or a --memory. Give one, or drop it.")
    from glassformer.api.documents import input_format

    file_format = input_format(input_file, file_format, by_line=as_objects or n_best is not None)
    if file_format == "docx" and output is None and sys.stdout.isatty():
        raise ConfigError("A DOCX file cannot be shown here. Name the new one with -o.")
    from glassformer.api.translation import TranslationJob

    languages = source_language, target_language
    checkpoint = options.open_model(model, device, threads, precision, languages).checkpoint
    given = list(map(typed, texts or ()))
    with strictly(strict):
        job = TranslationJob(
            checkpoint,
            glossary=glossary,
            memory=memory,
            columns=columns,
            encoding=encoding,
            prefix=prefix,
            beam=beam,
            n_best=1 if as_objects and n_best is None else n_best,
            length_penalty=length_penalty,
            split=not no_split,
            aligned=as_objects,
        )
        for summary in job.summaries:
            tell(summary)
        if not texts and not input_file and sys.stdin.isatty():
            tell("Type a line to translate. Ctrl-D ends.")
        if file_format == "lines":
            chunks = [given] if given else job.read_lines(input_file)
            with _writer(output) as write:
                for rows in _rows(job, chunks, as_objects, bool(n_best)):
                    write("".join(row + "\n" for row in rows))
        elif given:
            with _writer(output) as write:
                write(
                    "".join(one.removesuffix("\n") + "\n" for one in job.texts(given, file_format))
                )
        else:
            with _document_writer(output) as write_document:
                write_document(job.document(input_file, file_format))
        job.warn_if_unused()


def _rows(
    job: "TranslationJob", chunks: Iterable[list[str]], as_objects: bool, n_best: bool
) -> Iterator[list[str]]:
    """What to print for each chunk of lines."""
    number = 0
    for lines in chunks:
        rows = []
        for result in job.lines(lines, matches=as_objects):
            number, found = number + 1, result["translations"]
            if as_objects:
                rows.append(as_json(result))
            elif n_best:
                rows += [f"{number}\t{one['score']:.4f}\t{one['text']}" for one in found]
            else:
                rows.append(found[0]["text"])
        yield rows


@contextmanager
def _document_writer(path: Path | None) -> Iterator[Callable[[bytes], object]]:
    if path is not None:
        with spooling(path) as file:
            yield file.write
    elif sys.stdout.isatty():
        yield lambda content: emit(content.decode("utf-8", errors="replace"), end="")
    else:
        yield sys.stdout.buffer.write


@contextmanager
def _writer(path: Path | None) -> Iterator[Callable[[str], object]]:
    if path is None:
        yield lambda text: emit(text, end="", flush=True)
        return
    with spooling(path) as file:
        yield lambda text: file.write(text.encode())
