"""The xarray backend, which `engine="hyperslab"` selects."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from xarray import Dataset, DataTree, Variable
from xarray.backends import (
    AbstractDataStore,
    BackendArray,
    BackendEntrypoint,
    StoreBackendEntrypoint,
)
from xarray.backends.zarr import FillValueCoder
from xarray.core import indexing

from hyperslab import _group, _native
from hyperslab._array import Array, Indexable
from hyperslab._group import Group
from hyperslab._sources import Option

DIMENSIONS = "_ARRAY_DIMENSIONS"


class PreferredChunks(dict[str, int]):
    """Carries an array's codecs under a key of `encoding` that xarray's writer always drops.

    Under the keys for codecs, it would refuse those of Zarr v2 for the v3 that it writes by
    default. A key of ours it would refuse in its argument `encoding`.
    """

    document: str | None = None
    """The array's metadata, without attributes."""


class Backend(BackendEntrypoint):
    """Opens a group as `xarray.open_zarr` does. `storage_options` are `hyperslab.open`'s."""

    description = "Open Zarr groups on disk, S3 and HTTP with hyperslab"
    supports_groups = True

    def open_dataset(
        self,
        filename_or_obj: Any,
        *,
        mask_and_scale: Any = True,
        decode_times: Any = True,
        concat_characters: Any = True,
        decode_coords: Any = True,
        drop_variables: str | Iterable[str] | None = None,
        use_cftime: Any = None,
        decode_timedelta: Any = None,
        group: str | None = None,
        consolidated: bool | None = None,
        storage_options: Mapping[str, Option] | None = None,
    ) -> Dataset:
        return _dataset(
            _open(filename_or_obj, group, consolidated, storage_options)._unwrapped(),
            drop_variables,
            mask_and_scale=mask_and_scale,
            decode_times=decode_times,
            concat_characters=concat_characters,
            decode_coords=decode_coords,
            use_cftime=use_cftime,
            decode_timedelta=decode_timedelta,
        )

    def open_groups_as_dict(
        self,
        filename_or_obj: Any,
        *,
        drop_variables: str | Iterable[str] | None = None,
        group: str | None = None,
        consolidated: bool | None = None,
        storage_options: Mapping[str, Option] | None = None,
        **decoders: Any,
    ) -> dict[str, Dataset]:
        # As in xarray's own backends, paths are relative if a group was named.
        found = [
            ("." if group else "/", _open(filename_or_obj, group, consolidated, storage_options))
        ]
        for path, parent in found:
            prefix = "" if path == "." else f"{path.rstrip('/')}/"
            children = parent.items()
            found += [(prefix + n, each) for n, each in children if isinstance(each, Group)]
        return {path: _dataset(each, drop_variables, **decoders) for path, each in found}

    def open_datatree(self, filename_or_obj: Any, **arguments: Any) -> DataTree:
        return DataTree.from_dict(self.open_groups_as_dict(filename_or_obj, **arguments))


def expand_home(source: Any) -> Any:
    """As xarray's own backends do."""
    is_home = isinstance(source, str | os.PathLike) and os.fsdecode(source).startswith("~")
    return Path(source).expanduser() if is_home else source


def _open(
    source: Any, path: str | None, consolidated: bool | None, options: Mapping[str, Option] | None
) -> Group:
    source, options = expand_home(source), {"consolidated": consolidated, **(options or {})}
    try:
        node = _group.open(source, **options)
    except FileNotFoundError:
        if not path:
            raise
        # The folders above a group need not be groups.
        node, path = _group.open(source, **{**options, "node": path}), None
    if path and isinstance(node, Group):
        try:
            node = node[path]
        except KeyError as error:
            raise FileNotFoundError(str(error.__cause__)) from None
    if not isinstance(node, Group):
        raise TypeError(f"a dataset is a group, but this is an array: {node!r}")
    return node


def _dataset(group: Group, drop: str | Iterable[str] | None, **decoders: Any) -> Dataset:
    store = Store(group, {drop} if isinstance(drop, str) else set(drop or ()))
    return StoreBackendEntrypoint().open_dataset(store, **decoders)


class Store(AbstractDataStore):
    def __init__(self, group: Group, dropped: set[str]) -> None:
        self._group = group
        self._dropped = dropped

    def get_attrs(self) -> dict[str, Any]:
        return _visible(self._group.attrs)

    def get_variables(self) -> dict[str, Variable[Any, Any]]:
        return {
            name: _variable(name, node)
            for name, node in self._group.items()
            if isinstance(node, Array) and name not in self._dropped
        }


def _visible(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """Without those that NCZarr keeps for itself."""
    return {name: attrs[name] for name in attrs if not name.lower().startswith("_nc")}


def _variable(name: str, array: Array) -> Variable[Any, Any]:
    dimensions = array.dimension_names if array.ndim else ()
    is_v2 = array.zarr_format != 3
    if dimensions is None or not (is_v2 or all(dimensions)):
        remedy = f"set its attribute {DIMENSIONS}" if is_v2 else "create it with `dimension_names`"
        raise ValueError(
            f"{array!r} has no name for each dimension, which xarray needs: "
            f"{remedy}, or pass drop_variables=[{name!r}]"
        )
    attrs = _visible(array.attrs)
    preferred = PreferredChunks(zip(dimensions, array.shards or array.chunks, strict=True))
    encoding: dict[str, Any] = {"chunks": array.chunks, "preferred_chunks": preferred}
    if is_v2:
        attrs.pop(DIMENSIONS, None)
        if (fill_value := array.fill_value) is not None:
            attrs["_FillValue"] = fill_value
    else:
        encoding |= {"shards": array.shards, "fill_value": array.fill_value}
        if "_FillValue" in attrs:
            attrs["_FillValue"] = FillValueCoder.decode(attrs["_FillValue"], array.dtype)
    if document := _native.metadata_document(array._connected()):
        preferred.document = json.dumps({**json.loads(document), "attributes": {}})
    if array.dtype.kind == "T":
        encoding["dtype"] = array.dtype
    return Variable(dimensions, indexing.LazilyIndexedArray(Lazy(array)), attrs, encoding)


class Lazy(BackendArray):
    def __init__(self, array: Array) -> None:
        self._array = array
        self.shape = array.shape
        self.dtype = array.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        view, arrange = self._plan(key)
        return arrange(view[*key.tuple, ...])

    async def async_getitem(self, key: indexing.ExplicitIndexer) -> Any:
        view, arrange = self._plan(key)
        return arrange(await view.read((*key.tuple, ...)))

    def _plan(self, key: indexing.ExplicitIndexer) -> tuple[Indexable, Callable[[Any], Any]]:
        if not isinstance(key, indexing.VectorizedIndexer):
            return self._array.oindex, lambda values: values
        # xarray wants the axes of index arrays first. NumPy leaves them in place if adjacent.
        at = [i for i, entry in enumerate(key.tuple) if not isinstance(entry, slice)]
        place = at[0] if at and at[-1] - at[0] < len(at) else 0
        count = np.ndim(key.tuple[at[0]]) if at else 0
        return self._array, lambda v: np.moveaxis(v, range(place, place + count), range(count))
