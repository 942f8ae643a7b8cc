"""How a text became its ids: a replay of the tokenizer, believed only if it ends in those ids."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import groupby
from types import SimpleNamespace
from typing import Any

import numpy as np
import tokenizers
from tokenizers import pre_tokenizers

from glassformer.text.imported import PipelineTokenizer, is_mask, spelled_bytes
from glassformer.text.pieces import Join, likeliest_splits, match_longest, merge_pairs
from glassformer.text.renumbered import RenumberedTokenizer
from glassformer.text.subword import SubwordTokenizer
from glassformer.text.tokenizer import Tokenizer
from glassformer.text.vocabulary import ListTokenizer

_Data = dict[str, Any]
_IsTyped = Callable[[str], bool]  # whether a special token in the text is read as that token
_Parts = list[tuple[str, list[int]]]  # words to cut; one that is a token already has its ids

_WORD = re.compile(r"▁+[^▁]*|[^▁]+")  # SentencePiece marks the spaces, and no piece crosses one
_UNKNOWN_PENALTY = 10  # in both libraries, an unknown character scores this far below any piece


@dataclass(frozen=True, kw_only=True)
class _Rules:
    method: str  # bpe, wordpiece or unigram
    scores: Mapping[str, float]  # of each piece that text can match; only Unigram reads the values
    id_of: Callable[[str], int | None]  # the unknown token's, if there is one, for any other text
    rank_of: Callable[[str, str], float | None]
    spell: Callable[[str], str] = str
    byte_fallback: bool = False
    fuses_unknown: bool = True
    whole_words: bool = False  # a word that is in the vocabulary needs no merges
    mark: str = ""  # of a piece that goes on from another, such as ##
    longest_word: int = 0
    zero: Any = 0.0  # of the type in which the library adds

    @cached_property
    def bounds(self) -> tuple[int, float]:
        return max(map(len, self.scores)), min(self.scores.values()) - _UNKNOWN_PENALTY


def replay(tokenizer: Tokenizer, texts: Sequence[str], ids: list[int]) -> _Data:
    """`ids` are those that the texts became, with any markers around them."""
    rules, tokens = _rules_of(tokenizer), list(map(tokenizer.any_piece, ids))
    found = {"method": rules.method if rules else tokenizer.kind, "texts": list(texts)}
    result = {"vocabulary_size": len(tokenizer), "tokens": tokens, "ids": ids}
    if rules is None and not isinstance(tokenizer, ListTokenizer):  # it was given as tokens
        words = [_whole(tokenizer, *one, "word") for one in zip(tokens, ids, strict=True)]
        vocabulary = list(map(tokenizer.piece, range(len(tokenizer))))
        return (
            found | {"normalised": list(texts), "words": words, "vocabulary": vocabulary} | result
        )
    # A model with one stack reads a typed </s> as that token, and a translator reads it as text.
    for is_typed in (bool, is_mask, lambda _: False):
        normalised, parts = zip(*(_cut(tokenizer, one, is_typed) for one in texts), strict=True)
        of_texts = [list(_words(tokenizer, rules, one)) for one in parts]
        if (marked := _with_markers(tokenizer, of_texts, ids)) is not None:
            return found | {"normalised": list(normalised), "words": marked} | result
    return found | {"normalised": None, "words": None} | result


def _whole(tokenizer: Tokenizer, text: str, ids: int | list[int], kind: str) -> _Data:
    ids = [ids] if isinstance(ids, int) else ids
    return {"kind": kind, "text": text, "tokens": list(map(tokenizer.any_piece, ids)), "ids": ids}


def _with_markers(
    tokenizer: Tokenizer, of_texts: list[list[_Data]], ids: list[int]
) -> list[_Data] | None:
    """All the words, with the markers between the texts. None unless that gives just `ids`."""
    marked, at = list[_Data](), 0
    for words in (*of_texts, None):
        own = [one for word in words or () for one in word["ids"]]
        while at < len(ids) and (words is None or ids[at : at + len(own)] != own):
            if ids[at] not in tokenizer.special_ids:
                return None
            marked.append(_whole(tokenizer, "", ids[at], "marker"))
            at += 1
        marked, at = marked + (words or []), at + len(own)
    return marked if at == len(ids) else None


def _cut(tokenizer: Tokenizer, text: str, is_typed: _IsTyped) -> tuple[str, _Parts]:
    """The text after the normaliser, and its words."""
    parts: _Parts
    if isinstance(tokenizer, PipelineTokenizer):
        return _cut_by_pipeline(tokenizer, text, is_typed)
    if isinstance(tokenizer, ListTokenizer):
        return text, [(one, []) for one in tokenizer.split(text)]
    if isinstance(tokenizer, RenumberedTokenizer):
        parts = [
            (one, [tokenizer.id_of(one)]) if is_whole else (tokenizer.processor.normalize(one), [])
            for one, is_whole in tokenizer.parts(text, is_typed)
        ]
    else:
        assert isinstance(tokenizer, SubwordTokenizer)
        opening = " " if text and tokenizer.processor.normalize("a") != "a" else ""
        mark = [tokenizer.processor.piece_to_id(f"<0x{byte:02X}>") for byte in "▁".encode()]
        between = re.split("(▁)", opening + text)  # a typed ▁ goes in as its bytes
        parts = [(one, mark) if one == "▁" else (one.replace(" ", "▁"), []) for one in between]
    return "".join(one for one, _ in parts), parts


def _cut_by_pipeline(
    tokenizer: PipelineTokenizer, text: str, is_typed: _IsTyped
) -> tuple[str, _Parts]:
    """Runs the library's own first stages, and looks on before and after the pre-tokenizer."""
    real: Any = tokenizer.pipeline
    stages, seen = tokenizers.Tokenizer(tokenizers.models.BPE()), []
    onlooker = SimpleNamespace(pre_tokenize=lambda splits: seen.append(splits.get_splits()))
    look = pre_tokenizers.PreTokenizer.custom(onlooker)
    stages.normalizer = real.normalizer
    stages.pre_tokenizer = pre_tokenizers.Sequence(
        [look, *filter(None, [real.pre_tokenizer]), look]
    )
    added = real.get_added_tokens_decoder().values()
    stages.add_tokens([one for one in added if not one.special or is_typed(one.content)])
    stages.encode(text)
    parts = [
        (word, [real.token_to_id(stages.id_to_token(one.id)) for one in tokens or ()])
        for word, _, tokens in seen[1]
    ]
    return "".join(part for part, *_ in seen[0]), parts


def _words(tokenizer: Tokenizer, rules: _Rules | None, parts: _Parts) -> Iterator[_Data]:
    for part, ids in parts:
        if ids:
            yield _whole(tokenizer, part, ids, "added")
        elif rules is None:
            assert isinstance(tokenizer, ListTokenizer)
            yield _whole(tokenizer, part, tokenizer.id_of(part), "word")
        else:
            total = rules.zero
            for word in [part] if rules.method == "wordpiece" else _WORD.findall(part):
                total, ids, story = _cut_word(rules, word, total)
                yield _whole(tokenizer, rules.spell(word), ids, "word") | story


def _cut_word(rules: _Rules, word: str, total: Any) -> tuple[Any, list[int], _Data]:
    """Unigram's running `total`, the word's ids, and the steps to them."""
    story: _Data = {}
    value_name = {"bpe": "rank", "unigram": "score"}.get(rules.method)
    if lost := [one for one in word if rules.id_of(one) is None and not rules.byte_fallback]:
        story["dropped"] = list(map(rules.spell, lost))  # there is not even an unknown token
        word = word.translate(dict.fromkeys(map(ord, lost)))
    if rules.method == "unigram":
        (total, joins), *others = likeliest_splits(word, rules.scores, *rules.bounds, total)
        for _, other in others:
            pieces = [rules.spell(word[start:stop]) for start, stop, _ in other]
            story["runner_up"] = {"tokens": pieces, "score": sum(one.value for one in other)}
    elif rules.method == "wordpiece":
        fits = len(word) <= rules.longest_word
        joins = match_longest(word, rules.scores, rules.mark) if fits else []
    elif rules.whole_words and len(word) > 1 and word in rules.scores:
        joins, value_name = [Join(0, len(word))], None
    else:
        joins = merge_pairs(word, rules.rank_of)

    standing: list[str | None] = list(word)  # each piece at its first character
    steps = []
    for start, stop, value in joins:
        piece = (rules.mark if start else "") + word[start:stop]
        standing[start:stop] = [piece, *[None] * (stop - start - 1)]
        step = {"start": start, "stop": stop, "piece": rules.spell(piece)}
        steps.append(step | {value_name: value} if value_name else step)
    pieces = [one for one in standing if one]
    is_stuck = rules.method == "wordpiece" and not joins
    ids = _ids_of(rules, [""] if is_stuck else pieces)
    return total, ids, {"units": list(map(rules.spell, word)), "steps": steps, **story}


def _ids_of(rules: _Rules, pieces: list[str]) -> list[int]:
    tokens = list[str]()
    for is_known, group in groupby(pieces, rules.scores.__contains__):
        run = list(group)
        if not is_known and rules.byte_fallback:
            tokens += [f"<0x{byte:02X}>" for byte in "".join(run).encode()]
        else:
            tokens += ["".join(run)] if rules.fuses_unknown and not is_known else run
    return [one for one in map(rules.id_of, tokens) if one is not None]


@lru_cache(maxsize=4)
def _rules_of(tokenizer: Tokenizer) -> _Rules | None:
    """None for a tokenizer that only looks things up."""
    if isinstance(tokenizer, PipelineTokenizer):
        return _pipeline_rules(tokenizer)
    if not isinstance(tokenizer, SubwordTokenizer | RenumberedTokenizer):
        return None
    model = tokenizer.processor
    kinds = model.is_control, model.is_unknown, model.is_byte, model.is_unused
    ordinary = (n for n in range(len(model)) if not any(is_one(n) for is_one in kinds))
    scores = {model.id_to_piece(n): model.get_score(n) for n in ordinary}
    return _Rules(
        # BPE's scores are its ranks, negated. Any two pieces that spell a third may merge.
        method="bpe" if all(map(float.is_integer, scores.values())) else "unigram",
        scores=scores,
        id_of=tokenizer.id_of if isinstance(tokenizer, RenumberedTokenizer) else model.piece_to_id,
        rank_of=lambda left, right: -int(scores[left + right]) if left + right in scores else None,
        byte_fallback=model.is_byte(model.piece_to_id("<0x00>")),
        zero=np.float32(0),
    )


def _pipeline_rules(tokenizer: PipelineTokenizer) -> _Rules:
    pipeline = tokenizer.pipeline
    model = json.loads(pipeline.model.__getstate__())
    ids, scores = model["vocab"], dict(model["vocab"])
    unknown = ids.get(model.get("unk_token")) if isinstance(ids, dict) else model["unk_id"]
    if model["type"] == "Unigram":  # its pieces include the special tokens
        ids = {piece: n for n, (piece, _) in enumerate(ids)}
        for token in pipeline.get_added_tokens_decoder().values():
            if token.special:
                scores.pop(token.content, None)
    ranks = {tuple(pair): rank for rank, pair in enumerate(model.get("merges", ()))}
    return _Rules(
        method=model["type"].lower(),
        scores=scores,
        id_of=lambda piece: ids.get(piece, unknown),
        rank_of=lambda left, right: ranks.get((left, right)),
        spell=spelled_bytes if tokenizer.byte_level else str,
        byte_fallback=model.get("byte_fallback", False),
        fuses_unknown=model.get("fuse_unk", True),
        whole_words=model.get("ignore_merges", False),
        mark=model.get("continuing_subword_prefix") or "",
        longest_word=model.get("max_input_chars_per_word", 0),
    )
