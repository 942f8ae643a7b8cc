"""The link from a query word to a key word in one text: where it is, and a metric for it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional

from glassformer.errors import ConfigError, InputError
from glassformer.questions.interventions import (
    ATTENTIONS,
    Experiment,
    attention_sublayers,
    log_probabilities,
    token_log_probabilities,
)
from glassformer.questions.labels import Labels
from glassformer.questions.prompt import Prompt
from glassformer.questions.spans import Spans, finds_spans
from glassformer.questions.words import Word, Words


@dataclass(frozen=True)
class WordLink:
    attention: str
    prompt: Prompt
    queries: Words
    keys: Words
    query: Word  # its positions are rows of the attention weights
    key: Word  # and these are columns


def find_link(
    prompt: Prompt, query: str, key: str, attention: str | None, where: str = "the text"
) -> WordLink:
    checkpoint = prompt.checkpoint
    present = [one for one in ATTENTIONS if attention_sublayers(checkpoint.config, one)]
    if attention is not None and attention not in present:
        raise ConfigError(
            f"{checkpoint.name} has no '{attention}' attention. Choose from: {', '.join(present)}."
        )
    sides = sides_of(prompt, where)
    if prompt.reading.labels is not None:
        attention = attention or _attention_between(sides, query, key)
    attention = attention or present[0]
    queries, keys = sides[attention]
    link = WordLink(attention, prompt, queries, keys, _find(queries, query), _find(keys, key))
    if attention == "decoder" and link.key.positions[0] > link.query.positions[-1]:
        raise InputError(
            f"'{key}' comes after '{query}' in {keys.where}, and a decoder cannot look ahead: "
            "every weight is 0. Swap the query and the key."
        )
    return link


def offered(words: Words) -> dict[str, Word]:
    """Each word that a link can have, under a name of its own."""
    named = words.named()  # it numbers no words that share a token, such as a second "?!"
    totals, seen, found = Counter(name for name, _ in named), Counter[str](), {}
    for name, word in named:
        seen[name] += 1
        found[f"{name}#{seen[name]}" if totals[name] > 1 else name] = word
    return found


def _find(words: Words, name: str) -> Word:
    return offered(words).get(name) or words.find(name)


def sides_of(prompt: Prompt, where: str = "the text") -> dict[str, tuple[Words, Words]]:
    """For each kind of attention that the model has, the words of its queries and of its keys."""
    reading = prompt.reading
    if reading.media:  # only a transcript has words
        read = prompt.output_words(reading.ids.get("decoder", []), "the output")
        return {"decoder": (read, read)} if read.ids else {}
    source = prompt.words(where)
    sides = {prompt.stack: (source, source)}
    if reading.labels is not None:
        of_output = "the output" if where == "the text" else f"the output of {where}"
        # A word of `written` stands at the rows that predict it; of `read`, one row later.
        written = prompt.output_words(reading.labels, of_output)
        read = prompt.output_words(reading.ids["decoder"], of_output)
        sides |= {"cross": (written, source), "decoder": (read, read)}
    elif len(reading.ids) == 2:  # a classifier that reads the text in both stacks
        read = prompt.words(where, reading.ids["decoder"])
        sides |= {"cross": (read, source), "decoder": (read, read)}
    return sides


def _attention_between(sides: dict[str, tuple[Words, Words]], query: str, key: str) -> str:
    for attention, (queries, keys) in sides.items():
        if query in queries and key in keys:
            return attention
    output, source = sides["cross"]
    for word in (query, key):
        if word not in source and word not in output:
            raise InputError(
                f"There is no '{word}' in {source.where} or its output."
                f"\n{source.offer(word).lstrip()}\n{output.offer(word).lstrip()}"
            )
    raise InputError(
        f"'{query}' is in {source.where} and '{key}' in {output.where}, which the encoder "
        "cannot see. Swap the query and the key."
    )


def metric_of(link: WordLink) -> tuple[str, Experiment]:
    """The name of what a silenced head is judged by, and the way to measure it."""
    prompt, checkpoint, query = link.prompt, link.prompt.checkpoint, link.query
    ids, labels = prompt.reading.ids, prompt.reading.labels
    if finds_spans(prompt):
        answer = (spans := Spans(prompt)).find(None)
        return f"log-probability of the answer '{spans.text_of(answer)}'", spans.experiment(answer)
    if checkpoint.config.num_labels:
        return _label(link)
    if not checkpoint.config.decoder_layers:
        name = f"cosine of the final vectors of '{query.text}' and '{link.key.text}'"
        return name, _similarity(link)
    if link.attention == "encoder":
        assert labels is not None
        return "log-probability of the output", _likelihood(prompt, 0, labels)
    if link.attention == "cross":
        written = [link.queries.ids[row] for row in query.positions]
        name = f"log-probability of '{query.text}' in the output"
        return name, _likelihood(prompt, query.positions[0], written)
    last = query.positions[-1]
    rest = ids["decoder"][last + 1 :] if labels is None else labels[last:]
    name = f"log-probability of what follows '{query.text}'"
    if not rest:
        rest = [int(log_probabilities(checkpoint.transformer, prompt.states()[0, -1]).argmax())]
        name = f"log-probability of the likeliest token after '{query.text}'"
    return name, _likelihood(prompt, last, rest)


def _label(link: WordLink) -> tuple[str, Experiment]:
    """The one that the untouched model gives the text, or the query's first token."""
    labels, of_word = Labels(link.prompt), link.prompt.checkpoint.config.pooling == "none"
    row = link.query.positions[0] if of_word else 0
    best = labels.ranked(row)[0]
    name = f"{labels.measure} of '{labels.names[best]}'"
    if of_word:
        name += f" for '{link.query.text}'"
    return name, labels.experiment(row, lambda logits: labels.measured(logits)[:, best])


def _likelihood(prompt: Prompt, first: int, tokens: Sequence[int]) -> Experiment:
    transformer, read = prompt.checkpoint.transformer, prompt.reading.ids["decoder"]

    def score(states: Tensor) -> Tensor:
        return token_log_probabilities(transformer, states[:, first:], tokens).sum(-1)

    return Experiment(prompt.with_decoder(read[: first + len(tokens)]), score)


def _similarity(link: WordLink) -> Experiment:
    """The key's vector is the untouched one, so that only the query's change is measured."""
    key = link.prompt.states()[:, link.key.positions].mean(dim=1)

    def score(states: Tensor) -> Tensor:
        return functional.cosine_similarity(states[:, link.query.positions].mean(dim=1), key)

    return Experiment(link.prompt, score)
