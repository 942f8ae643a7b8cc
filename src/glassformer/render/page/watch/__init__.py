"""The page of `train --watch`: one text at many moments of a run, on a slider."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from glassformer.files import write_bytes
from glassformer.render.page.document import document
from glassformer.text.visible import token_label, visible


def write(watched: Mapping[str, Any], path: Path) -> None:
    write_bytes(path, document(printable(watched), [], Path(__file__).parent))


def printable(watched: Mapping[str, Any]) -> dict[str, Any]:
    moments = [
        one
        | {
            "output": visible(one["output"]),
            "tokens": {stack: list(map(token_label, row)) for stack, row in one["tokens"].items()},
            "written": list(map(token_label, one["written"])),
        }
        for one in watched["moments"]
    ]
    texts = {key: watched[key] and visible(watched[key]) for key in ("text", "target")}
    return texts | {
        "moments": moments,
        "task": watched.get("task"),
        "kept": watched["kept"],
        "attentions": watched["attentions"],
    }
