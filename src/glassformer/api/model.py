"""The public `Model`, and loading one."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from os import PathLike
from typing import Any, NamedTuple, TypedDict, Unpack, overload

from torch import Tensor

from glassformer.accelerate.precision import expose
from glassformer.api import data_sets
from glassformer.api.answer import Answer, ChangedText
from glassformer.api.classification import classify
from glassformer.api.embedding import embed
from glassformer.api.folders import save_model
from glassformer.api.generation import Generation
from glassformer.api.lists import Edits, is_list, spread
from glassformer.api.tokenizer import ModelTokenizer
from glassformer.api.trace import Trace
from glassformer.api.tracing import Gradient, trace
from glassformer.api.translation import TranslationJob
from glassformer.api.views import view_model
from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.languages import with_languages
from glassformer.checkpoints.loading import open_checkpoint
from glassformer.core.config import Config
from glassformer.core.transformer import Transformer
from glassformer.devices import choose_device
from glassformer.errors import InputError, ModelError, strictly
from glassformer.inference.answering import LONGEST_ANSWER, answer_question
from glassformer.questions.activations import Activations
from glassformer.questions.head_matrices import HeadMatrices, head_matrices
from glassformer.questions.heads import rank_heads
from glassformer.questions.lens import read_lens
from glassformer.questions.pictures import rank_picture_heads
from glassformer.questions.prompt import Prompt
from glassformer.questions.sounds import rank_sound_heads
from glassformer.questions.survey import survey_heads
from glassformer.questions.why import compare_words
from glassformer.render.answers import heads, lens, media, patch, survey, top_texts, why
from glassformer.tracing.axis import Patches
from glassformer.tracing.edits import Edit, decoding_tap

StrPath = str | PathLike[str]
Row = str | Sequence[int] | Tensor


class PromptOptions(TypedDict, total=False):
    """What a question reads in place of a text, and how it reads its input."""

    image: Any  # a path, a file's bytes, a PIL image or an array
    audio: Any  # a path, a file's bytes, or a pair of samples and their rate
    target: str | None
    prefix: str | None
    pair: str | None
    chat: bool
    source_language: str | None
    target_language: str | None


class Span(NamedTuple):
    """What `Model.answer` finds."""

    text: str  # context[start:end]
    start: int
    end: int
    score: float  # P(it starts there) × P(it ends there)


class Model:
    """A Transformer with its tokenizers. `load` and `train` make one."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint

    @property
    def checkpoint(self) -> Checkpoint:
        """What the rest of api/ works on. It is no part of the stable interface."""
        return self._checkpoint

    @property
    def config(self) -> Config:
        return self._checkpoint.config

    @property
    def transformer(self) -> Transformer:
        """The bare module, from ids to logits."""
        expose(self._checkpoint.transformer)
        return self._checkpoint.transformer

    @property
    def tokenizer(self) -> ModelTokenizer:
        """For the text that the model is given."""
        size = self.config.source_vocab_size or self.config.vocab_size
        return ModelTokenizer(self._checkpoint.source_tokenizer, size)

    @property
    def target_tokenizer(self) -> ModelTokenizer:
        """For the logits. It differs only where a translation model has two vocabularies."""
        return ModelTokenizer(self._checkpoint.target_tokenizer, self.config.vocab_size)

    def translate(
        self,
        texts: str | Iterable[str],
        *,
        beam: int | None = None,
        length_penalty: float | None = None,
        prefix: str | None = None,
        split: bool = True,
        format: str = "lines",
        glossary: StrPath | None = None,
        memory: StrPath | None = None,
        columns: str | None = None,
        encoding: str | None = None,
        strict: bool = False,
        source_language: str | None = None,
        target_language: str | None = None,
        edits: Mapping[str, Edit] | None = None,
    ) -> list[str]:
        """One translation for each text, in order. A lone string counts as one text.

        An edit changes a named step at each step of decoding. It gets one row, without a batch
        axis, that holds only the new tokens.
        With a `format`, each text is a whole document. With `strict`, a warning is an error.
        `columns` and `encoding` are those of the glossary and the memory.
        """
        checkpoint = with_languages(self._checkpoint, source_language, target_language)
        texts = [texts] if isinstance(texts, str) else list(texts)
        with strictly(strict):
            job = TranslationJob(
                checkpoint,
                glossary=glossary,
                memory=memory,
                columns=columns,
                encoding=encoding,
                prefix=prefix,
                beam=beam,
                length_penalty=length_penalty,
                split=split,
                tap=decoding_tap(self.config, edits),
            )
            results = job.texts(texts, format)
            job.warn_if_unused()
        return results

    def generate(
        self,
        prompt: str | Sequence[Mapping[str, str]] | None = None,
        *,
        audio: Any = None,
        source_language: str | None = None,
        target_language: str | None = None,
        max_tokens: int | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        prefix: str | None = None,
        chat: bool = False,
        edits: Mapping[str, Edit] | None = None,
        silence: str | Sequence[str] = (),
        steer: str | None = None,
        against: str | None = None,
        layer: int | None = None,
        strength: float | None = None,
    ) -> str:
        """What follows the prompt or, from an encoder–decoder, what answers it.

        With `audio`, its transcript, or with `target_language="en"` its translation.
        With `chat`, the answer to a user's message, or to a list of {"role": …, "content": …}.
        With `silence` or `steer`, the result's `original` is the text without any change.
        """
        silenced = silence if isinstance(silence, list | tuple) else [str(silence)]
        generation = Generation(
            self._checkpoint,
            audio=audio,
            source_language=source_language,
            target_language=target_language,
            max_tokens=max_tokens,
            temperature=temperature,
            top_k=top_k,
            top_p=top_p,
            seed=seed,
            prefix=prefix,
            chat=chat,
            edits=edits,
            silence=silenced,
            steer=steer,
            against=against,
            layer=layer,
            strength=strength,
        )
        if generation.is_changed:
            return ChangedText(generation.compare(prompt))
        return "".join(generation.write(prompt))

    def classify(self, texts: Any = None, *, pair: Any = None, image: Any = None) -> Any:
        """The label of a text or a picture, or a list of them for a list.

        A label is a string, whose `scores` has each label's probability.
        """
        return classify(self._checkpoint, texts, pair, image)

    def embed(
        self,
        texts: Any = None,
        *,
        image: Any = None,
        prompt_name: str | None = None,
        prefix: str | None = None,
    ) -> Tensor:
        """A bare encoder's vector for a text or a picture: (d,), or (n, d) for a list."""
        return embed(self._checkpoint, texts, image, prompt_name=prompt_name, prefix=prefix)

    def answer(self, question: str, context: str, *, max_tokens: int = LONGEST_ANSWER) -> Span:
        """The part of the context that answers the question, by a model with a head for that."""
        found = answer_question(self._checkpoint, question, context, max_tokens=max_tokens)
        return Span(found.text, found.start, found.end, found.score)

    @overload
    def trace(self, text: str | None = None, *, view: str, **options: Any) -> Answer: ...  # type: ignore[overload-overlap, unused-ignore]

    @overload
    def trace(self, text: Row, target: Row | None = None, **options: Any) -> Trace: ...  # type: ignore[overload-overlap, unused-ignore]

    @overload
    def trace(
        self, text: Sequence[Row], target: Row | Sequence[Row] | None = None, **options: Any
    ) -> list[Trace]: ...

    @overload
    def trace(self, **options: Any) -> Any: ...

    def trace(
        self,
        text: Row | Sequence[Row] | None = None,
        target: Row | Sequence[Row] | None = None,
        *,
        edits: Edits = None,
        steps: str | Sequence[str] | None = None,
        gradient: Gradient | list[Gradient] | None = None,
        position: int | None = None,
        backward: bool = False,
        view: str | None = None,
        source_language: str | None = None,
        target_language: str | None = None,
        **options: Any,
    ) -> Trace | list[Trace] | Answer:
        """Every intermediate of one forward pass, or those that match the globs in `steps`.

        The input is `text`, which is a string or a row of ids, or `image` or `audio`. A list of
        them gives a list of traces, from one batch. A text may have `prefix`, `pair` and `chat`.
        An encoder–decoder is traced over `target`, or else over its own unedited output.
        An edit is a tensor, or a function from tensor to tensor, that replaces a step. A list
        of edits has one for each input. If an edit needs a gradient, later steps lead back to it.
        `gradient` is a word or an id, or a tuple of two for the gap between their logits.
        `backward` gives the loss in its place, and its gradients for the weights too.
        `view` gives tokens, search, cache or cost in place of the trace, and takes `beam`,
        `max_tokens` and `versus_model`.
        """
        checkpoint = with_languages(self._checkpoint, source_language, target_language)
        steps = [steps] if isinstance(steps, str) else steps
        options |= {"text": text, "target": target}
        if view is None:
            return trace(checkpoint, options, edits, steps, gradient, position, backward)
        if backward or any(one is not None for one in (edits, steps, gradient, position)):
            raise InputError("A view takes no edits, steps, gradient, position or backward.")
        if isinstance(other := options.get("versus_model"), Model):
            options["versus_model"] = other.checkpoint
        return view_model(view, checkpoint, **options)

    def activations(
        self,
        texts: Row | Iterable[Row] | None = None,
        steps: str | Sequence[str] = (),
        *,
        position: int | str | Sequence[int] | None = None,
        edits: Edits = None,
        progress: bool = True,
        **options: Any,
    ) -> Activations:
        """By step, its value for each of any number of inputs. It takes the options of `trace`.

        `position` keeps one token of each text, or their "mean", and gives one tensor for all.
        """
        options |= {"text": texts, "position": position, "edits": edits}
        return data_sets.activations(self._prompt, options, steps, progress)

    def top_texts(
        self,
        texts: StrPath | Iterable[Row],
        step: str,
        neuron: int | None = None,
        *,
        direction: Any = None,
        top: int = 10,
        start: int = 0,
        progress: bool = True,
        **options: Any,
    ) -> Answer:
        """The texts, of a list or a file, that most excite one column of a step, or a direction."""
        asked = {"step": step, "neuron": neuron, "direction": direction, "top": top, "start": start}
        found = data_sets.top_texts(self._prompt, {**options, "text": texts}, progress, **asked)
        return Answer(found, top_texts.explain, self.config)

    def head_matrices(self, head: str, *, distance: int = 0) -> HeadMatrices:
        """The QK and OV matrices of a head such as "9.6", with the norms folded in.

        With rotary positions, QK is for a key `distance` tokens before the query.
        """
        return head_matrices(self._checkpoint, head, distance)

    @overload
    def lens(self, text: str | None = None, *words: Any, **options: Any) -> Answer: ...  # type: ignore[overload-overlap, unused-ignore]

    @overload
    def lens(self, text: Sequence[str], *words: Any, **options: Any) -> list[Answer]: ...

    def lens(  # type: ignore[misc, unused-ignore]
        self, text: Any = None, word: Any = None, instead: Any = None, **options: Any
    ) -> Answer | list[Answer]:
        """The likeliest token after each layer; with `word`, what each part adds to its logit.

        A list of texts gives a list of answers. The words may then be lists too.
        """
        each, many = spread({"text": text, "word": word, "instead": instead, **options})
        words = [(own.pop("word"), own.pop("instead")) for own in each]
        found = [read_lens(self._prompt(**own), *two) for own, two in zip(each, words, strict=True)]
        answers = [Answer(one, lens.explain, self.config) for one in found]
        return answers if many else answers[0]

    def patch(
        self,
        text: str | Sequence[str] | None = None,
        versus: str | Sequence[str] | None = None,
        word: str | int | Sequence[str | int] | None = None,
        instead: str | int | Sequence[str | int] | None = None,
        *,
        by: str = "token",
        pairs: StrPath | Iterable[Any] | None = None,
        edges: int | None = None,
        sender: str | Sequence[str] = (),
        receiver: str | Sequence[str] = (),
        progress: bool = True,
        **options: Any,
    ) -> Answer:
        """How much of the gap between two words comes back when `versus` is run with one value
        from the pass of `text`. `by` is token, head, feed_forward or path.

        Lists give the mean and the spread. So does `pairs`: a file, which may need `columns` and
        `encoding`, or rows of (text, versus, word, instead).
        """
        if self.config.encoder_input != "tokens":
            raise ModelError(
                f"patch compares two texts, and {self._checkpoint.name} reads none. Use why, "
                "heads or lens; or, in Python, give model.trace another trace's step in edits=."
            )
        options |= {"text": text, "versus": versus, "word": word, "instead": instead}
        options |= {"edges": edges, "sender": sender, "receiver": receiver}
        found = data_sets.patch(self._prompt, options, pairs, by, progress)
        return Answer(found, patch.explain, self.config)

    def heads(
        self,
        text: str | None = None,
        query: str | None = None,
        key: str | None = None,
        *,
        versus: str | None = None,
        attention: str | None = None,
        **options: Unpack[PromptOptions],
    ) -> Answer:
        """Every head, ranked by its weight from `query` to `key`, or by the change in `versus`.

        With neither word, every head's scores on probes. A picture and a sound need neither.
        """
        prompt = self._prompt(text, **options)
        if prompt.image is not None or prompt.audio is not None:
            return _media_heads(prompt, query, key, versus=versus, attention=attention)
        if query is None and key is None:
            reason = "needs --query and --key. Without them heads surveys."
            reading = {name: options.get(name) for name in ("target", "prefix", "pair", "chat")}
            _refuse(reason, versus=versus, attention=attention, **reading)
            return Answer(survey_heads(prompt.checkpoint, text), survey.explain, self.config)
        if text is None or query is None or key is None:
            raise InputError(
                "Give a text with both --query and --key, or neither word for a survey."
            )
        return Answer(rank_heads(prompt, query, key, versus, attention), heads.explain, self.config)

    def why(
        self,
        text: str | None = None,
        word: str | None = None,
        instead: str | None = None,
        **options: Unpack[PromptOptions],
    ) -> Answer:
        """What makes the model write `word` and not `instead`, which is by default the runner-up.

        For a classifier both are labels, and one of whole texts or of pictures needs neither.
        For a model that answers questions both are spans of `pair`, and it needs neither.
        """
        found = compare_words(prompt := self._prompt(text, **options), word, instead)
        return Answer(found, partial(why.explain, media=prompt.reading.media), self.config)

    def save(self, folder: StrPath) -> None:
        """As a model folder, with the weights as they are now."""
        save_model(self._checkpoint, folder)

    def _prompt(
        self,
        text: str | None,
        source_language: str | None = None,
        target_language: str | None = None,
        **options: Any,
    ) -> Prompt:
        if lists := [x for x, one in {"text": text, **options}.items() if is_list(x, one)]:
            raise InputError(f"This takes one {lists[0]}, not a list. Call it for each.")
        checkpoint = with_languages(self._checkpoint, source_language, target_language)
        return Prompt(checkpoint, text, **options)

    def __repr__(self) -> str:
        parameters = self._checkpoint.parameter_count
        return f"<glassformer.Model: {self._checkpoint.name}, {parameters:,} parameters>"


def _media_heads(prompt: Prompt, query: str | None, key: str | None, **others: Any) -> Answer:
    _refuse("goes with a text, not with a picture or a sound. Drop it.", **others)
    config = prompt.checkpoint.config
    if isinstance(rows := prompt.reading.media, Patches):
        found = rank_picture_heads(prompt, query, key)
        return Answer(found, partial(media.explain_picture_heads, patches=rows), config)
    assert rows is not None
    _refuse("does not go with --audio: a word's key is its own sound. Drop it.", key=key)
    found = rank_sound_heads(prompt, rows, query)
    return Answer(found, partial(media.explain_sound_heads, sound=rows), config)


def _refuse(reason: str, **flags: object) -> None:
    for flag, value in flags.items():
        if value is not None and value is not False:
            raise InputError(f"--{flag} {reason}")


def load(
    model: StrPath | None = None, *, device: str | None = None, precision: str = "fp32"
) -> Model:
    """Open a model folder or a Hugging Face name. Without one, the bundled starter.

    `precision` is fp32, int8, bf16 or fp16.
    """
    return open_model(model, device, None, precision)


def open_model(
    name: StrPath | None,
    device: str | None,
    threads: int | None,
    precision: str,
    languages: tuple[str | None, str | None] = (None, None),
) -> Model:
    """As `load`, for a process that runs one command: it sets threads and languages too."""
    checkpoint = open_checkpoint(name, choose_device(device, threads, precision), precision)
    return Model(with_languages(checkpoint, *languages))
