"""Starting an embedding from a GloVe or word2vec text file."""

from collections.abc import Collection, Iterator
from pathlib import Path

import torch
from torch import Tensor, nn

from glassformer.errors import InputError
from glassformer.text.lines import read_lines
from glassformer.text.tokenizer import SPECIAL_PIECES, Tokenizer


@torch.no_grad()
def load_vectors(embedding: nn.Embedding, tokenizer: Tokenizer, path: Path) -> int:
    """Fill the rows of the tokens that the file knows, as spelled or in lower case. Count them."""
    words = {}
    for index in range(len(SPECIAL_PIECES), len(tokenizer)):
        piece = tokenizer.piece(index)
        if tokenizer.kind != "subword" or piece.startswith("▁"):  # a word's ending is no word
            words[index] = piece.lstrip("▁").strip()
    known = dict(_read(path, {form for word in words.values() for form in (word, word.lower())}))
    rows = {index: known.get(word) or known.get(word.lower()) for index, word in words.items()}
    found = {index: row for index, row in rows.items() if row}
    if found:
        vectors = _resized(torch.tensor(list(found.values())), embedding.embedding_dim)
        # As long on average as the random rows, or they would drown the positions out.
        embedding.weight[list(found)] = vectors / vectors.norm(dim=1).mean().clamp(min=1e-12)
    return len(found)


def _read(path: Path, wanted: Collection[str]) -> Iterator[tuple[str, list[float]]]:
    width = None
    for number, line in enumerate(read_lines(path), 1):
        cells = line.replace("\t", " ").strip(" ").split(" ")
        is_header = width is None and len(cells) == 2 and all(cell.isdigit() for cell in cells)
        if is_header or cells == [""]:
            continue
        width = width or max(1, len(cells) - 1)
        # Counted from the right, since a few of GloVe's words hold spaces.
        word = " ".join(cells[:-width])
        try:
            row = [float(cell) for cell in cells[-width if word in wanted else -1 :]]
            if not word or not torch.tensor(row).isfinite().all():
                raise ValueError
        except ValueError:
            raise InputError(
                f"Line {number} of {path} is not a word and {width} numbers. "
                "--vectors takes the text format of GloVe or word2vec."
            ) from None
        if word in wanted:
            yield word, row


def _resized(vectors: Tensor, width: int) -> Tensor:
    """Keep dot products: exactly when widening, and as far as possible when narrowing."""
    given = vectors.size(1)
    if given < width:
        return vectors @ nn.init.orthogonal_(torch.empty(given, width))
    if given > width:
        directions: Tensor = torch.linalg.eigh(vectors.T @ vectors).eigenvectors
        return vectors @ directions[:, -width:]
    return vectors
