"""Writes xarray's datasets: a new one, a region, or an append."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import accumulate
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd  # type: ignore[import-untyped]
import xarray as xr

from hyperslab import _native
from hyperslab._array import Array
from hyperslab._batches import as_index, simplest
from hyperslab._dataset import Appended, Claim, Dataset, open_dataset
from hyperslab._dtypes import Values
from hyperslab._indexing import Pick, Shape
from hyperslab._node import Origin, new_stamp
from hyperslab._sources import Option, Source, bridge_of
from hyperslab._template import Template
from hyperslab._xarray import expand_home

Region: TypeAlias = Mapping[str, slice | Literal["auto"]] | Literal["auto"]
Write: TypeAlias = Callable[[list[Pick], Values], None]

SINGLE_FILES = (".npy", ".npz", ".safetensors", ".zip")


def to_zarr(
    dataset: xr.Dataset | xr.DataArray,
    url: Source,
    append_dim: str | None = None,
    region: Region | None = None,
    encoding: Mapping[Any, Mapping[str, Any]] | None = None,
    zarr_format: int | None = None,
    storage_options: Mapping[str, Option] | None = None,
    *,
    mode: Literal["w", "w-", "a", "a-", "r+"] | None = None,
    ascending: bool = False,
    compute: bool = True,
) -> Any:
    """Creates a dataset, writes a region of one, or appends to one.

    Dask's workers write their own blocks, which may have any sizes.

    Args:
        append_dim: Append along it, whole or invisibly, and create the dataset if need be. Many
            processes may do so at once, and it is safe to repeat. It returns an `Appended`.
        region: For some dimensions, a slice of positions, or `"auto"` to go by the labels.
        encoding: As in xarray, for a dataset that is created. One that exists keeps its own.
        zarr_format: 2 or 3. Without it, that of the group above, of the encoding, or else 2.
        storage_options: The options of `hyperslab.open`.
        mode: `"w"` deletes what is there first. xarray's other modes change nothing.
        ascending: Fail unless the appended labels ascend, also from the last that is there.
        compute: With False, Dask's blocks are written only when the result is computed.
    """
    dataset = dataset.to_dataset() if isinstance(dataset, xr.DataArray) else dataset
    url, options = expand_home(url), {**(storage_options or {})}
    _check_arguments(dataset, append_dim, region, encoding or {}, mode)
    if (ascending and append_dim is None) or (not compute and append_dim is not None):
        raise ValueError("`ascending` is only for an append, and `compute=False` is not for one")

    def create() -> Template:
        if isinstance(url, str | os.PathLike) and os.fsdecode(url).lower().endswith(SINGLE_FILES):
            raise ValueError("`to_zarr` writes no single file; write a store, and `copy` that")
        template = Template(dataset, encoding or {}, zarr_format, append_dim)
        source = Origin.of(url, {"zarr_format": zarr_format, **options}).source
        stated = [name for name, own in (encoding or {}).items() if "units" in own]
        _native.create_like(template.objects(), source, mode == "w", append_dim, stated).wait()
        return template

    def existing() -> Dataset:
        found = open_dataset(url, **options)
        if zarr_format not in (None, found.group.zarr_format):
            problem = f"it is Zarr v{found.group.zarr_format}; leave `zarr_format` out"
            raise ValueError(f"{found.group._place()}: {problem}")
        return found

    if region is not None:
        return _write_region(_decoded(dataset), existing(), region, compute)
    if append_dim is None:
        values = create().values
        group = existing().group
        if getattr(url, "supports_consolidated_metadata", True):
            group.consolidate()
        arrays: dict[str, Any] = dict(group.items())
        writes = [
            (_unshared(it, arrays[name]), partial(_assign, arrays[name], None))
            for name, it in values.items()
        ]
        return _store(writes, compute)
    target = None
    with suppress(FileNotFoundError):
        target = existing()
        _check_dimensions(dataset, target)
    # Until it has rows, another creator may be at work, or may have died.
    if target is None or not target.dimensions.get(append_dim):
        create()
        target = existing()
    return _append(_decoded(dataset), target, append_dim, ascending)


def _check_arguments(
    dataset: xr.Dataset,
    append_dim: str | None,
    region: Region | None,
    encoding: Mapping[Any, object],
    mode: str | None,
) -> None:
    if not isinstance(dataset, xr.Dataset):
        raise TypeError(f"`to_zarr` takes a Dataset of xarray, not a {type(dataset).__name__}")
    for name in dataset.variables:
        if not isinstance(name, str) or not name or "/" in name:
            raise ValueError(f"{name!r} cannot name an array; `rename` it to text without a slash")
    if unknown := [name for name in encoding if name not in dataset.variables]:
        raise KeyError(f"`encoding` names {unknown}, which the dataset lacks")
    if region is not None and (append_dim is not None or encoding):
        raise ValueError("a `region` goes with neither `append_dim` nor `encoding`")
    if append_dim is not None and append_dim not in dataset.dims:
        raise ValueError(f"there is no dimension {append_dim!r}; add it with `expand_dims`")
    if append_dim is not None and append_dim not in dataset.variables:
        raise ValueError(f"an append needs labels; give {append_dim!r} some with `assign_coords`")
    modes = ("w", "w-") if append_dim is None and region is None else ("a", "a-", "r+")
    if mode not in (None, *modes):
        kinds = '"w" and "w-" create; "a", "a-" and "r+" go with `append_dim` or `region`'
        raise ValueError(f"the mode {mode!r} does not fit this call: {kinds}")


def _decoded(dataset: xr.Dataset) -> xr.Dataset:
    """In physical units, even if it was opened without decoding."""
    return xr.decode_cf(dataset, concat_characters=False, decode_coords=False)


def _append(dataset: xr.Dataset, target: Dataset, dimension: str, ascending: bool) -> Appended:
    variables = _aligned(dataset, target)
    labels = variables.pop(dimension).values
    rows = {name: it for name, it in variables.items() if dimension in it.dims}
    for name, variable in variables.items():
        _check_lengths(name, variable, target, {dimension: len(labels)})
        if name not in rows and name in dataset.coords:
            _check_coordinate(name, variable, target)
    lazy = {}
    for name, variable in rows.items():
        if variable.chunks is not None:
            starts = [
                target.dimensions[dimension] if it == dimension else 0 for it in variable.dims
            ]
            place: list[Pick] = [
                range(at, at + n) for at, n in zip(starts, variable.shape, strict=True)
            ]
            lazy[name] = _unshared(variable.data, target.group[name], place)
    eager = {name: it.values for name, it in rows.items() if name not in lazy}
    claim = Claim(target, dimension, labels, eager, lazy, ascending=ascending)
    if not claim.is_complete:
        try:
            _store([(it, partial(claim.write, name)) for name, it in lazy.items()], compute=True)
        except BaseException as error:
            error.add_note(
                "This append is pending, and holds back later rows. Run it again, or give it up: "
                "see `pending_appends` and `abandon` of `hyperslab.open_dataset(url)`."
            )
            raise
    return claim.commit()


def _write_region(dataset: xr.Dataset, target: Dataset, region: Region, compute: bool) -> Any:
    variables = _aligned(dataset, target)
    if isinstance(region, str) and region == "auto":
        region = {str(dimension): "auto" for dimension in dataset.dims}
    if not isinstance(region, Mapping):
        raise TypeError(f'`region` is "auto", or a dict of dimensions, not {region!r}')
    picks = {name: _locate(dataset, target, name, part) for name, part in region.items()}
    lengths = {dimension: len(pick) for dimension, pick in picks.items()}
    writes: list[tuple[Any, Write]] = []
    for name, variable in variables.items():
        _check_lengths(name, variable, target, lengths)
        if not picks or picks.keys() & set(variable.dims):
            if name in dataset.dims:
                continue
            array: Any = target.group[name]
            place = [picks.get(str(it), range(length)) for it, length in variable.sizes.items()]
            if variable.chunks is None:
                # All are packed first, so that a value that does not fit changes nothing.
                writes.append(
                    (target._encode(name, variable.values), partial(_assign, array, place))
                )
            else:
                blocks = _unshared(variable.data, array, place)
                writes.append((blocks, partial(_pack, target, name, array, place)))
        elif name in dataset.coords:
            _check_coordinate(name, variable, target)
        else:
            problem = f"{name!r} has none of the region's dimensions {list(picks)}"
            raise ValueError(f"{problem}; leave it out with `drop_vars`")
    return _store(writes, compute)


def _locate(dataset: xr.Dataset, target: Dataset, dimension: str, part: object) -> Pick:
    if dimension not in dataset.dims:
        raise ValueError(f"the region names {dimension!r}, but there are {list(dataset.dims)}")
    whole = range(target.dimensions[dimension])
    if isinstance(part, slice) and part.step in (None, 1):
        return whole[part]
    if not (isinstance(part, str) and part == "auto"):
        raise ValueError(f'a region has slices without a step, or "auto", not {part!r}')
    if dimension not in dataset.variables:
        return whole
    labels = dataset[dimension].values
    for stored, given in _spellings(dimension, labels, target):
        rows, missing = pd.Index(stored).get_indexer_non_unique(pd.Index(given))
        if not len(missing):
            if len(rows) > len(given) or len(np.unique(rows)) < len(rows):
                raise ValueError(f"a label of {dimension!r} occurs twice; give a slice for it")
            return simplest(rows)
    problem = f"{dimension!r} has no label {labels[missing[0]]}; add new ones with `append_dim`"
    raise KeyError(f"{target.group._place()}: {problem}")


def _spellings(name: str, values: Values, target: Dataset) -> Iterator[tuple[Values, Values]]:
    """The store's values with the given ones: decoded, and then packed, since either may round."""
    decoded = target.read(name).values
    yield decoded, values
    with suppress(TypeError, ValueError):
        array: Any = target.group[name]
        yield array[tuple(map(slice, decoded.shape))], target._encode(name, values)


def _aligned(dataset: xr.Dataset, target: Dataset) -> dict[str, xr.Variable[Any, Any]]:
    """The variables with their axes in the store's order."""
    _check_dimensions(dataset, target)
    variables, known = {}, {**target.coordinates, **target.variables}
    for name, variable in dataset.variables.items():
        if not isinstance(name, str) or name not in known:
            problem = f"it lacks {name!r}; leave that out with `drop_vars`, or create it first"
            raise ValueError(f"{target.group._place()}: {problem}")
        # Only times are converted. Other numbers would keep their size and change their meaning.
        given, stored = variable.attrs.get("units"), target.group[name].attrs.get("units")
        if given and stored and given != stored and variable.dtype.kind in "iufc":
            raise _misfit(target, name, "the `units`", given, stored)
        variables[name] = (
            variable if variable.dims == known[name] else variable.transpose(*known[name])
        )
    return variables


def _check_dimensions(dataset: xr.Dataset, target: Dataset) -> None:
    for name, known in {**target.coordinates, **target.variables}.items():
        given = dataset.variables[name].dims if name in dataset.variables else known
        # An array that another creator has just begun has no names yet.
        if all(known) and sorted(known) != sorted(map(str, given)):
            raise _misfit(target, name, "the dimensions", given, known)


def _check_lengths(
    name: str, variable: xr.Variable[Any, Any], target: Dataset, lengths: Mapping[str, int]
) -> None:
    known: dict[Hashable, int] = {**target.dimensions, **lengths}  # type: ignore[dict-item]
    shape = tuple(known[dimension] for dimension in variable.dims)
    if variable.shape != shape:
        raise _misfit(target, name, "the shape", variable.shape, shape)


def _check_coordinate(name: str, variable: xr.Variable[Any, Any], target: Dataset) -> None:
    """Values on another grid would lie at the wrong places, with nothing to show it."""
    pairs = _spellings(name, variable.values, target) if variable.ndim else None
    over: Any = partial(xr.Variable, variable.dims)
    if pairs and not any(over(stored).equals(over(given)) for stored, given in pairs):
        problem = f"the coordinate {name!r} has other values, and this call would not write it"
        remedy = "bring the data to its grid, or leave it out with `drop_vars`"
        raise ValueError(f"{target.group._place()}: {problem}; {remedy}")


def _misfit(target: Dataset, name: str, what: str, given: object, wanted: object) -> ValueError:
    problem = f"the values of {name!r} have {what} {given!r}, but need {wanted!r}"
    return ValueError(f"{target.group._place()}: {problem}")


def _unshared(values: Any, array: Any, place: list[Pick] | None = None) -> Any:
    """A store of zarr-python's cannot merge workers' writes, so there no blocks share a chunk."""
    if not hasattr(values, "__dask_graph__") or not bridge_of(array._origin.source):
        return values
    picks, blocks = place or [range(length) for length in values.shape], []
    for lengths, pick, step in zip(values.chunks, picks, array.shards or array.chunks, strict=True):
        # Listed rows may lie in any chunk, so they stay in one block.
        cuts = set()
        if isinstance(pick, range):
            cuts = {max(end - (pick.start + end) % step, 0) for end in accumulate(lengths[:-1])}
        blocks.append(tuple(np.diff([0, *sorted(cuts - {0}), len(pick)]).tolist()))
    return values.rechunk(tuple(blocks))


def _assign(array: Array, place: list[Pick] | None, picks: list[Pick], values: Values) -> None:
    """The picks count within `place`."""
    if place is not None:
        picks = [outer[as_index(inner)] for outer, inner in zip(place, picks, strict=True)]
    array.oindex[*map(as_index, picks), ...] = values


def _pack(
    target: Dataset, name: str, array: Array, place: list[Pick], picks: list[Pick], values: Values
) -> None:
    _assign(array, place, picks, target._encode(name, values))


class BlockWriter:
    """What Dask assigns a variable's blocks to."""

    def __init__(self, shape: Shape, write: Write) -> None:
        self._shape, self._write, self._token = shape, write, new_stamp()

    def __setitem__(self, key: tuple[slice, ...], values: Values) -> None:
        self._write([range(n)[part] for n, part in zip(self._shape, key, strict=True)], values)

    def __dask_tokenize__(self) -> str:
        return self._token


def _store(writes: Iterable[tuple[Any, Write]], compute: bool) -> Any:
    """Writes what is in memory, and then lets Dask write the rest in one graph."""
    sources, writers = [], []
    for values, write in writes:
        if hasattr(values, "__dask_graph__"):
            sources.append(values)
            writers.append(BlockWriter(values.shape, write))
        else:
            values = np.asarray(values)
            write([range(length) for length in values.shape], values)
    if not sources and compute:
        return None
    import dask.array
    from dask.delayed import delayed

    stored = dask.array.store(sources, writers, lock=False, compute=compute) if sources else None  # type: ignore[arg-type]
    return None if compute else delayed(_discard)(stored)


def _discard(_: object) -> None:
    pass
