"""The page's numbers, packed so that it can unpack each array when it is first shown.

A number is stored as the digits that are shown: 0.8664 at three decimals is the integer 866.
So the page cannot round differently from the trace, and it spends no bytes on unseen digits.
"""

import base64
import hashlib
import json
import zlib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

_TAG_BYTES = 60  # around each blob


class Packed(NamedTuple):
    entry: dict[str, Any]  # how to read the blob
    blob: str


class Store:
    """Takes arrays while they fit. Equal arrays, such as copies, are kept once."""

    def __init__(self, free_bytes: int) -> None:
        self.free_bytes = free_bytes
        self.entries: dict[str, dict[str, Any]] = {}
        self.blobs: list[str] = []
        self._places: dict[bytes, int] = {}

    def add(self, arrays: Mapping[str, Packed], leaving: int = 0) -> bool:
        """All of them or, if that would not leave `leaving` bytes free, none."""
        keys = {name: hashlib.sha256(one.blob.encode()).digest() for name, one in arrays.items()}
        new = {key: arrays[name].blob for name, key in keys.items() if key not in self._places}
        cost = sum(len(blob) + _TAG_BYTES for blob in new.values())
        cost += sum(len(json.dumps([name, one.entry])) + 16 for name, one in arrays.items())
        if cost > self.free_bytes - leaving:
            return False
        self.free_bytes -= cost
        for key, blob in new.items():
            self._places[key] = len(self.blobs)
            self.blobs.append(blob)
        for name, key in keys.items():
            self.entries[name] = arrays[name].entry | {"blob": self._places[key]}
        return True


def decimals_for(tensor: Tensor) -> int:
    """Three, or more or fewer where that keeps a typical number to three or four digits."""
    flat = tensor.detach().flatten()
    sample = flat[:: 1 + 2 * (len(flat) // 20_000)].double().abs()
    sample = sample[sample.isfinite() & (sample > 0)]
    typical = float(sample.quantile(0.75)) if len(sample) else 1.0
    return 1 + sum(typical < limit for limit in (300, 30, 0.15, 0.01, 0.001))


def pack_numbers(tensor: Tensor, decimals: int) -> Packed:
    digits = np.rint(tensor.detach().double().numpy().ravel() * 10.0**decimals)
    entry: dict[str, Any] = {"shape": list(tensor.shape), "decimals": decimals}
    if (np.abs(digits) < 2**30).all():
        whole = digits.astype("<i4")
        codes: NDArray[Any] = (whole << 1) ^ (whole >> 31)  # small, whatever the sign
        width = max(1, (int(codes.max(initial=0)).bit_length() + 7) // 8)
    else:  # infinities, NaN or huge numbers
        codes, width = np.where(np.isnan(digits), np.nan, digits).astype("<f8"), 8
    # Each byte position apart: the high bytes are much alike, and compress well.
    planes = codes.view(np.uint8).reshape(len(codes), codes.itemsize).T[:width]
    return Packed(entry | {"width": width}, _deflate(p.tobytes() for p in planes))


def pack_json(data: object) -> Packed:
    content = json.dumps(data, ensure_ascii=False, separators=(",", ":")).encode()
    return Packed({}, base64.b64encode(zlib.compress(content)).decode())


def _deflate(planes: Iterable[bytes]) -> str:
    # Digits hold no repeats worth searching for, except runs.
    packer = zlib.compressobj(strategy=zlib.Z_RLE)
    parts = [packer.compress(plane) + packer.flush(zlib.Z_BLOCK) for plane in planes]
    return base64.b64encode(b"".join([*parts, packer.flush()])).decode()
