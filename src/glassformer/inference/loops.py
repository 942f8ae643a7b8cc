"""Seeing that greedy search has fallen into a loop, so as not to follow it to the limit."""

from collections.abc import Sequence

_PERIODS = range(1, 33)
_LEAST_LOOP = 16  # tokens


def ends_in_loop(ids: Sequence[int]) -> bool:
    """Whether it has written the same few tokens at least four times over."""
    lengths = ((period, max(3 * period, _LEAST_LOOP)) for period in _PERIODS)
    return any(
        ids[-count:] == ids[-count - p : -p] for p, count in lengths if count + p <= len(ids)
    )


def is_repetitive(source: Sequence[int]) -> bool:
    """Whether it has any tokens three times over, so that its output may rightly repeat itself."""
    return any(
        source[at : at + 2 * period] == source[at + period : at + 3 * period]
        for period in _PERIODS
        for at in range(len(source) - 3 * period + 1)
    )
