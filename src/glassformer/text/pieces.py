"""The three ways in which a word is cut into pieces, written out so that each step can be shown.

The libraries that tokenize for us give only the result.
"""

import heapq
from collections.abc import Callable, Container, Mapping
from typing import NamedTuple


class Join(NamedTuple):
    """The characters word[start:stop] become one piece."""

    start: int
    stop: int
    value: float = 0  # a merge's rank, or a piece's log probability


def merge_pairs(word: str, rank_of: Callable[[str, str], float | None]) -> list[Join]:
    """BPE: of all neighbours that have a merge, join those whose merge was learned first."""
    stops = {at: at + 1 for at in range(len(word))}  # of each piece, by its start
    starts = {stop: start for start, stop in stops.items()}
    waiting: list[tuple[float, int, int, int]] = []

    def offer(middle: int) -> None:
        if middle in starts and middle in stops:
            start, stop = starts[middle], stops[middle]
            if (rank := rank_of(word[start:middle], word[middle:stop])) is not None:
                heapq.heappush(waiting, (rank, start, middle, stop))

    for middle in range(1, len(word)):
        offer(middle)
    joins = []
    while waiting:
        rank, start, middle, stop = heapq.heappop(waiting)
        if (stops.get(start), stops.get(middle)) == (middle, stop):  # neither has merged since
            del stops[middle], starts[middle]
            stops[start], starts[stop] = stop, start
            joins.append(Join(start, stop, rank))
            offer(start)
            offer(stop)
    return joins


def match_longest(word: str, known: Container[str], mark: str) -> list[Join]:
    """WordPiece: take the longest piece that starts here, and go on. Nothing if that gets stuck."""
    joins, start = list[Join](), 0
    while start < len(word):
        lead = mark if start else ""
        stops = (at for at in range(len(word), start, -1) if lead + word[start:at] in known)
        if not (stop := next(stops, 0)):
            return []
        joins.append(Join(start, stop))
        start = stop
    return joins


def likeliest_splits(
    word: str, scores: Mapping[str, float], longest: int, unknown: float, before: float = 0
) -> list[tuple[float, list[Join]]]:
    """Unigram: the two splits whose pieces have the highest sum of log probabilities (Viterbi).

    The sums start at `before`, and are of its type, since rounding is what breaks a tie.
    """
    # For each place, the best ways to get there: the sum, the last piece, and the way to its start
    ways = [[(before, Join(0, 0), 0)]]
    for stop in range(1, len(word) + 1):
        found = []
        for start in range(max(0, stop - longest), stop):
            score = scores.get(word[start:stop], unknown if start == stop - 1 else None)
            if score is not None:
                last = Join(start, stop, score)
                found += [(way[0] + score, last, n) for n, way in enumerate(ways[start])]
        ways.append(sorted(found, key=lambda way: -way[0])[:2])
    splits = []
    for total, last, n in ways[-1]:
        joins = []
        while last.stop:
            joins.append(last)
            _, last, n = ways[last.start][n]
        splits.append((total, joins[::-1]))
    return splits
