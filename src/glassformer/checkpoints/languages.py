"""Which languages a model translates, and how it is told: by codes, an instruction or a tag."""

import re
from collections.abc import Collection
from dataclasses import replace
from difflib import get_close_matches
from itertools import permutations
from pathlib import PurePath
from typing import NamedTuple

from glassformer.checkpoints.checkpoint import Checkpoint, Languages, SpeechSettings
from glassformer.checkpoints.codes import (
    closest,
    code_of_name,
    find_language,
    is_language,
    short_code,
    short_codes,
)
from glassformer.errors import ConfigError, warn
from glassformer.text.renumbered import LANGUAGE_TAG, language_tags

Pair = tuple[str | None, str | None]  # the source's language and the target's, where known

_MOST_LISTED = 12
_SIDE = r"([a-z]{2,3}(?:_[a-z]{2,3})*|[A-Z][A-Z_]+)(?![A-Za-z])"  # de, cat_oci_spa or ROMANCE
_OPUS_NAME = re.compile(rf"opus-mt-(?:tc-(?:bible-)?(?:big|base)-)?{_SIDE}-{_SIDE}")
_INSTRUCTION = re.compile(r"\s*translate (?:from )?(?:([\w ]+?) )?(?:in)?to ([\w ]+)", re.I)


class Asking(NamedTuple):
    """How a model is asked for one pair of languages."""

    prefix: str | None = None
    codes: Pair = (None, None)  # the model's own


def translated_languages(checkpoint: Checkpoint, prefix: str | None = None) -> Pair:
    """The source's language and the target's under this prefix, as en or pt-BR, where known.

    With None for a prefix, it is the one that the model gets unless the user gives another.
    """
    if languages := checkpoint.languages:
        codes = _short_codes_of(languages)
        return codes.get(languages.source or ""), codes.get(languages.target or "")
    if prefix is None:
        prefix = checkpoint.prefix or next(iter(checkpoint.instructions), "")
    if instructed := _instructed(prefix):
        return instructed
    sources, targets = _own_languages(checkpoint)
    if (tag := LANGUAGE_TAG.match(prefix.lstrip(" "))) and tag[0] in (tags := _tags(checkpoint)):
        targets = [tags[tag[0]]]
    return _only(sources), _only(targets)


def pairs_of(checkpoint: Checkpoint) -> dict[Pair, Asking]:
    """All that a model can be asked for. A side may be the name of a group, such as roa."""
    if checkpoint.languages:
        codes = _short_codes_of(checkpoint.languages)
        return {(codes[a], codes[b]): Asking(codes=(a, b)) for a, b in permutations(codes, 2)}
    prefixes = dict.fromkeys([checkpoint.prefix, *checkpoint.instructions])
    instructed = [(pair, Asking(one)) for one in prefixes if (pair := _instructed(one))]
    if found := {pair: asking for pair, asking in instructed if all(pair)}:
        return found
    sources, targets = _own_languages(checkpoint)
    ways: dict[str | None, Asking] = {x: Asking(f"{tag} ") for tag, x in _tags(checkpoint).items()}
    ways = ways or dict.fromkeys(_or_unknown(targets), Asking())
    return {(source, target): ways[target] for source in _or_unknown(sources) for target in ways}


def with_languages(checkpoint: Checkpoint, source: str | None, target: str | None) -> Checkpoint:
    """The same model, set to the user's languages. For one that takes codes, they are its own."""
    if source is None and target is None:
        return checkpoint
    if checkpoint.speech:
        return replace(
            checkpoint, speech=_spoken(checkpoint.name, checkpoint.speech, source, target)
        )
    if (languages := checkpoint.languages) is None:
        return _with_pair(checkpoint, source, target)
    languages = replace(
        languages,
        source=languages.source if source is None else source,
        target=languages.target if target is None else target,
    )
    checkpoint = replace(checkpoint, languages=languages)
    _, target_id = language_ids(checkpoint)
    return replace(checkpoint, decoding=languages.aimed(checkpoint.decoding, target_id))


def warn_of_other_languages(checkpoint: Checkpoint, prefix: str) -> None:
    """A prefix wins over the languages that were stated, but not in silence."""
    if checkpoint.language_pair:
        asked = translated_languages(checkpoint, prefix)
        for stated, code in zip(checkpoint.language_pair, asked, strict=True):
            if code and is_language(stated) and not closest(stated, [code]):
                warn(f"The prefix asks {checkpoint.name} for {code}, in place of {stated}.")


def _spoken(
    name: str, speech: SpeechSettings, source: str | None, target: str | None
) -> SpeechSettings:
    """A model of speech writes in the language that it hears, or in English."""
    codes = speech.languages or ["en"]
    language, task = speech.language if speech.languages else "en", speech.task
    if source is not None and (language := find_language(source, codes)) is None:
        hint = suggestion(source, codes) or f" Its codes are {listed(codes)}."
        raise ConfigError(f"{name} has no language '{source:.40}'.{hint}")
    if target is not None:
        task = "transcribe" if language and find_language(target, [language]) else "translate"
        if task == "translate" and not (task in speech.tasks and find_language(target, ["en"])):
            can = "translates only into English, so --target-language is en"
            raise ConfigError(
                f"{name} {can if task in speech.tasks else 'does not translate'}. "
                "To write down speech in its own language, give --source-language or neither."
            )
    return replace(speech, language=language if speech.languages else None, task=task)


def _with_pair(checkpoint: Checkpoint, source: str | None, target: str | None) -> Checkpoint:
    """Chooses among the languages that are known, and states those that are not."""
    name, pairs = checkpoint.name, pairs_of(checkpoint)
    if not (checkpoint.config.is_encoder_decoder and checkpoint.writes_text):
        raise ConfigError(f"{name} takes no language codes, since it does not translate.")
    stated: list[str | None] = [None, None]
    for side, (asked, word) in enumerate([(source, "from"), (target, "to")]):
        known = sorted({code for pair in pairs if (code := pair[side])})
        if asked is None:
            stated[side] = _only(known)
            continue
        if (found := closest(asked, known)) is None:
            if not is_language(short_code(asked)):
                raise ConfigError(f"'{asked}' is no language code. Give one such as de or pt-BR.")
            if len(known) > 1 or _only(known):
                raise ConfigError(f"{name} translates {word} {listed(known)}, not {word} {asked}.")
        pairs = {pair: way for pair, way in pairs.items() if found in (None, pair[side])}
        stated[side] = short_code(asked)  # de-CH, though the model knows only de: numbers differ
    if len(prefixes := {asking.prefix for asking in pairs.values()}) == 1:
        checkpoint = replace(checkpoint, prefix=prefixes.pop() or checkpoint.prefix)
    if stated[0] and stated[1]:
        return replace(checkpoint, language_pair=(stated[0], stated[1]))
    said = translated_languages(checkpoint)
    if (source and not said[0]) or (target and not said[1]):
        flag = "--target-language" if source else "--source-language"
        raise ConfigError(f"{name} does not name its languages, so {flag} is needed too.")
    return checkpoint


def named_pair(checkpoint: Checkpoint) -> tuple[str, str] | None:
    """If its folder or its name gives just one."""
    sources, targets = _own_languages(checkpoint)
    return (sources[0], targets[0]) if len(sources) == len(targets) == 1 else None


def _own_languages(checkpoint: Checkpoint) -> tuple[list[str], list[str]]:
    """The sources and the targets that its folder states, or else its name."""
    if pair := checkpoint.language_pair:
        return [pair[0]], [pair[1]]
    if not (named := _OPUS_NAME.search(PurePath(checkpoint.name).name)):
        return [], []
    sources, targets = (
        [short_code(code) for code in side.split("_")] if side.islower() else [side.lower()]
        for side in named.groups()
    )
    return sources, targets


def _or_unknown(codes: list[str]) -> list[str | None]:
    return [*codes] if codes else [None]


def _only(codes: list[str]) -> str | None:
    return codes[0] if len(codes) == 1 and is_language(codes[0]) else None


def _short_codes_of(languages: Languages) -> dict[str, str]:
    """mBART's regions are mere filling, as in en_XX, and ar_AR is not Argentina's Arabic."""
    bare = {code: re.sub(r"_[A-Z]{2}$", "", code) for code in languages.tokens}
    if len(set(bare.values())) < len(bare):
        return short_codes(tuple(bare))
    short = short_codes(tuple(bare.values()))
    return {code: short[one] for code, one in bare.items()}


def _tags(checkpoint: Checkpoint) -> dict[str, str]:
    return short_codes(tuple(sorted(language_tags(checkpoint.source_tokenizer))))


def _instructed(prefix: str) -> Pair | None:
    found = _INSTRUCTION.match(prefix)
    return (code_of_name(found[1] or ""), code_of_name(found[2])) if found else None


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
