"""What is timed, and what its result must be."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any, Literal

import numpy as np

from benchmark.checksum import checksum, listing
from benchmark.data import ArrayData, Data, DatasetData, GroupData, Shape

Region = list[tuple[int, int]]
"""The start and stop on each axis."""

WINDOW = 48
FILE_PIECE = 4 << 20
SERIES_WIDTH = 32
RECHUNK_MEMORY = 256 << 20
POINT = {"lat": 48.1, "lon": 11.6}


def whole(shape: Shape) -> list[Region]:
    return [[(0, length) for length in shape]]


def windows(shape: Shape) -> list[Region]:
    count = min(200, prod(shape) // WINDOW**3)  # Fewer in tiny data.
    room = np.array(shape) - WINDOW + 1
    corners = np.random.default_rng(3).integers(room, size=(count, len(shape)))
    return [[(start, start + WINDOW) for start in corner] for corner in corners.tolist()]


def series(shape: Shape) -> list[Region]:
    return [[(0, shape[0]), *((length // 2, length // 2 + 1) for length in shape[1:])]]


@dataclass(frozen=True)
class Workload:
    label: str
    action: Literal["read", "write", "open", "rechunk", "export", "point"]
    regions: Callable[[Shape], list[Region]] = whole
    at_once: int = 1
    fsync: bool = False

    @property
    def is_copy(self) -> bool:
        """Whether it goes from one place to another, so that no library must hold the values."""
        return self.action in ("rechunk", "export")

    def describe(self, data: Data) -> dict[str, Any]:
        """The part of a runner's job that is the same on every store; `measure.py` has the rest."""
        job: dict[str, Any] = {"action": self.action, "at_once": self.at_once, "fsync": self.fsync}
        if isinstance(data, GroupData):
            return {**job, "regions": []}
        if isinstance(data, DatasetData):
            return {**job, "regions": [], "node": "t2m", "point": POINT}
        regions = self.regions(data.shape)
        if self.is_copy:
            chunks = [data.shape[0], *(SERIES_WIDTH for _ in data.shape[1:])]
            job |= {"source": str(data.path()), "chunks": chunks, "memory": RECHUNK_MEMORY}
        return {
            **job,
            "regions": regions,
            "shape": data.shape,
            "node": data.node,
            # A write stores the raw file `input`, `copies` times over.
            "input": str(data.field.file(data.folder)),
            "copies": data.copies,
        }

    def describe_for_floor(self, data: ArrayData) -> dict[str, Any]:
        """What the floor is told beforehand, since it reads no metadata and plans nothing."""
        return {
            "original": str(data.path()),
            "whole": self.regions is whole,
            "compressor": data.compressor and data.compressor.get_config(),
            "item_size": data.item_size,
            "chunk_bytes": prod(data.chunks) * data.item_size,
            "pieces": self._chunk_pieces(data) if data.format == "zarr" else _file_pieces(data),
        }

    def expected_checksum(self, data: Data) -> int:
        """Of what a read returns, or of what a write leaves in the array."""
        if isinstance(data, GroupData):
            return checksum(listing(data.shapes()))
        if isinstance(data, DatasetData):
            return checksum(data.series(POINT))
        values = data.values()
        if self.regions is whole:
            return checksum([values] * data.copies)
        boxes = (tuple(slice(*axis) for axis in region) for region in self.regions(data.shape))
        return checksum(np.ascontiguousarray(values[box]) for box in boxes)

    def payload(self, data: Data) -> int:
        """The bytes of output or input, which any library must hold."""
        if not isinstance(data, ArrayData) or self.is_copy:
            return 0
        items = (prod(stop - start for start, stop in box) for box in self.regions(data.shape))
        return sum(items) * data.item_size

    def _chunk_pieces(self, data: ArrayData) -> list[tuple[str, int, int]]:
        """For each chunk that a region touches, the bytes from the first to the last needed."""
        pieces = []
        for region in self.regions(data.shape):
            axes = [
                [
                    (index, max(start - index * size, 0), min(stop - index * size, size) - 1)
                    for index in range(start // size, -(-stop // size))
                ]
                for (start, stop), size in zip(region, data.chunks, strict=True)
            ]
            for touched in product(*axes):
                indices, first, last = zip(*touched, strict=True)
                start, stop = 0, prod(data.chunks)
                if self.regions is not whole:
                    start = int(np.ravel_multi_index(first, data.chunks, order=data.order))
                    stop = int(np.ravel_multi_index(last, data.chunks, order=data.order)) + 1
                key = "/" + ".".join(map(str, indices))
                pieces.append((key, start * data.item_size, (stop - start) * data.item_size))
        return pieces


def _file_pieces(data: ArrayData) -> list[tuple[str, int, int]]:
    """The values are the end of the file."""
    size = data.path().stat().st_size
    starts = range(size - data.nbytes, size, FILE_PIECE)
    return [("", start, min(FILE_PIECE, size - start)) for start in starts]


WORKLOADS = {
    "read": Workload("read", "read"),
    "windows": Workload("windows", "read", windows, at_once=8),
    "series": Workload("series", "read", series),
    "write": Workload("write", "write"),
    "fsync": Workload("write, fsync", "write", fsync=True),
    "open": Workload("open", "open"),
    "point": Workload("open, point by label", "point"),
    "rechunk": Workload("rechunk", "rechunk"),
    "export": Workload("export to npy", "export"),
}
