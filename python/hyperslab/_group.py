"""The handle on a group, and the functions that open and create."""

from __future__ import annotations

import operator
from collections.abc import ItemsView, Iterable, Iterator, Mapping, Sequence, ValuesView
from typing import Any, Literal, SupportsIndex, Unpack

from numpy.typing import DTypeLike

from hyperslab import _native, _sources
from hyperslab._array import Array
from hyperslab._axes import Lengths
from hyperslab._codecs import Codec
from hyperslab._creation import Grid, Settings, describe
from hyperslab._dtypes import Values
from hyperslab._node import Node, Origin
from hyperslab._sources import Option, Source
from hyperslab._tree import Tree, draw


class Group(Node, Mapping[str, "Array | Group"]):
    """Arrays and groups by name, or the members of a single file. It can be pickled.

    A key may be a path, such as `surface/t2m`. Iteration gives the direct children.
    """

    # A mapping would compare by listing the store.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def create(
        self,
        path: str,
        shape: Lengths | None = None,
        dtype: DTypeLike | None = None,
        *,
        exist_ok: bool = False,
        **settings: Unpack[Settings],
    ) -> Array:
        """Creates an array as `hyperslab.create` does, in this group's format, with any missing
        groups above it.
        """
        new, data = describe(shape, dtype, self._origin.casting, **settings)
        native = self._change(_native.create_array((self._connected(), path), new, exist_ok))
        return _filled(Array(self._origin, (*self._path, path), native), data)

    def create_group(self, path: str, *, exist_ok: bool = False) -> Group:
        """Creates a group, with any missing groups above it."""
        native = self._change(_native.create_group((self._connected(), path), exist_ok))
        return Group(self._origin, (*self._path, path), native)

    def consolidate(self) -> None:
        """Writes consolidated metadata, so that all in the group opens with one request."""
        self._change(self._connected().consolidate())

    def grow_to(self, dimension: str, length: SupportsIndex) -> None:
        """Makes every array in it that has this dimension at least this long there."""
        self._change(self._connected().grow_dimension(dimension, operator.index(length)))

    def tree(self) -> Tree:
        """All that is in it, with shapes and types, as text that a prompt shows without quotes."""
        found = self._children(deep=True).items()
        return draw(f"/{self.path}", {path: _label(node) for path, node in found})

    def _unwrapped(self) -> Group:
        """The group in the folder that a zip only wraps, or else this one."""
        path = self._connected().wrapped_path()
        return inner if path and isinstance(inner := self[path], Group) else self

    def __setitem__(self, path: str, data: Any) -> None:
        """Creates an array of these values. It replaces nothing."""
        self.create(path, data=data)

    def __delitem__(self, path: str) -> None:
        """Deletes a node with all in it. Nothing else may write to it meanwhile."""
        try:
            self._change(self._connected().delete(path))
        except FileNotFoundError as error:
            raise KeyError(path) from error

    def __getitem__(self, path: str) -> Array | Group:
        call = self._connected().child(path)
        try:
            return _handle(self._origin, (*self._path, path), call.wait())
        except FileNotFoundError as error:
            raise KeyError(path) from error

    def __iter__(self) -> Iterator[str]:
        return iter(self._connected().child_names().wait())

    def __len__(self) -> int:
        return len(self._connected().child_names().wait())

    def __bool__(self) -> bool:
        return True

    def items(self) -> ItemsView[str, Array | Group]:
        return self._children().items()

    def values(self) -> ValuesView[Array | Group]:
        return self._children().values()

    def __repr__(self) -> str:
        return f"<hyperslab.Group {self._place()}>"

    def _children(self, deep: bool = False) -> dict[str, Array | Group]:
        children = self._connected().children(deep).wait()
        return {name: _handle(self._origin, (*self._path, name), node) for name, node in children}


def open(source: Source, mode: Option = None, **options: Option) -> Array | Group:
    """Opens an array, a group or a single file.

    Args:
        source: A path, a URL, the bytes of a file, a binary file object, or a store of
            zarr-python's. Such a store has no versions, so it implies `single_writer`.
        mode: `"r"` refuses writes, and `"r+"` is the default. `"a"` creates a group if nothing is
            there, and `"w"`, `"w-"` and `"x"` create one and never replace anything.
        options: Those of the store, such as `anonymous`, `endpoint` and `consolidated`; those of
            the engine, such as `cache="256MiB"`, `memory` and `threads`; and `casting`.
            `mapped=True` maps a local npy or safetensors file, which must then stay unchanged.
    """
    if mode not in (None, "r", "r+", "a", "w", "w-", "x"):
        raise ValueError(f'`mode` is "r", "r+", "a", "w", "w-" or "x", not {mode!r}')
    origin = Origin.of(source, {**options, "mode": "r" if mode == "r" else None})
    if mode not in ("w", "w-", "x"):
        try:
            return _handle(origin, (), _native.open(origin.source).wait())
        except FileNotFoundError:
            if mode != "a":
                raise
    try:
        return Group(origin, (), _native.create_group(origin.source, mode == "a").wait())
    except FileExistsError as error:
        remedy = '`open` replaces nothing: use `mode="a"`, then `del` or `overwrite=True`'
        raise FileExistsError(f"{error}; {remedy}" if mode == "w" else str(error)) from None


def create(
    source: Source,
    shape: Lengths | None = None,
    dtype: DTypeLike | None = None,
    *,
    data: Any = None,
    chunks: Grid = None,
    shards: Grid = None,
    zarr_format: int | None = None,
    compressor: Codec | None = None,
    filters: Iterable[Codec] | None = None,
    order: Literal["C", "F"] | None = None,
    dimension_separator: Literal[".", "/"] | None = None,
    fill_value: Any = ...,
    dimension_names: Sequence[str] | None = None,
    attrs: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    exist_ok: bool = False,
    **options: Option,
) -> Array:
    """Creates an array.

    Args:
        dtype: Any of NumPy's but `object`. `str` and `bytes` hold items of any length.
        data: Values to store. They give the shape and the type if those are left out.
        chunks: Chosen for you if left out. -1 is a whole axis, and so is each axis that a mapping
            such as `{"time": 1}` leaves out.
        shards: Stores many chunks in each object of this shape. It implies Zarr v3.
        zarr_format: 2, the default, or 3.
        compressor: Such as `"zstd:3"` or `"blosc:lz4:5:bit"`, or a codec of numcodecs or
            zarr-python. None means the default, Blosc: `"none"` turns compression off.
        filters: Codecs that run before it, as such objects or as numcodecs' configurations.
        order: Of the values in a stored chunk.
        dimension_separator: What joins the coordinates in a chunk's key.
        fill_value: What unwritten items read as, or None to store none. If left out, it is NaN for
            floats, NaT for times, and otherwise zero, or in Zarr v2 None if there are dimension
            names.
        overwrite: Delete whatever is there first.
        exist_ok: Open the array that is there if it matches. Many workers may do so at once.
        options: Those of `open`.
    """
    origin = Origin.of(source, {**options, "zarr_format": zarr_format})
    _sources.check_destination(origin.source)
    new, data = describe(
        shape,
        dtype,
        origin.casting,
        data=data,
        chunks=chunks,
        shards=shards,
        compressor=compressor,
        filters=filters,
        order=order,
        dimension_separator=dimension_separator,
        fill_value=fill_value,
        dimension_names=dimension_names,
        attrs=attrs,
        overwrite=overwrite,
    )
    return _filled(
        Array(origin, (), _native.create_array(origin.source, new, exist_ok).wait()), data
    )


def create_group(
    source: Source, *, zarr_format: int | None = None, exist_ok: bool = False, **options: Option
) -> Group:
    """Creates an empty group, or with `exist_ok` opens the one that is there.

    It is in Zarr v2 unless `zarr_format` is 3, and what is created in it takes its format.
    """
    origin = Origin.of(source, {**options, "zarr_format": zarr_format})
    _sources.check_destination(origin.source)
    return Group(origin, (), _native.create_group(origin.source, exist_ok).wait())


def _handle(origin: Origin, path: tuple[str, ...], native: _native.Node) -> Array | Group:
    return (Array if native.facts() else Group)(origin, path, native)


def _label(node: Array | Group) -> str:
    if isinstance(node, Group):
        return ""
    try:
        return f" {node.shape} {node.dtype}"
    except NotImplementedError:  # NumPy lacks the type.
        return f" {node.shape} {node._spelling}"


def _filled(array: Array, data: Values | None) -> Array:
    if data is not None:
        array[tuple(map(slice, data.shape))] = data
    return array
