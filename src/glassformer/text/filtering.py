"""Leaving out the pairs that should not be trained on, and keeping count of them."""

from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from hashlib import blake2b

from glassformer.text.corpus import Pair

_LINES_SHOWN = 5


class LeftOut:
    """How many pairs were left out for each reason, and where the first few are."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._lines: dict[str, list[int]] = {}

    def add(self, reason: str, line: int) -> None:
        self._counts[reason] += 1
        if self._counts[reason] <= _LINES_SHOWN:
            self._lines.setdefault(reason, []).append(line)

    def summary(self) -> list[str]:
        """One line for each reason, such as `Left out 2 pairs: empty (lines 4, 9)`."""
        summary = []
        for reason, count in self._counts.items():
            plural = "s" if count > 1 else ""
            lines = ", ".join(map(str, self._lines[reason])) + ", ..." * (count > _LINES_SHOWN)
            summary.append(f"Left out {count:,} pair{plural}: {reason} (line{plural} {lines})")
        return summary


def usable_pairs(
    pairs: Iterable[Pair], left_out: LeftOut, validation: Iterable[Pair] = ()
) -> Iterator[Pair]:
    """The pairs that have two sides, are not in `validation` and have not come before."""
    held_out = {_fingerprint(pair) for pair in validation}
    seen = _Fingerprints()
    for pair in pairs:
        if pair.has_empty_side:
            left_out.add("empty", pair.line)
        elif (fingerprint := _fingerprint(pair)) in held_out:
            left_out.add("also in validation", pair.line)
        elif seen.add(fingerprint):
            yield pair
        else:
            left_out.add("duplicate", pair.line)


def _fingerprint(pair: Pair) -> int:
    """64 bits. Two of 4.5 million pairs share one in about one corpus in a million."""
    text = f"{pair.source.strip()}\0{pair.target.strip()}".encode(errors="surrogatepass")
    return int.from_bytes(blake2b(text, digest_size=8).digest())


class _Fingerprints:
    """A set at about 8 bytes an entry, where Python's own takes about 70."""

    _BUCKETS = 1 << 12

    def __init__(self) -> None:
        self._buckets = [array("Q") for _ in range(self._BUCKETS)]

    def add(self, fingerprint: int) -> bool:
        """Add it, and say whether it is new."""
        bucket = self._buckets[fingerprint % self._BUCKETS]
        place = bisect_left(bucket, fingerprint)
        if place < len(bucket) and bucket[place] == fingerprint:
            return False
        bucket.insert(place, fingerprint)
        return True
