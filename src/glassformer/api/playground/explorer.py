"""The playground's answers about a model. Only the models' thread asks for them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import msgspec

from glassformer.api.answer import Answer
from glassformer.api.directions import Direction, Models
from glassformer.api.model import Model
from glassformer.api.playground.library import Library, NotFoundError
from glassformer.api.playground.passes import ForwardPass, PassCache, text_for
from glassformer.api.playground.requests import (
    ArraysRequest,
    FileRequest,
    HeadsRequest,
    LensRequest,
    ModelRequest,
    NextTokenRequest,
    PatchRequest,
    SaveRequest,
    TraceRequest,
    check_request,
)
from glassformer.api.playground.wording import for_page
from glassformer.api.playground.writing import next_token
from glassformer.api.stored_files import StoredFile, StoredFiles
from glassformer.checkpoints.prefixes import is_instruction_tuned
from glassformer.errors import InputError, collecting
from glassformer.render.page import Screen
from glassformer.render.page.answer import describe_answer
from glassformer.render.page.store import Packed, pack_json
from glassformer.steps.backward import PREFIX


class Explorer:
    """A method that takes a request answers the route of its name."""

    def __init__(self, models: Models, uploads: StoredFiles) -> None:
        self._models, self._uploads = models, uploads
        self._passes = PassCache()
        self.library = Library(models.device)

    def upload(self, request: FileRequest, content: bytes) -> str:
        """The file's token. One that the model cannot read is refused, and displaces no other."""
        file = StoredFile(request.name, content)
        of = TraceRequest(model=request.model, file=file.token)
        direction = self._explored(of)
        try:
            self._passes.get(direction, of, file)
        except InputError as error:
            raise InputError(f"“{request.name}” cannot be used. {error}") from error
        return self._uploads.add(file)

    def trace(self, request: ArraysRequest) -> dict[str, Any]:
        """With those of the named arrays that it has, which saves the page some round trips."""
        found = self._pass(request.of)
        about = self._described(request.of)
        if request.backward:
            about |= self._passes.gradients_of(found).description(about["held"])
        held = set(about["held"])
        return {
            "about": about,
            "arrays": self._packed(found, [x for x in request.names if x in held]),
        }

    def arrays(self, request: ArraysRequest) -> dict[str, Any]:
        return self._packed(self._pass(request.of), request.names)

    def save(self, request: SaveRequest) -> bytes:
        """A page that opens on what the screen shows."""
        of, found = request.of, self._pass(request.of)
        described = self._described(of)
        about = {key: described[key] for key in (*found.outcome(), "original", "warnings")}
        about["screen"] = {
            "place": request.place,
            "changes": request.change_names,
            "silenced": [[x.step, *x.place] for x in of.changes if not (x.place[1:] or x.value)],
            "models": [one.model for one in (of, request.second) if one],
        }
        steps = {name.removeprefix(PREFIX).partition("#")[0] for name in request.names}
        screen = Screen(about, list(self._beside_the_pass(request)), steps)
        backward = found.record_backward if request.backward else None
        return self._passes.arrays_of(found).page(screen, backward)

    def lens(self, request: LensRequest) -> dict[str, Any]:
        return self._ask(Model.lens, request.of, word=request.word)

    def patch(self, request: PatchRequest) -> dict[str, Any]:
        versus = text_for(self._explored(request.of), request.versus)
        words = {"word": request.word, "instead": request.instead}
        return self._ask(Model.patch, request.of, versus=versus, by=request.by, **words)

    def heads(self, request: HeadsRequest) -> dict[str, Any]:
        if request.of.file:
            raise InputError(f"{request.of.model} reads no text, so it has no two words to link.")
        versus = request.versus and text_for(self._explored(request.of), request.versus)
        words = {"query": request.query, "key": request.key, "versus": versus}
        return self._ask(Model.heads, request.of, attention=request.attention, **words)

    def step(self, request: NextTokenRequest) -> dict[str, Any]:
        with collecting() as warnings:
            found = next_token(self._explored(request.of).with_languages, request)
        return found | {"warnings": list(map(for_page, warnings))}

    def direction(self, request: ModelRequest) -> Direction:
        name = request.model
        if name not in self._models.checkpoints:
            return self.library.open(name)
        directions = self._models.by_model[name]
        if request.languages is None:
            return next(iter(directions.values()), Direction(name, self._models.checkpoints[name]))
        if request.languages not in directions:
            raise InputError(f"{name} does not translate between these languages.")
        return directions[request.languages]

    def _explored(self, request: ModelRequest) -> Direction:
        """Only Translate tells a model that follows instructions to translate."""
        found = self.direction(request)
        return replace(found, prefix=None) if is_instruction_tuned(found.checkpoint) else found

    def _file(self, request: TraceRequest) -> StoredFile | None:
        if request.file is None:
            return None
        if request.text or request.chat or request.context is not None:
            raise InputError("A model reads a text or a file, not both.")
        if (file := self._uploads.get(request.file)) is None:
            raise NotFoundError("The server no longer has this file. Drop it again.")
        return file

    def _pass(self, request: TraceRequest) -> ForwardPass:
        return self._passes.get(self._explored(request), request, self._file(request))

    def _described(self, request: TraceRequest) -> dict[str, Any]:
        found = self._pass(request)
        about: dict[str, Any] = found.description(self._passes.arrays_of(found))
        about |= {"original": None, "warnings": list(map(for_page, about["warnings"]))}
        if request.changes:
            plain = self._pass(msgspec.structs.replace(request, changes=()))
            about["original"] = plain.outcome() | {"changedChance": found.chance_of(plain)}
        return about

    def _beside_the_pass(self, request: SaveRequest) -> Iterator[dict[str, Packed]]:
        """The answer or the second pass that is on the screen."""
        answer = (
            (request.lens and self.lens(request.lens))
            or (request.patch and self.patch(request.patch))
            or (request.heads and self.heads(request.heads))
        )
        if answer:
            yield {"view#answer": pack_json(answer["explanation"])}
        if second := request.second:
            if second.file:
                raise InputError("Compare is for texts.")
            about = self._described(second)
            yield from self._passes.arrays_of(self._pass(second)).beside_another(about)

    def _packed(self, found: ForwardPass, names: list[str]) -> dict[str, Any]:
        gradients = [name for name in names if name.startswith(PREFIX)]
        arrays = self._passes.arrays_of(found).packed([x for x in names if x not in gradients])
        return arrays | self._passes.gradients_of(found).packed(gradients) if gradients else arrays

    def _ask(
        self, question: Callable[..., Answer], request: TraceRequest, **words: Any
    ) -> dict[str, Any]:
        """What `--json` prints, and its explanation for the page to draw."""
        direction = self._explored(request)
        model = Model(direction.with_languages)
        check_request(model.config, request)
        with collecting() as warnings:
            if file := self._file(request):
                kind = "audio" if model.config.encoder_input == "audio" else "image"
                answer = question(model, None, **{kind: file.content}, **words)
            else:
                text, options = (
                    text_for(direction, request.text),
                    {"pair": request.context, "chat": request.chat},
                )
                answer = question(model, text, prefix=direction.prefix, **options, **words)
        explanation = describe_answer(answer.explanation)
        for section in explanation["sections"]:
            section["note"] = for_page(section["note"])
        warnings = list(dict.fromkeys(map(for_page, warnings)))
        return answer | {"explanation": explanation, "warnings": warnings}
