"""Work that only Python times. A task runs alike on every library, and on NumPy as the check."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from benchmark.runners.peers import Job, Peer

Work = Callable[[Peer, Any], list[Any]]
"""What is timed, given a library and what it has opened. It returns the outputs."""


class Draws:
    """The seeded source of a task's indices, which are drawn before the timing."""

    def __init__(self, shape: list[int], scale: float) -> None:
        self.shape, self.scale = shape, scale
        self.random = np.random.default_rng(3)

    def scaled(self, count: int) -> int:
        return round(count * self.scale)

    def rows(self, *size: int) -> Any:
        return self.random.integers(self.shape[0], size=size)


def batches(draws: Draws) -> Work:
    lists = list(draws.rows(10, draws.scaled(256)))
    return lambda peer, table: [peer.select(table, rows) for rows in lists]


def loader(draws: Draws) -> Work:
    lists = list(draws.rows(draws.scaled(2_000), 256))

    def work(peer: Peer, table: Any) -> list[Any]:
        # Keeping every batch would mostly time the kernel's clearing of fresh pages.
        results = enumerate(peer.select(table, rows) for rows in lists)
        return [batch for number, batch in results if number % 25 == 0]

    return work


def crops(draws: Draws, *, calls: int, count: int, side: int) -> Work:
    corners = draws.random.integers(min(draws.shape) - side, size=(calls, draws.scaled(count), 3))
    lists = [
        [(image, slice(top, top + side), slice(left, left + side)) for image, top, left in call]
        for call in corners.tolist()
    ]
    return lambda peer, images: [peer.stack(images, windows) for windows in lists]


def points(draws: Draws) -> Work:
    size = draws.scaled(1_000_000)
    coordinates = tuple(draws.random.integers(length, size=size) for length in draws.shape)
    return lambda peer, volume: [peer.select(volume, coordinates)]


def mask(draws: Draws) -> Work:
    chosen = draws.random.random(draws.shape) < 0.05 * draws.scale
    return lambda peer, table: [peer.where(table, chosen)]


def single_rows(draws: Draws, *, count: int) -> Work:
    rows = draws.rows(draws.scaled(count)).tolist()
    return lambda peer, table: [peer.select(table, row) for row in rows]


def iterate(draws: Draws) -> Work:
    return lambda peer, table: peer.first_rows(table, draws.scaled(2_000))


def everything(_: Draws) -> Work:
    return lambda peer, array: [peer.select(array, slice(None))]


def row_writes(draws: Draws) -> Work:
    rows = draws.random.normal(size=(draws.scaled(1_000), draws.shape[1])).round(2).astype("<f4")

    def work(peer: Peer, table: Any) -> list[Any]:
        with peer.writer(table) as writer:
            for number, row in enumerate(rows):
                writer[number] = row
        # The rows that follow must have survived.
        return [peer.select(table, slice(0, len(rows) + 100))]

    return work


def tensor_name(index: int) -> str:
    return f"layers.{index}.weight"


def quarters(draws: Draws, *, axis: int) -> Work:
    """What the second of four workers loads of a model that is split along `axis`."""
    count, *shape = draws.shape
    names = [tensor_name(index) for index in range(count)]
    key = (*[slice(None)] * axis, slice(shape[axis] // 4, shape[axis] // 2))
    return lambda peer, file: [peer.tensor(file, name)[key] for name in names]


@dataclass(frozen=True)
class Task:
    label: str
    plan: Callable[[Draws], Work]
    mapped: bool = False
    """Whether hyperslab maps the file, as its peer does."""
    edits: bool = False
    """Whether it changes the array, and so needs a copy."""


TASKS = {
    "batches": Task("batches of rows", batches),
    "crops": Task("crops", partial(crops, calls=4, count=256, side=64)),
    "points": Task("points", points),
    "mask": Task("mask", mask),
    "single-rows": Task("single rows", partial(single_rows, count=2_000)),
    "iterate": Task("iterate", iterate),
    "strings": Task("strings", everything),
    "row-writes": Task("write single rows", row_writes, edits=True),
    "npy-row": Task("single rows", partial(single_rows, count=20_000)),
    "mapped-rows": Task("mapped batches", loader, mapped=True),
    "checkpoint-rows": Task("mapped rows", partial(quarters, axis=0), mapped=True),
    "checkpoint-columns": Task("mapped columns", partial(quarters, axis=1), mapped=True),
    "large-batch": Task("one large batch", partial(crops, calls=1, count=8_192, side=128)),
}


def plan(job: Job) -> Work:
    return TASKS[job["task"]].plan(Draws(job["shape"], job["scale"]))
