"""Telling a multilingual model its languages: by two codes, or by a tag such as `>>fra<<`."""

from collections.abc import Collection
from dataclasses import replace
from difflib import get_close_matches

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.errors import ConfigError
from glassformer.text.renumbered import language_tags

_MOST_LISTED = 12


def with_languages(checkpoint: Checkpoint, source: str | None, target: str | None) -> Checkpoint:
    """The same model, with the user's languages in place of its folder's."""
    if source is None and target is None:
        return checkpoint
    if (languages := checkpoint.languages) is None:
        way_out = "Drop --source-language and --target-language."
        if tags := language_tags(checkpoint.source_tokenizer):
            way_out = f"Open the text or --prefix with the target's tag: {listed(tags)}."
        raise ConfigError(f"{checkpoint.name} takes no language codes. {way_out}")
    languages = replace(
        languages,
        source=languages.source if source is None else source,
        target=languages.target if target is None else target,
    )
    checkpoint = replace(checkpoint, languages=languages)
    _, first_id = language_ids(checkpoint)
    return replace(checkpoint, decoding=replace(checkpoint.decoding, first_id=first_id))


def translated_languages(
    checkpoint: Checkpoint, prefix: str | None = None
) -> tuple[str | None, str | None]:
    """The source's language and the target's under this prefix, as en or pt-BR, where known."""
    return checkpoint.language_pair or (None, None)


def language_ids(checkpoint: Checkpoint) -> tuple[int, int]:
    """The tokens of the source's language and the target's."""
    languages = checkpoint.languages
    assert languages is not None
    tokens = languages.tokens
    codes = {"--source-language": languages.source, "--target-language": languages.target}
    if missing := [flag for flag, code in codes.items() if code is None]:
        raise ConfigError(
            f"{checkpoint.name} needs {' and '.join(missing)}. Its codes are {listed(tokens)}."
        )
    for flag, code in codes.items():
        if code not in tokens:
            raise ConfigError(
                f"{checkpoint.name} has no language '{code}' for {flag}."
                + (suggestion(str(code), tokens) or f" Its codes are {listed(tokens)}.")
            )
    return tokens[str(languages.source)], tokens[str(languages.target)]


def suggestion(asked: str, known: Collection[str]) -> str:
    """Codes are short, so a common start says more than likeness: de, deu, deu_Latn."""
    start = asked.lower().strip("<>").replace("-", "_")
    bare = {code: code.lower().strip("<>") for code in known}
    near = [code for code in known if start and bare[code].startswith(start)]
    near = near or [code for code in known if start.startswith(bare[code])]
    alike = get_close_matches(start, bare.values())
    near = near or [code for code in known if bare[code] in alike]
    return f" Did you mean {listed(near, ' or ')}?" if near else ""


def listed(codes: Collection[str], between: str = ", ") -> str:
    more = len(codes) - _MOST_LISTED
    return between.join(sorted(codes)[:_MOST_LISTED]) + (f" and {more} more" if more > 0 else "")
