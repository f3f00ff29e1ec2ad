"""The handle on an array."""

from __future__ import annotations

import json
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from math import prod
from numbers import Number
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from hyperslab import _axes, _indexing, _native
from hyperslab._axes import NamedLengths
from hyperslab._buffered import BufferedWriter
from hyperslab._calls import Steps, T, run_async
from hyperslab._convert import convert
from hyperslab._dtypes import Values, from_native, to_native, to_numpy, writable_bytes
from hyperslab._indexing import Shape
from hyperslab._node import Node, new_stamp

MOST_ITERATED = 64 << 20
"""The bytes that iteration holds at a time."""
MOST_ITERATED_RAW = 1 << 20
"""The same, where a part of a chunk costs no more than its bytes."""

COMPARABLE = (Number, np.generic, np.ndarray, list, tuple, range, date, timedelta)


@dataclass(frozen=True)
class Statistics:
    """Of decoded values. The last three are None if all values are missing."""

    count: int
    """Of the values that are not missing."""
    missing: int
    min: Any
    max: Any
    mean: Any


class Indexable:
    """Reading and assignment, blocking or awaited."""

    def __getitem__(self, key: Any) -> Any:
        return self._run(self._read(key))

    def __setitem__(self, key: Any, values: Any) -> None:
        self._run(self._write(key, values))

    async def read(self, key: Any = ...) -> Any:
        """Indexes without blocking the event loop. `numpy.s_[0, 10:20]` makes a key."""
        return await run_async(self._read(key))

    async def write(self, key: Any, values: Any) -> None:
        """Assigns without blocking the event loop. Leave `values` unchanged meanwhile."""
        await run_async(self._write(key, values))

    def _run(self, steps: Steps[T]) -> T:
        raise NotImplementedError

    def _read(self, key: Any) -> Steps[Any]:
        raise NotImplementedError

    def _write(self, key: Any, values: Any) -> Steps[None]:
        raise NotImplementedError


class Array(Node, Indexable):
    """An array in a store, which is indexed as NumPy's are. It can be pickled."""

    _shards: Shape | None = None

    @property
    def shape(self) -> Shape:
        """As it was last read or changed through this handle."""
        return self._shape

    @property
    def chunks(self) -> Shape:
        """The shape of the pieces that are fetched and decoded."""
        return self._chunks

    @property
    def shards(self) -> Shape | None:
        """The shape of the objects that are stored, if each holds many chunks."""
        return self._shards

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the values that reads return, which is little-endian."""
        return to_numpy(self._spelling)

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return prod(self._shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """Of all values as NumPy holds them, whatever their stored size."""
        return self.size * self.itemsize

    @property
    def codecs(self) -> tuple[dict[str, Any], ...]:
        """The filters and then the compressor, as numcodecs' configurations."""
        return tuple(map(json.loads, self._connected().codecs()))

    @property
    def order(self) -> str | None:
        """Of the values in a stored chunk: "C", "F", or None for another permutation."""
        return self._connected().order()

    @property
    def fill_value(self) -> Any:
        """What an absent chunk reads as. With None, that is zeros or empty strings."""
        items = self._connected().fill_value()
        return None if items is None else from_native(self._spelling, (), items)[()]

    @property
    def dimension_names(self) -> tuple[str, ...] | None:
        """Those of Zarr v3, or of xarray's or NCZarr's attributes. An empty one means none."""
        names = self._connected().dimension_names()
        return None if names is None else tuple(names)

    @property
    def oindex(self) -> Indexable:
        """Indexing in which each list of integers or booleans selects along its own axis."""
        return PerAxis(self)

    @property
    def vindex(self) -> Indexable:
        """Indexing in which lists of integers together pick points, as they do in `array[key]`."""
        return self

    def __getitem__(self, key: Any) -> Any:
        found = self._native and self._native.try_read(key, self._shape)
        if not found or found[0] != self._spelling:
            return super().__getitem__(key)
        return from_native(*found) if found[1] else from_native(*found)[()]

    def read_many(
        self, keys: Iterable[Any], out: Values | None = None, *, concatenate: bool = False
    ) -> Values:
        """Reads windows of one shape, and stacks them. Each chunk is fetched and decoded once.

        Args:
            keys: Indices such as `numpy.s_[3, 10:74, 20:84]`. They are read together if they have
                ascending slices and `...`, with integers or with one list; otherwise one by one.
            out: An array of the result's shape and type, which is filled and returned.
            concatenate: Joins the windows along their first axis, where their lengths may differ.
        """
        keys = list(keys)
        if out is not None and not isinstance(out, np.ndarray):
            raise TypeError(f"`out` must be a NumPy array, not {type(out).__name__}")
        memory = None if out is None or out.dtype != self.dtype else writable_bytes(np.asarray(out))
        lent = None if out is None or memory is None else (memory, out.shape)
        call = self._connected().read_many(keys, self._shape, concatenate, lent)
        values: Values
        if call is None:
            windows = [self._window(key) for key in keys]
            if len(types := {window.dtype for window in windows}) > 1:
                raise TypeError(f"the keys pick fields of different types: {types}")
            join: Callable[..., Values] = np.concatenate if concatenate else np.stack
            values = join(windows, dtype=windows[0].dtype)
        else:
            try:
                spelling, shape, items = call.wait()
            except IndexError as error:
                raise ValueError(*error.args) from None
            self._check_same(spelling, self.ndim)
            if items is None:
                assert out is not None
                return out
            values = from_native(spelling, tuple(shape), items)
        if out is None:
            return values
        if out.dtype != values.dtype:
            raise TypeError(f"`out` must be a NumPy array of {values.dtype}")
        if out.shape != values.shape:
            raise ValueError(f"`out` has shape {out.shape}, but the windows have {values.shape}")
        out[...] = values
        return out

    def buffered(self, memory: int | str | None = None) -> BufferedWriter:
        """A writer that gathers assignments and appends, and stores each chunk or shard once.

        >>> with array.buffered() as writer:
        ...     writer[0] = row

        Args:
            memory: The most that it uses, such as `"16MiB"`. The default is 128 MiB, or more for
                large shards.
        """
        native = _native.Writer(self._connected(), None if memory is None else str(memory))
        return BufferedWriter(self, native)

    def append(self, values: Any, axis: int | str = 0) -> range:
        """Adds values at the end of an axis, and returns their rows. Many may append at once."""
        appended = self._appended(values, axis)
        try:
            return range(*self._change(self._connected().append(*appended)))
        except IndexError as error:
            raise ValueError(*error.args) from None

    def reserve(self, count: SupportsIndex, axis: int | str = 0) -> range:
        """Adds rows of the fill value at the end of an axis, for this caller alone."""
        axis = _axes.number(axis, self.dimension_names, self.ndim)
        return range(*self._change(self._connected().reserve(axis, operator.index(count))))

    def grow_to(self, shape: NamedLengths) -> None:
        """Makes each axis at least this long. It never shrinks one, so any worker may call it.

        A mapping such as `{"time": 48}` leaves the other axes alone.
        """
        self._change(self._connected().grow_to(self._lengths(shape, [0] * self.ndim)))

    def resize(self, shape: NamedLengths) -> None:
        """Changes the shape, and erases what falls outside. Nothing else may write meanwhile.

        To make room, call `grow_to`: this would erase rows that others have added since the handle
        last saw the shape. A mapping such as `{"time": 48}` leaves the other axes alone.
        """
        if isinstance(shape, Mapping):
            self.refresh()
        self._change(self._connected().resize(self._lengths(shape, self._shape)))

    def statistics(self, key: Any = ...) -> Statistics:
        """Counts a selection of any size in little memory, and finds its extremes and its mean.

        The key is that of `oindex`. Values are decoded by CF's conventions, as xarray decodes them.
        """
        plan = _indexing.plan(self._run(self._without_names(key)), self._shape, per_axis=True)
        call = self._connected().statistics(_indexing.grid(plan.picks))
        count, missing, mean, extremes = call.wait()
        if extremes is None or mean is None:
            return Statistics(count, missing, None, None, None)
        least, greatest = from_native(extremes[0], (2,), extremes[1])
        if least.dtype.kind in "Mm":
            time = least.dtype.type(round(mean * 1e3), "ms")
            return Statistics(count, missing, least, greatest, time)
        return Statistics(count, missing, least, greatest, mean)

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("an array without axes has no length")
        return self._shape[0]

    def __iter__(self) -> Iterator[Any]:
        """Reads a chunk's rows at a time, and again after a write through this opening."""
        return self._rows(len(self))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Values:
        if copy is False:
            raise ValueError("stored values cannot be viewed without reading them")
        return np.asarray(self[...], dtype)

    __hash__ = object.__hash__

    def __eq__(self, other: object) -> Any:
        return self._compare(operator.eq, other)

    def __ne__(self, other: object) -> Any:
        return self._compare(operator.ne, other)

    def __lt__(self, other: object) -> Any:
        return self._compare(operator.lt, other)

    def __le__(self, other: object) -> Any:
        return self._compare(operator.le, other)

    def __gt__(self, other: object) -> Any:
        return self._compare(operator.gt, other)

    def __ge__(self, other: object) -> Any:
        return self._compare(operator.ge, other)

    def _compare(self, compare: Callable[[Any, Any], Any], other: object) -> Any:
        """Compares the values with values. Handles, None and sentinels compare by identity."""
        is_text = isinstance(other, str | bytes) and self.dtype.kind in "SUTOV"
        if is_text or isinstance(other, COMPARABLE):
            return compare(self[...], other)
        return NotImplemented

    def __repr__(self) -> str:
        return f"<hyperslab.Array {self._place()} shape={self._shape} dtype={self._spelling}>"

    def _take_in(self, native: _native.Node) -> None:
        super()._take_in(native)
        # Looking again keeps a slow thread from undoing what a later append has set.
        taken = None
        while (facts := self._facts(native)) != taken:
            shape, chunks, shards, self._spelling = taken = facts
            self._shape, self._chunks = tuple(shape), tuple(chunks)
            self._shards = None if shards is None else tuple(shards)

    def _facts(self, native: _native.Node) -> _native._Facts:
        facts = native.facts()
        if facts is None:
            raise TypeError(f"{self._place()}: the array was replaced by a group")
        return facts

    def _reopen(self) -> Steps[_native.Node]:
        """The handle keeps its shape, on which a graph of tasks may have been built."""
        native = yield from super()._reopen()
        if any(map(operator.lt, self._facts(native)[0], self._shape)):
            yield native.refresh()
        shape, _, _, spelling = self._facts(native)
        self._check_same(spelling, len(shape))
        return native

    def _check_same(self, spelling: str, ndim: int) -> None:
        if spelling != self._spelling or ndim != len(self._shape):
            problem = "the array was replaced by one of another type or rank; open it again"
            raise TypeError(f"{self._place()}: {problem}")

    def _appended(self, values: Any, axis: int | str) -> tuple[int, _native._Values]:
        names = self.dimension_names if isinstance(axis, str) else None
        number = _axes.number(axis, names, self.ndim)
        return number, to_native(self._spelling, convert(values, self.dtype, self._origin.casting))

    def _window(self, key: Any) -> Values:
        """Even a single text has the type in which it is stored."""
        fields, key = _indexing.split_fields(key, self.dtype)
        values = np.asarray(self[key], self.dtype)
        return values[fields] if fields else values

    def _rows(self, length: int) -> Iterator[Any]:
        origin, chunk, at = self._origin, self._chunks[0], 0
        limit = MOST_ITERATED if self.codecs else MOST_ITERATED_RAW
        count = most = max(1, limit // max(1, self.itemsize * prod(self._shape[1:])))
        while at < length:
            stamps = origin.values_stamp, origin.metadata_stamp
            block = self[at : min(at + count, at - at % chunk + chunk, length)]
            count = min(2 * count, most)
            # The array has shrunk if the block is empty, which indexing says.
            for row in block if len(block) else [self[at]]:
                yield row
                at += 1
                if (origin.values_stamp, origin.metadata_stamp) != stamps:
                    # A loop that writes at every step must not read a whole block at each.
                    count = 1
                    break

    def _lengths(self, shape: NamedLengths, defaults: Sequence[int]) -> list[int]:
        if isinstance(shape, Mapping):
            return _axes.lengths(_axes.by_axis(shape, self.dimension_names, defaults))
        return _axes.lengths(shape)

    def _without_names(self, key: Any) -> Steps[Any]:
        if not isinstance(key, dict):
            return key
        names = (yield from self._connect()).dimension_names()
        try:
            return tuple(_axes.by_axis(key, names, [slice(None)] * self.ndim))
        except ValueError as error:
            raise IndexError(*error.args) from None

    def _read(self, key: Any, per_axis: bool = False) -> Steps[Any]:
        if isinstance(key, dict):
            key, per_axis = (yield from self._without_names(key)), True
        if self._spelling.startswith("["):
            fields, key = _indexing.split_fields(key, self.dtype)
            if fields:
                return (yield from self._read(key, per_axis))[fields]
        plan = _indexing.plan(key, self._shape, per_axis=per_axis)
        shape = plan.stored_shape()
        if 0 in shape:
            return np.empty(plan.shape, self.dtype)
        native = yield from self._connect()
        if plan.points is None:
            spelling, items = yield native.read(plan.selection())
            self._check_same(spelling, len(plan.picks))
            return plan.to_result(from_native(spelling, shape, items))
        stored = np.zeros(prod(shape), self.dtype)
        for points, place in plan.batches():
            spelling, items = yield native.read(points)
            self._check_same(spelling, len(plan.picks))
            stored[place] = from_native(spelling, stored[place].shape, items)
        return plan.to_result(stored.reshape(shape))

    def _write(
        self, key: Any, values: Any, per_axis: bool = False, writer: _native.Writer | None = None
    ) -> Steps[None]:
        if isinstance(key, dict):
            key, per_axis = (yield from self._without_names(key)), True
        fields, key = _indexing.split_fields(key, self.dtype)
        if _indexing.overreaches(key, self._shape):
            yield from self._refresh()
        if fields:
            if writer:
                yield writer.flush()
            records = np.array((yield from self._read(key, per_axis)))
            target = records[fields]
            target[...] = convert(values, target.dtype, self._origin.casting)
            values = records
        plan = _indexing.plan(key, self._shape, per_axis=per_axis)
        stored = plan.to_stored(convert(values, self.dtype, self._origin.casting))
        if stored.size:
            native = writer or (yield from self._connect())
            try:
                for picks, piece in plan.writes(stored, self._shards or self._chunks):
                    yield native.write(picks, to_native(self._spelling, piece))
            finally:
                # A writer's values count from its flush, so a loop over the array keeps its block.
                if writer is None:
                    self._origin.values_stamp = new_stamp()


class PerAxis(Indexable):
    def __init__(self, array: Array) -> None:
        self._array = array

    def _run(self, steps: Steps[T]) -> T:
        return self._array._run(steps)

    def _read(self, key: Any) -> Steps[Any]:
        return self._array._read(key, per_axis=True)

    def _write(self, key: Any, values: Any) -> Steps[None]:
        return self._array._write(key, values, per_axis=True)
