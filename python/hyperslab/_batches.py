"""Joins the selections that zarr-python has cut up by chunk into one again. It does no I/O."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod
from typing import Any, TypeAlias

import numpy as np

from hyperslab._indexing import Pick, Shape

Task: TypeAlias = tuple[Any, Any, Any, Any, bool]
"""A chunk's path and specification, the selections in it and in the output, and if that is all."""


@dataclass
class Request:
    picks: list[Pick]
    """The positions along each axis of the array."""
    is_grid: bool
    """If not, they go together, as points."""
    shape: Shape
    """Of zarr-python's buffer, which lacks the axes that an integer has selected."""

    def key(self) -> tuple[Any, ...]:
        return *map(as_index, self.picks), ...


class Batch:
    """The tasks of one of zarr-python's calls."""

    def __init__(self, tasks: list[Task], first_key: str) -> None:
        """`first_key` is that of the array's first chunk."""
        self._tasks = tasks
        self._chunks: Shape = tasks[0][1].shape
        rank, path = len(self._chunks), tasks[0][0].path
        self.folder = "/".join(path.split("/")[: -1 - first_key.count("/")])
        keys = (task[0].path.replace(".", "/").rsplit("/", rank) for task in tasks)
        try:
            self._coords = [tuple(map(int, parts[len(parts) - rank :])) for parts in keys]
        except ValueError:
            raise NotImplementedError("the keys of its chunks are of an unknown form") from None
        self.last = [max(along) for along in zip(*self._coords, strict=True)]

    def request(self, drop_axes: tuple[int, ...]) -> Request:
        return self._grid(drop_axes) if isinstance(self._tasks[0][3], tuple) else self._points()

    def _points(self) -> Request:
        picks: list[Pick] = []
        for axis, chunk in enumerate(self._chunks):
            tasks = zip(self._tasks, self._coords, strict=True)
            picks.append(_join([(at[axis] * chunk, task[2][axis], task[3]) for task, at in tasks]))
        return Request(picks, len(picks) == 1, (len(picks[0]),))

    def _grid(self, drop_axes: tuple[int, ...]) -> Request:
        picks: list[Pick] = []
        shape: list[int] = []
        counts = []
        for axis, chunk in enumerate(self._chunks):
            line = {at[axis]: task for task, at in zip(self._tasks, self._coords, strict=True)}
            counts.append(len(line))
            first = self._tasks[0][2][axis]
            if axis in drop_axes or isinstance(first, int | np.integer):
                position = self._coords[0][axis] * chunk + int(np.ravel(first)[0])
                picks.append(range(position, position + 1))
            else:
                parts = [(at * chunk, it[2][axis], it[3][len(shape)]) for at, it in line.items()]
                picks.append(simplest(_join(parts)))
                shape.append(len(picks[-1]))
        if prod(counts) != len(self._tasks):
            raise NotImplementedError("the chunks do not form a grid")
        return Request(picks, True, tuple(shape))


def _join(parts: list[tuple[int, Any, Any]]) -> Pick:
    """The positions along an axis, from each chunk's origin and its two selections."""
    (start, first, _), (origin, last, _) = parts[0], parts[-1]
    if isinstance(first, slice):
        return range(start + first.start, origin + last.stop, first.step)
    found = [origin + _positions(within) for origin, within, _ in parts]
    positions = np.empty(sum(map(len, found)), np.int64)
    for own, (_, _, place) in zip(found, parts, strict=True):
        positions[place if isinstance(place, slice) else place.ravel()] = own
    return positions


def _positions(within: Any) -> Any:
    return np.flatnonzero(within) if within.dtype == bool else within.ravel().astype(np.int64)


def simplest(positions: Any) -> Pick:
    """For a grid: a range if they are neighbours in order, which costs the engine far less."""
    if isinstance(positions, range):
        return positions
    if len(positions) and np.all(np.diff(positions) == 1):
        return range(int(positions[0]), int(positions[-1]) + 1)
    return np.asarray(positions, np.int64)


def as_index(pick: Pick) -> Any:
    return slice(pick.start, pick.stop, pick.step) if isinstance(pick, range) else pick
