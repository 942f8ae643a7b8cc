"""A page that runs its model: the playground's scripts, the model's graph, and a runtime for it."""

import base64
import json
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import onnx_ir as ir
import torch
from torch import Tensor

from glassformer.checkpoints.onnx_graph import Carry, export_graph
from glassformer.core.transformer import Transformer
from glassformer.errors import ModelError, OutputError
from glassformer.files import filling, require_empty, write_bytes
from glassformer.render.page.document import document
from glassformer.tracing.parameters import named_parameters, oriented

_FOLDER = Path(__file__).parent
_RUNTIME = _FOLDER / "runtime"  # hatch_build.py fetches it
_RUNTIME_FILES = "onnxruntime.mjs", "onnxruntime.wasm", "tokenizers.mjs"
_INDEX = "index.html"
# A browser gives the runtime 4 GB, in which it holds each weight up to three times.
MOST_PARAMETERS = 150_000_000
_MOST_IN_ONE_FILE = 60_000_000  # bytes of weights; the file then stays under GitHub's 100 MB
_PIECE = 1 << 20  # bytes, after each of which the page shows its progress
_PIECES_A_FILE = 16  # in a folder; some hosts take no file above 25 MB


def require_possible(transformer: Transformer, name: str) -> None:
    count = sum(one.numel() for one in transformer.parameters())
    if transformer.config.encoder_input != "tokens":
        raise ModelError(
            f"A live page is for a model of text, and {name} reads pictures or sound. Use "
            "glassformer serve, save one input's page with explain -o, or export a .onnx file."
        )
    if count > MOST_PARAMETERS:
        raise ModelError(
            f"{name} has {count / 1e6:,.0f} million parameters, and a live page holds at most "
            f"{MOST_PARAMETERS / 1e6:g} million, for a browser's memory. Use glassformer serve."
        )
    if not all((_RUNTIME / one).exists() for one in _RUNTIME_FILES):
        raise OutputError(
            "A live page needs ONNX Runtime Web, which this installation lacks, as it was built "
            "from source without npm. Install a wheel, or Node.js and then glassformer anew."
        )


def write_live(
    transformer: Transformer, facts: Mapping[str, Any], path: Path, carry: Carry | None = None
) -> Path:
    """Returns the page to open: `path` or, for a large model, the index of a folder so named."""
    stored: dict[Tensor, Tensor] = {
        one: _narrowest(one.detach()) for one in transformer.parameters()
    }
    is_folder = sum(one.nbytes for one in stored.values()) > _MOST_IN_ONE_FILE
    if is_folder:
        require_empty(path.with_suffix(""))
    model, weights = export_graph(transformer, carry, editable=True)
    _load_from_files(model.graph, weights)
    names = {one: name for name, one in weights.items()}
    tables = {
        "weights": {
            name: {"dims": one.shape, "type": str(stored[one].dtype).removeprefix("torch.")}
            for name, one in weights.items()
        },
        "parameters": {
            name: {"weight": names[one], "transposed": oriented(name, one) is not one}
            for name, one in named_parameters(transformer).items()
        },
    }
    files = {name: (_RUNTIME / name).read_bytes() for name in _RUNTIME_FILES}
    files["facts"] = json.dumps({**facts, **tables}, ensure_ascii=False).encode()
    files["graph"] = ir.to_proto(model).SerializeToString()
    pieces = [x for name, content in files.items() for x in _pieces(name, content, level=9)]
    for name, one in weights.items():  # they would hardly shrink
        pieces += _pieces(name, stored[one].contiguous().view(torch.uint8).numpy().tobytes(), 0)

    page = {"title": facts["model"]["name"], "pieces": len(pieces), "licences": _licences()}
    if not is_folder:
        write_bytes(path, _document(page | {"inline": pieces, "files": []}))
        return path
    starts = range(0, len(pieces), _PIECES_A_FILE)
    scripts = {f"part-{n}.js": pieces[at : at + _PIECES_A_FILE] for n, at in enumerate(starts)}
    with filling(path.with_suffix(""), last=_INDEX) as folder:
        for name, calls in scripts.items():
            write_bytes(folder / name, "\n".join(calls).encode())
        write_bytes(folder / _INDEX, _document(page | {"inline": [], "files": list(scripts)}))
    return path.with_suffix("") / _INDEX


def _document(page: Mapping[str, Any]) -> bytes:
    return document(page, [], _FOLDER.parent / "watch", _FOLDER.parent / "playground", _FOLDER)


def _narrowest(weight: Tensor) -> Tensor:
    """In 16 bits, if that loses nothing."""
    halves = (weight.to(dtype) for dtype in (torch.float16, torch.bfloat16))
    is_single = weight.dtype == torch.float32
    return next((x for x in halves if is_single and torch.equal(x.float(), weight)), weight)


def _load_from_files(graph: ir.Graph, weights: Mapping[str, Tensor]) -> None:
    """Each weight comes as a file of its name, so that the page can show it and change it."""
    for one in [x for x in graph.inputs if x.name in weights]:
        assert one.name and one.dtype and one.shape
        size = weights[one.name].nbytes
        graph.inputs.remove(one)
        one.const_value = ir.ExternalTensor(
            one.name, 0, size, one.dtype, shape=one.shape, name=one.name
        )
        graph.register_initializer(one)


def _pieces(name: str, content: bytes, level: int) -> Iterator[str]:
    """As scripts, which are all that a page on a disk may load from beside itself."""
    for start in range(0, len(content), _PIECE):
        packed = base64.b64encode(zlib.compress(content[start : start + _PIECE], level))
        yield f'addPiece("{name}", "{packed.decode()}");'


def _licences() -> dict[str, str]:
    files = _FOLDER / "ONNXRUNTIME-LICENSE.txt", _RUNTIME / "tokenizers-LICENSE.txt"
    titles = "ONNX Runtime Web", "Hugging Face Tokenizers.js"
    return {title: path.read_text("utf-8") for title, path in zip(titles, files, strict=True)}
