"""Axes, lengths and indices that are given by dimension name."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, SupportsIndex, TypeAlias

from numpy.lib.array_utils import normalize_axis_index

Lengths: TypeAlias = SupportsIndex | Iterable[SupportsIndex]
NamedLengths: TypeAlias = Lengths | Mapping[str, SupportsIndex]
Names: TypeAlias = Sequence[str] | None


def lengths(shape: Lengths) -> list[int]:
    return [
        operator.index(length) for length in (shape if isinstance(shape, Iterable) else [shape])
    ]


def number(axis: int | str, names: Names, ndim: int) -> int:
    if not isinstance(axis, str):
        return normalize_axis_index(axis, ndim)
    if not names:
        raise ValueError(f"there is no axis {axis!r}: the array has no `dimension_names`")
    if not axis or axis not in names:
        raise ValueError(f"no dimension is named {axis!r}; there are {tuple(names)}")
    if names.count(axis) > 1:
        raise ValueError(f"several axes are named {axis!r}; give a number")
    return names.index(axis)


def by_axis(given: Mapping[str, Any], names: Names, defaults: Sequence[Any]) -> list[Any]:
    """A value for each axis."""
    if names and len(names) != len(defaults):
        raise ValueError(f"the dimension names {tuple(names)} do not fit {len(defaults)} axes")
    values = list(defaults)
    for name, value in given.items():
        values[number(name, names, len(values))] = value
    return values


def grid(
    given: Any, names: Names, shape: Sequence[int], inner: Sequence[int] | None = None
) -> list[int] | None:
    """The chunks or shards of a new array, or None if they are to be chosen.

    A whole axis is rounded up to a multiple of the `inner` chunks.
    """
    if given is None or given is True or (isinstance(given, str) and given == "auto"):
        return None
    if isinstance(given, Mapping):
        given = by_axis(given, names, [-1] * len(shape))
    elif not isinstance(given, Iterable):
        given = [given] * len(shape)
    found = lengths(-1 if length is None else length for length in given)
    if len(found) != len(shape):
        raise ValueError(f"{tuple(found)} does not have a length for each axis of {tuple(shape)}")
    for axis, length in enumerate(found):
        if length == -1:
            whole, step = max(shape[axis], 1), max(inner[axis], 1) if inner else 1
            found[axis] = whole + -whole % step
    return found
