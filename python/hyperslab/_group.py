"""The handle on a group, and the functions that open and create."""

from __future__ import annotations

from collections.abc import ItemsView, Iterator, Mapping, Sequence, ValuesView
from typing import Any

from numpy.typing import DTypeLike

from hyperslab import _native
from hyperslab._array import Array, Lengths, lengths
from hyperslab._convert import convert
from hyperslab._dtypes import spell, to_native, to_numpy
from hyperslab._node import Node, Option, Origin, Source, to_json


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
        shape: Lengths,
        dtype: DTypeLike,
        *,
        chunks: Lengths | None = None,
        shards: Lengths | None = None,
        compressor: str | None = None,
        fill_value: Any = ...,
        dimension_names: Sequence[str] | None = None,
        attrs: Mapping[str, Any] | None = None,
        overwrite: bool = False,
        exist_ok: bool = False,
    ) -> Array:
        """Creates an array as `hyperslab.create` does, in this group's format, with any missing
        groups above it.
        """
        new = _new(
            shape, dtype, chunks, shards, compressor, fill_value, dimension_names, attrs, overwrite
        )
        native = self._change(_native.create_array((self._connected(), path), new, exist_ok))
        return Array(self._origin, (*self._path, path), native)

    def create_group(self, path: str, *, exist_ok: bool = False) -> Group:
        """Creates a group, with any missing groups above it."""
        native = self._change(_native.create_group((self._connected(), path), exist_ok))
        return Group(self._origin, (*self._path, path), native)

    def consolidate(self) -> None:
        """Writes consolidated metadata, so that all in the group opens with one request."""
        self._change(self._connected().consolidate())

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

    def _children(self) -> dict[str, Array | Group]:
        children = self._connected().children().wait()
        return {name: _handle(self._origin, (*self._path, name), node) for name, node in children}


def open(source: Source, **options: Option) -> Array | Group:
    """Opens the array, group or single file at a path, or a file, s3, http or https URL.

    Options include `anonymous`, `endpoint`, `read_only`, `strict` and `consolidated`.
    """
    origin = Origin.of(source, options)
    return _handle(origin, (), _native.open(origin.source).wait())


def create(
    source: Source,
    shape: Lengths,
    dtype: DTypeLike,
    *,
    chunks: Lengths | None = None,
    shards: Lengths | None = None,
    zarr_format: int | None = None,
    compressor: str | None = None,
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
        chunks: Chosen for you if left out.
        shards: Stores many chunks in each object of this shape. It implies Zarr v3.
        zarr_format: 2, the default, or 3.
        compressor: Such as `"zstd:3"`, `"blosc:lz4:5:bit"` or `"none"`; Blosc if left out.
        fill_value: What unwritten items read as, or None to store none. If left out, it is NaN for
            floats, NaT for times, and otherwise zero, or in Zarr v2 None if there are dimension
            names.
        overwrite: Delete whatever is there first.
        exist_ok: Open the array that is there if it matches. Many workers may do so at once.
        options: Those of `open`.
    """
    origin = Origin.of(source, {**options, "zarr_format": zarr_format})
    new = _new(
        shape, dtype, chunks, shards, compressor, fill_value, dimension_names, attrs, overwrite
    )
    return Array(origin, (), _native.create_array(origin.source, new, exist_ok).wait())


def create_group(
    source: Source, *, zarr_format: int | None = None, exist_ok: bool = False, **options: Option
) -> Group:
    """Creates an empty group, or with `exist_ok` opens the one that is there.

    It is in Zarr v2 unless `zarr_format` is 3, and what is created in it takes its format.
    """
    origin = Origin.of(source, {**options, "zarr_format": zarr_format})
    return Group(origin, (), _native.create_group(origin.source, exist_ok).wait())


def _handle(origin: Origin, path: tuple[str, ...], native: _native.Node) -> Array | Group:
    return (Array if native.facts() else Group)(origin, path, native)


def _new(
    shape: Lengths,
    dtype: DTypeLike,
    chunks: Lengths | None,
    shards: Lengths | None,
    compressor: str | None,
    fill_value: Any,
    dimension_names: Sequence[str] | None,
    attrs: Mapping[str, Any] | None,
    overwrite: bool,
) -> _native._NewArray:
    spelling = spell(dtype)
    if fill_value is not None and fill_value is not ...:
        fill_value = to_native(spelling, convert(fill_value, to_numpy(spelling)))
    if isinstance(dimension_names, str):
        raise TypeError(f"`dimension_names` takes a name for each axis: [{dimension_names!r}]")
    return {
        "shape": lengths(shape),
        "data_type": spelling,
        "chunks": None if chunks is None else lengths(chunks),
        "shards": None if shards is None else lengths(shards),
        "compressor": compressor,
        "fill_value": fill_value,
        "dimension_names": None if dimension_names is None else list(dimension_names),
        "attributes": to_json(attrs or {}),
        "overwrite": overwrite,
    }
