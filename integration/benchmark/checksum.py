"""The checksum by which the runners' results are compared."""

import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np


def checksum(outputs: Iterable[Any]) -> int:
    """The CRC-32 of buffers, one after another. An array that is not in C order is refused."""
    crc = 0
    for output in outputs:
        crc = zlib.crc32(output, crc)
    return crc


def as_buffer(output: Any) -> Any:
    """A task's output in C order. Strings are joined, since their type differs by library."""
    values = np.ascontiguousarray(output)
    return "\n".join(values.tolist()).encode() if values.dtype.kind in "OT" else values.data


def listing(shapes: Mapping[str, tuple[int, ...]]) -> list[bytes]:
    """The output of opening a group: a line for each array."""
    return [f"{name} {list(shape)}\n".encode() for name, shape in sorted(shapes.items())]
