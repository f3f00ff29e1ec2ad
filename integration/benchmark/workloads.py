"""What is timed, and what its result must be."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any, Literal

import numpy as np

from benchmark.checksum import as_buffer, checksum, listing
from benchmark.data import ArrayData, CheckpointData, Data, DatasetData, GroupData, Shape, TextData
from benchmark.runners import tasks
from benchmark.runners.peers import Job, Peer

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
class Expected:
    crc: int
    """The checksum of what a read returns, or of what a write leaves in the array."""
    payload: int = 0
    """The bytes of output or input, which any library must hold."""
    outputs: int = 1


@dataclass(frozen=True)
class Workload:
    label: str
    action: Literal["read", "write", "open", "rechunk", "export", "point", "task"]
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
        job |= {"writes": self.action == "write", "zarr_format": data.zarr_format}
        if isinstance(data, GroupData | TextData):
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

    def expected(self, data: Data, job: Job) -> Expected:
        if isinstance(data, GroupData):
            return Expected(checksum(listing(data.shapes())))
        if isinstance(data, DatasetData):
            return Expected(checksum(data.series(POINT)))
        assert isinstance(data, ArrayData)
        values = data.values()
        if self.regions is whole:
            return Expected(checksum([values] * data.copies), 0 if self.is_copy else data.nbytes)
        boxes = (tuple(slice(*axis) for axis in region) for region in self.regions(data.shape))
        return _of_outputs([values[box] for box in boxes])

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


@dataclass(frozen=True, kw_only=True)
class TaskWorkload(Workload):
    """One of `tasks.TASKS`."""

    name: str

    def describe(self, data: Data) -> dict[str, Any]:
        assert isinstance(data, ArrayData | TextData)
        task = tasks.TASKS[self.name]
        options = {"mapped": task.mapped, "writes": task.edits}
        return {**super().describe(data), **options, "task": self.name, "shape": data.shape}

    def expected(self, data: Data, job: Job) -> Expected:
        assert isinstance(data, ArrayData | TextData)
        values = data.tensors() if isinstance(data, CheckpointData) else np.array(data.values())
        return _of_outputs(tasks.plan(job)(Peer(job), values))


def _of_outputs(outputs: list[Any]) -> Expected:
    buffers = [memoryview(as_buffer(output)) for output in outputs]
    return Expected(checksum(buffers), sum(buffer.nbytes for buffer in buffers), len(buffers))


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
    **{name: TaskWorkload(task.label, "task", name=name) for name, task in tasks.TASKS.items()},
}
