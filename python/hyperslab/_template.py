"""Lets xarray describe a new dataset in a store in memory, which the engine then copies.

So every key of `encoding`, and every attribute, means what it means to xarray's own writer.
"""

from __future__ import annotations

import json
import warnings
from collections.abc import Callable, Hashable, Mapping
from math import prod
from typing import Any

import numpy as np
import xarray as xr
import zarr
from xarray.backends import ZarrStore
from xarray.conventions import encode_cf_variable
from zarr.storage import MemoryStore, StorePath

from hyperslab._dtypes import Values
from hyperslab._xarray import PreferredChunks

CODECS = ("filters", "serializer", "compressors")
TEXT = np.dtype(object, metadata={"element_type": str})
"""xarray's type for text of any length."""
SMALL_CHUNK_BYTES = 64 << 10
MAX_SMALL_CHUNK_ROWS = 4096


class Template:
    """The metadata of a dataset, and its variables' values as they are to be stored."""

    def __init__(
        self,
        dataset: xr.Dataset,
        encoding: Mapping[Any, Mapping[str, Any]],
        zarr_format: int | None,
        append_dim: str | None,
    ) -> None:
        dataset = dataset.copy()
        for name, own in encoding.items():
            if zarr_format == 2 and own.get("shards"):
                raise ValueError(
                    f"Zarr v2 has no shards; take them out of the `encoding` of {name}"
                )
            _check_grid(name, own, dataset.variables[name].dims)
            dataset.variables[name].encoding = dict(own)
        variables = dataset.variables
        for name, variable in variables.items():
            _unpack_codecs(name, variable)
            _fit_grid(variable, keeps_shards=zarr_format != 2)
        # It takes the format of the codecs, and the engine converts it if another is wanted.
        formats = {name: _format_of(variable.encoding) for name, variable in variables.items()}
        stated = [formats[name] for name in encoding if formats[name]]
        own_format = max(filter(None, stated or formats.values()), default=zarr_format or 2)
        for name in variables.keys() - encoding.keys():
            for key in (*CODECS, "shards") if formats[name] not in (None, own_format) else ():
                variables[name].encoding.pop(key, None)

        def prepare(name: Hashable, variable: xr.Variable[Any, Any]) -> xr.Variable[Any, Any]:
            variable = variable.to_base_variable()
            _free_lengths(variable, grows=append_dim in variable.dims)
            if append_dim in variable.dims:
                _chunk_for_growth(variable, str(append_dim))
            _guard_range(name, variable)
            _guard_length(name, variable)
            return variable

        self.values: dict[str, Any] = {}
        self._objects: dict[str, Any] = {}
        fixed = [name for name, variable in variables.items() if append_dim not in variable.dims]
        self._stored = set(fixed) if append_dim else set()
        memory = MemoryStore(self._objects)
        dataset.dump_to_store(
            ZarrStore.open_group(memory, mode="w", zarr_format=own_format, safe_chunks=False),
            writer=self,
            encoding={name: variables[name].encoding for name in encoding},
            encoder=lambda all_, attrs: ({n: prepare(n, it) for n, it in all_.items()}, attrs),
        )

    def add(self, values: Any, array: zarr.Array[Any], region: object = None) -> None:
        """xarray calls this with each variable's encoded values."""
        self.values[array.path] = values
        if array.path in self._stored:
            array[...] = np.asarray(values)

    def objects(self) -> list[tuple[str, bytes]]:
        """For an append they have the values of what does not grow."""
        return [(key, buffer.to_bytes()) for key, buffer in self._objects.items()]


def _unpack_codecs(name: Hashable, variable: xr.Variable[Any, Any]) -> None:
    """Turns what the backend carries into xarray's keys, unless the caller has set those."""
    encoding = variable.encoding
    carrier = encoding.get("preferred_chunks")
    if not isinstance(carrier, PreferredChunks) or carrier.document is None:
        return
    try:
        source = zarr.Array.from_dict(StorePath(MemoryStore()), json.loads(carrier.document))
    except (KeyError, TypeError, ValueError) as error:
        warnings.warn(f"{name!r} gets the default codecs: {error}", stacklevel=4)
        return
    if _format_of(encoding) in (None, source.metadata.zarr_format):
        encoding.setdefault("compressors", source.compressors)
        # These depend on the rank and on the type.
        if (source.ndim, source.dtype) == (variable.ndim, encoding.get("dtype", variable.dtype)):
            encoding.setdefault("filters", source.filters)
            if source.serializer is not None:
                encoding.setdefault("serializer", source.serializer)


def _format_of(encoding: dict[str, Any]) -> int | None:
    """The format that an encoding implies, if any."""
    codecs = [encoding.get(key) for key in CODECS]
    codecs = [it for each in codecs for it in (each if isinstance(each, list | tuple) else [each])]
    if any(hasattr(it, "codec_id") or (isinstance(it, dict) and "id" in it) for it in codecs):
        return 2
    is_v3 = encoding.get("shards") or any(it not in (None, "auto") for it in codecs)
    return 3 if is_v3 else None


def _check_grid(name: Hashable, encoding: Mapping[str, Any], dims: tuple[Hashable, ...]) -> None:
    """Refuses a caller's lengths that would be dropped, or fail without naming the variable."""
    chunks, shards = encoding.get("chunks"), encoding.get("shards")
    # zarr-python also takes the shards' lengths in a dict, beside the place of their index.
    shards = shards.get("shape", shards) if isinstance(shards, Mapping) else shards
    remedy = f"give a tuple with a length for each of {dims}"
    if isinstance(chunks, Mapping):
        raise ValueError(f"{name!r}: its encoding has the `chunks` {chunks}; {remedy}")
    if not isinstance(shards, Mapping | list | tuple):
        return
    if isinstance(shards, Mapping) or len(shards) != len(dims):
        raise ValueError(f"{name!r}: its encoding has the `shards` {shards}; {remedy}")
    if isinstance(chunks, list | tuple) and len(chunks) == len(dims):
        for dimension, chunk, shard in zip(dims, chunks, shards, strict=True):
            is_plain = isinstance(chunk, int) and isinstance(shard, int)
            if is_plain and min(chunk, shard) > 0 and shard % chunk:
                problem = f"chunks of {chunk} do not divide shards of {shard} along {dimension!r}"
                raise ValueError(f"{name!r}: {problem}; {shard + -shard % chunk} would fit")


def _fit_grid(variable: xr.Variable[Any, Any], *, keeps_shards: bool) -> None:
    """Drops lengths that date from another rank, and takes Dask's blocks however uneven."""
    encoding = variable.encoding
    for key in "chunks", "shards":
        if isinstance(encoding.get(key), list | tuple) and len(encoding[key]) != variable.ndim:
            del encoding[key]
    if not keeps_shards:
        encoding.pop("shards", None)
    if variable.chunks and not encoding.get("chunks"):
        blocks = [max(*lengths, 1) for lengths in variable.chunks]
        shards = encoding.get("shards")
        if isinstance(shards, int | list | tuple):
            blocks = np.gcd(blocks, shards).tolist()
        encoding["chunks"] = tuple(blocks)


def _free_lengths(variable: xr.Variable[Any, Any], *, grows: bool) -> None:
    """Keeps text from being stored at the length of the longest that is at hand."""
    kind = np.dtype(variable.encoding.get("dtype", variable.dtype)).kind
    if kind == "T" or (kind == "U" and grows and "dtype" not in variable.encoding):
        variable.encoding.pop("dtype", None)
        variable.data = variable.data.astype(TEXT)


def _chunk_for_growth(variable: xr.Variable[Any, Any], dimension: str) -> None:
    """Gives small rows a chunk that has room for later ones."""
    encoding = variable.encoding
    if not encoding.get("chunks") and not encoding.get("shards"):
        row = prod(length for name, length in variable.sizes.items() if name != dimension)
        rows = min(SMALL_CHUNK_BYTES // max(row * variable.dtype.itemsize, 1), MAX_SMALL_CHUNK_ROWS)
        if rows > variable.sizes[dimension]:
            sizes = {**variable.sizes, dimension: rows}
            encoding["chunks"] = tuple(max(length, 1) for length in sizes.values())


def _guard_range(name: Hashable, variable: xr.Variable[Any, Any]) -> None:
    """Refuses values that xarray would wrap around, or mask, as it packs them into integers."""
    encoding = variable.encoding
    stored = np.dtype(encoding.get("dtype", variable.dtype))
    scale, offset = encoding.get("scale_factor", 1), encoding.get("add_offset", 0)
    is_scaled = bool({"scale_factor", "add_offset"} & encoding.keys())
    clock = {key: encoding[key] for key in ("units", "calendar") if key in encoding}
    is_time = variable.dtype.kind in ("MmO" if clock else "Mm")
    if stored.kind not in "iu" or not (is_time or variable.dtype.kind in "iuf"):
        return
    if not is_scaled and stored == (np.int64 if is_time else variable.dtype):
        return
    kind = {"true": "u", "false": "i"}.get(encoding.get("_Unsigned", ""), stored.kind)
    limits = np.iinfo(f"{kind}{stored.itemsize}")
    known = {**variable.attrs, **encoding}
    masks = [known[key] for key in ("_FillValue", "missing_value") if known.get(key) is not None]
    dimensions = variable.dims

    def check(values: Values) -> Values:
        numbers = _counts(dimensions, values, clock) if is_time else values
        packed = np.round((numbers.astype(float) - offset) / scale if is_scaled else numbers)
        fits = (limits.min <= packed) & (packed < limits.max + 1) | np.isnan(packed) & bool(masks)
        # Without a scale, a number that equals a mask is meant as one.
        for mask in np.hstack(masks) if masks and is_scaled else ():
            fits &= (packed - mask) % 2.0**limits.bits != 0
        if not np.all(fits):
            at = np.argmin(fits)
            remedy = "a wider `dtype`, or " + ("other `units`" if is_time else "another scale")
            remedy = "a `_FillValue`" if np.isnan(packed.flat[at]) else remedy
            packing = "" if is_time else f" with scale {scale} and offset {offset}"
            problem = f"{values.flat[at]} does not fit {limits.dtype}{packing}"
            if limits.min <= packed.flat[at] <= limits.max:
                problem += ", where it would read as missing"
            raise ValueError(f"{name!r}: {problem}; give its encoding {remedy}")
        return values

    _guard(variable, check)


def _guard_length(name: Hashable, variable: xr.Variable[Any, Any]) -> None:
    """Refuses text of any length that xarray would cut to the length in its encoding."""
    stored = np.dtype(variable.encoding.get("dtype", variable.dtype))
    # "S1" asks for arrays of characters, and a type without a length takes any.
    if variable.dtype.kind not in "OT" or stored.kind not in "SU" or stored.itemsize <= 1:
        return
    length = stored.itemsize // np.dtype((stored.type, 1)).itemsize

    def check(values: Values) -> Values:
        for item in np.ravel(values):
            if isinstance(item, str | bytes) and len(item) > length:
                problem = f"{item!r:.80} does not fit {stored}"
                raise ValueError(f"{name!r}: {problem}; take `dtype` out of its encoding")
        return values

    _guard(variable, check)


def _guard(variable: xr.Variable[Any, Any], check: Callable[[Values], Values]) -> None:
    """Checks values that are in memory now, and Dask's when they are computed."""
    if variable.chunks:
        variable.data = variable.data.map_blocks(check, meta=variable.data._meta)
    else:
        check(variable.values)


def _counts(dimensions: tuple[Hashable, ...], times: Values, clock: dict[str, Any]) -> Values:
    """What xarray counts for times before it narrows the type, or NaN if they are missing."""
    wide = xr.Variable(dimensions, times, encoding={**clock, "dtype": np.dtype(np.int64)})
    counts = encode_cf_variable(wide).values
    return np.where(counts == np.iinfo(np.int64).min, np.nan, counts)
