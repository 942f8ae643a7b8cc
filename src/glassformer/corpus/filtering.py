"""Leaving out the pairs that should not be trained on, and keeping count of them."""

from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from hashlib import blake2b

from glassformer.corpus.formats.pairs import LeftOut, Pair

__all__ = ["LeftOut", "usable_pairs"]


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
    """64 bits. Among 4.5 million pairs, the odds of any clash are under one in a million."""
    text = f"{pair.source}\0{pair.target}\0{pair.second}".encode(errors="surrogatepass")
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
