"""Turns an index into native selections, and arranges values as NumPy would. It does no I/O."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from math import prod
from typing import Any, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import NDArray

from hyperslab import _native
from hyperslab._dtypes import Values, to_native

Shape: TypeAlias = tuple[int, ...]
Indices: TypeAlias = NDArray[np.int64]
Pick: TypeAlias = range | Indices
Mask: TypeAlias = tuple[int, Values]

MOST_POINTS = 1 << 20
"""In one call, since a point takes far more memory than its value."""
MOST_COPIED = 64 << 20
"""The bytes of broadcast or strided values that are laid out at a time."""

REVERSED = slice(None, None, -1)


class Plan:
    """What an index selects. Values travel with the result's axes permuted into `layout`."""

    __slots__ = ("flipped", "is_scalar", "layout", "mask", "picks", "points", "shape")

    def __init__(self) -> None:
        self.shape: Shape = ()
        """Of the result."""
        self.picks: list[Pick] = []
        """For each of the array's axes. Ranges ascend."""
        self.points: Shape | None = None
        """If indices go together, the shape to which they broadcast. If not, they form a grid."""
        self.mask: Mask | None = None
        """The first axis that a mask covers, and that mask. It selects within the picks."""
        self.layout: list[int] | None = None
        self.flipped: tuple[int, ...] = ()
        """The result's axes that descend."""
        self.is_scalar = False

    def stored_shape(self) -> Shape:
        return tuple(self.shape[axis] for axis in self.layout) if self.layout else self.shape

    def to_result(self, stored: Values) -> Any:
        if self.layout:
            stored = stored.transpose(np.argsort(self.layout))
        if self.flipped:
            stored = np.flip(stored, self.flipped)
        return stored[()] if self.is_scalar else stored

    def to_stored(self, values: Values) -> Values:
        """A view of values that are to be assigned."""
        if values.shape != self.shape:
            surplus = values.ndim - len(self.shape)
            fitted = values
            if surplus > 0 and prod(values.shape[:surplus]) == 1:
                fitted = values.reshape(values.shape[surplus:])
            try:
                values = np.broadcast_to(fitted, self.shape)
            except ValueError:
                problem = f"cannot broadcast values of shape {values.shape} to {self.shape}"
                raise ValueError(problem) from None
        if self.flipped:
            values = np.flip(values, self.flipped)
        return values.transpose(self.layout) if self.layout else values

    def selection(self) -> _native._Picks:
        """That of a plan without points."""
        return _selection(self.picks, self.mask)

    def batches(self) -> Iterator[tuple[_native._Picks, slice]]:
        """The points of a plan that has them, with their places among the flat stored values."""
        assert self.points is not None
        lengths = [len(pick) for pick in self.picks if isinstance(pick, range)]
        space, columns = (*self.points, *lengths), []
        later = len(lengths)
        for pick in self.picks:
            later -= isinstance(pick, range)
            own = np.arange(pick.start, pick.stop, pick.step) if isinstance(pick, range) else pick
            padding = later if isinstance(pick, range) else len(lengths)
            columns.append(np.broadcast_to(own.reshape(own.shape + (1,) * padding), space))
        flat = [it.reshape(-1) if it.flags.c_contiguous else it.flat for it in columns]
        for start in range(0, prod(space), MOST_POINTS):
            place = slice(start, min(start + MOST_POINTS, prod(space)))
            yield (
                to_native("<i8", np.stack([column[place] for column in flat], 1, dtype="<i8")),
                place,
            )

    def writes(self, stored: Values, chunks: Shape) -> Iterable[tuple[_native._Picks, Values]]:
        if self.points is not None:
            return ((points, stored.flat[place]) for points, place in self.batches())
        lengths = [len(pick) if isinstance(pick, range) else pick.size for pick in self.picks]
        if self.mask is not None:
            axis, mask = self.mask
            lengths[axis : axis + mask.ndim] = [-1] + [1] * (mask.ndim - 1)
        return _cut(self.picks, self.mask, stored.reshape(lengths), chunks)


def grid(picks: list[Pick]) -> _native._Grid:
    return [pick if isinstance(pick, range) else pick.tobytes() for pick in picks]


def _selection(picks: list[Pick], mask: Mask | None) -> _native._Picks:
    if mask is None:
        return grid(picks)
    axis, kept = mask
    shape = (1,) * axis + kept.shape + (1,) * (len(picks) - axis - kept.ndim)
    return grid(picks), to_native("|b1", kept.reshape(shape))


def _cut(
    picks: list[Pick], mask: Mask | None, values: Values, chunks: Shape
) -> Iterator[tuple[_native._Picks, Values]]:
    """Halves a write along the borders of chunks until a piece is cheap to copy.

    The values of a mask lie along the first of its axes, so its others cannot be cut.
    """
    if values.nbytes > MOST_COPIED and not values.flags.c_contiguous:
        for axis, (pick, chunk) in enumerate(zip(picks, chunks, strict=True)):
            if mask and mask[0] < axis < mask[0] + mask[1].ndim:
                continue
            if isinstance(pick, range) and pick[0] // chunk < pick[-1] // chunk:
                border = (pick[0] // chunk + pick[-1] // chunk + 1) // 2 * chunk
                middle = count = len(range(pick.start, border, pick.step))
                masks = mask, mask
                if mask and mask[0] == axis:
                    masks = (axis, mask[1][:middle]), (axis, mask[1][middle:])
                    count = int(np.count_nonzero(mask[1][:middle]))
                halves = pick[:middle], pick[middle:]
                pieces = np.split(values, [count], axis)
                for half, own, piece in zip(halves, masks, pieces, strict=True):
                    part = [*picks[:axis], _ascending(half), *picks[axis + 1 :]]
                    yield from _cut(part, own, piece, chunks)
                return
    yield _selection(picks, mask), values.reshape(-1) if mask else values


def split_fields(key: Any, dtype: np.dtype[Any]) -> tuple[str | list[str] | None, Any]:
    """The field or the list of fields that a key names, and the rest of it."""
    if dtype.names is None:
        return None, key
    names, rest, is_list = [], [], False
    for entry in key if isinstance(key, tuple) else (key,):
        if isinstance(entry, str):
            names.append(entry)
        elif isinstance(entry, list) and entry and all(isinstance(name, str) for name in entry):
            names, is_list = names + entry, True
        else:
            rest.append(entry)
    if not names:
        return None, key
    if unknown := [name for name in names if name not in dtype.names]:
        raise IndexError(f"no field is named {unknown[0]!r}; there are {dtype.names}")
    return names if is_list or len(names) > 1 else names[0], tuple(rest) if rest else ...


def plan(key: Any, shape: Shape, *, per_axis: bool) -> Plan:
    """Plans `key` as NumPy reads it, or with every list selecting along its own axis."""
    entries = key if isinstance(key, tuple) else (key,)
    return _plain(entries, shape) or _general(entries, shape, per_axis)


def _plain(entries: tuple[Any, ...], shape: Shape) -> Plan | None:
    """The quick way for the common index: ints, and slices without a step."""
    if len(entries) > len(shape):
        return None
    made, lengths = Plan(), []
    for entry, length in zip(entries, shape, strict=False):
        if type(entry) is slice and entry.step is None:
            pick = range(length)[entry]
            lengths.append(len(pick))
        elif type(entry) is int and 0 <= entry < length:
            pick = range(entry, entry + 1)
        else:
            return None
        made.picks.append(pick)
    rest = shape[len(entries) :]
    made.picks += map(range, rest)
    made.shape = (*lengths, *rest)
    made.is_scalar = not made.shape
    return made


def _general(given: tuple[Any, ...], shape: Shape, per_axis: bool) -> Plan:
    entries = [_entry(entry) for entry in given]
    ellipses = sum(entry is ... for entry in entries)
    unindexed = len(shape) - sum(map(_width, entries))
    if ellipses > 1:
        raise IndexError("an index can have only one ellipsis")
    if unindexed < 0:
        raise IndexError(f"too many indices: {len(shape) - unindexed} for {len(shape)} axes")

    made = Plan()
    lengths: list[int] = []  # Of the result's axes, but for those of indices that go together.
    claims: list[list[int]] = []  # For each pick, the result's axes along which it varies.
    together: list[Shape] = []
    arrays = sum(isinstance(entry, np.ndarray) for entry in entries)
    for entry in entries if ellipses else [*entries, ...]:
        axis = len(made.picks)
        if entry is None:
            lengths.append(1)
        elif isinstance(entry, int):
            index = _position(entry, axis, shape[axis])
            made.picks.append(range(index, index + 1))
            claims.append([])
        elif arrays == 1 and not per_axis and _is_applied_whole(entry, shape):
            _check_mask(entry, axis, shape)
            # NumPy takes any byte but 0 as true, and Pillow's masks hold 255.
            raw = entry.view(np.uint8)
            made.mask = axis, raw != 0 if raw.max(initial=0) > 1 else entry
            made.picks += map(range, entry.shape)
            claims += [[] for _ in entry.shape]
            together.append((int(np.count_nonzero(entry)),))
        elif isinstance(entry, np.ndarray):
            lists = _lists(entry, axis, shape)
            made.picks += lists
            if not per_axis:
                together.append(lists[0].shape if lists else (int(entry),))
                claims += [[] for _ in lists]
            elif entry.ndim == 1:
                claims.append([len(lengths)])
                lengths.append(len(lists[0]))
            else:
                raise IndexError(f"a list under `oindex` must have one axis, not {entry.ndim}")
        else:
            for piece in [slice(None)] * unindexed if entry is ... else [entry]:
                pick = range(shape[len(made.picks)])[piece]
                if pick.step < 0:
                    made.flipped += (len(lengths),)
                made.picks.append(_ascending(pick))
                claims.append([len(lengths)])
                lengths.append(len(pick))

    made.shape = tuple(lengths)
    made.is_scalar = not (lengths or together or ellipses)
    if together:
        _join(made, claims, together, _place(entries, unindexed))
    return made


def _place(entries: list[Any], unindexed: int) -> int:
    """Where NumPy puts the axes of index arrays: in their place if adjacent, or else first."""
    at = [i for i, entry in enumerate(entries) if isinstance(entry, int | np.ndarray)]
    if at[-1] - at[0] >= len(at):
        return 0
    return sum(unindexed if entry is ... else 1 for entry in entries[: at[0]])


def _join(made: Plan, claims: list[list[int]], together: list[Shape], place: int) -> None:
    """Adds the axes of index arrays that broadcast together."""
    try:
        joint = np.broadcast_shapes(*together)
    except ValueError:
        raise IndexError(f"index arrays of shapes {together} do not broadcast together") from None

    def moved(axes: Any) -> list[int]:
        return [axis + len(joint) if axis >= place else axis for axis in axes]

    made.shape = (*made.shape[:place], *joint, *made.shape[place:])
    made.flipped = tuple(moved(made.flipped))
    end, layout = place + len(joint), []
    for axis, (pick, axes) in enumerate(zip(made.picks, claims, strict=True)):
        if made.mask and made.mask[0] == axis:
            layout.append(place)
        elif isinstance(pick, range):
            layout += moved(axes)
        else:
            layout += [end - pick.ndim + i for i, length in enumerate(pick.shape) if length != 1]
    # Arrays that vary along different axes, as those of `np.ix_` do, still form a grid.
    if len(set(layout)) < len(layout):
        made.points = joint
        layout = [*range(place, end), *(axis for axis in layout if not place <= axis < end)]
    made.layout = layout + [axis for axis in range(len(made.shape)) if axis not in layout]


def _entry(entry: Any) -> Any:
    """One of None, Ellipsis, a slice, an int, and an array of integers or booleans."""
    if entry is None or entry is ... or isinstance(entry, slice):
        return entry
    if not isinstance(entry, bool | np.bool | np.ndarray) and hasattr(entry, "__index__"):
        return operator.index(entry)
    array = np.asarray(entry)
    if array.size == 0 and not isinstance(entry, np.ndarray):
        return array.astype(np.int64)
    if array.dtype.kind not in "biu":
        valid = "integers, slices, `...`, None, and arrays of integers or booleans"
        raise IndexError(f"{entry!r:.60} is not an index: only {valid} are")
    return int(array) if array.ndim == 0 and array.dtype.kind != "b" else array


def _width(entry: Any) -> int:
    """How many of the array's axes an entry indexes."""
    if isinstance(entry, np.ndarray) and entry.dtype.kind == "b":
        return entry.ndim
    return int(entry is not None and entry is not ...)


def _is_applied_whole(entry: Any, shape: Shape) -> TypeGuard[Values]:
    """A mask of one axis among several is better a list, which selects whole rows."""
    is_mask = isinstance(entry, np.ndarray) and entry.dtype.kind == "b"
    return is_mask and (entry.ndim > 1 or entry.ndim == len(shape) == 1)


def _check_mask(mask: Values, axis: int, shape: Shape) -> None:
    covered = shape[axis : axis + mask.ndim]
    if mask.shape != covered:
        raise IndexError(f"a mask of shape {mask.shape} does not fit axes of {covered}")


def _lists(entry: Values, axis: int, shape: Shape) -> list[Indices]:
    """The positions that an array picks, for each axis that it indexes."""
    if entry.dtype.kind == "b":
        _check_mask(entry, axis, shape)
        return [found.astype(np.int64) for found in entry.nonzero()] if entry.ndim else []
    extremes = (int(entry.min()), int(entry.max())) if entry.size else ()
    for extreme in extremes:
        _position(extreme, axis, shape[axis])
    indices = entry.astype(np.int64, copy=False)
    if extremes and extremes[0] < 0:
        indices = np.where(indices < 0, indices + shape[axis], indices)
    return [indices]


def _position(index: int, axis: int, length: int) -> int:
    if not -length <= index < length:
        raise IndexError(f"index {index} is out of bounds for axis {axis} of length {length}")
    return index % length


def _ascending(pick: range) -> range:
    """The same positions, with bounds that lie within the axis."""
    if not pick:
        return range(0)
    first, last = sorted((pick[0], pick[-1]))
    return range(first, last + 1, abs(pick.step) if last > first else 1)


def overreaches(key: Any, shape: Shape) -> bool:
    """Whether `key` names a position past the end, which another writer may since have added."""
    if type(key) is int and shape:
        return key >= shape[0]
    entries = [_entry(entry) for entry in (key if isinstance(key, tuple) else (key,))]
    axis = 0
    for entry in entries:
        if entry is ...:
            axis += max(len(shape) - sum(map(_width, entries)), 0)
        elif entry is not None and axis < len(shape):
            needed = _needed(entry)
            if any(map(operator.gt, needed, shape[axis:])):
                return True
            axis += len(needed)
    return False


def _needed(entry: Any) -> Shape:
    """The least lengths that have all the positions which an entry names."""
    if isinstance(entry, slice):
        start, stop = (operator.index(end or 0) for end in (entry.start, entry.stop))
        return (max(start + (entry.start is not None), stop),)
    if isinstance(entry, int):
        return (entry + 1,)
    return entry.shape if entry.dtype.kind == "b" else (int(entry.max(initial=0)) + 1,)
