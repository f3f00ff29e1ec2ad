"""Checks the description of a new array, and spells it for the native half."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

import numpy as np
from numpy.typing import DTypeLike

from hyperslab import _axes, _native
from hyperslab._axes import Lengths, NamedLengths
from hyperslab._codecs import Codec, compressor_text, filter_texts
from hyperslab._convert import convert
from hyperslab._dtypes import Values, from_any, spell, to_native, to_numpy
from hyperslab._node import to_json

Grid: TypeAlias = NamedLengths | Iterable[int | None] | Literal["auto"] | None


class Settings(TypedDict, total=False):
    """The keywords that `hyperslab.create` describes."""

    data: Any
    chunks: Grid
    shards: Grid
    compressor: Codec | None
    filters: Iterable[Codec] | None
    order: Literal["C", "F"] | None
    dimension_separator: Literal[".", "/"] | None
    fill_value: Any
    dimension_names: Sequence[str] | None
    attrs: Mapping[str, Any] | None
    overwrite: bool


def describe(
    shape: Lengths | None, dtype: DTypeLike | None, casting: str, /, **given: Unpack[Settings]
) -> tuple[_native._NewArray, Values | None]:
    """Gives the array's values too. They are converted first, so that bad ones leave nothing."""
    if unknown := sorted(given.keys() - Settings.__optional_keys__):
        known = ", ".join(Settings.__annotations__)
        raise TypeError(f"`create` has no keyword `{unknown[0]}`; it has {known} and exist_ok")
    data, names = given.get("data"), given.get("dimension_names")
    if data is not None and dtype is None:
        data, dtype = from_any(data)
    spelling = spell(np.float64 if dtype is None else dtype)
    values = None if data is None else convert(data, to_numpy(spelling), casting)
    if shape is None and values is not None:
        shape = values.shape
    if shape is None:
        raise TypeError("give `shape` and `dtype`, or `data`")
    lengths = _axes.lengths(shape)
    if values is not None:
        try:
            values = np.broadcast_to(values, lengths)
        except ValueError:
            problem = f"`data` of shape {values.shape} does not fit the shape {tuple(lengths)}"
            raise ValueError(problem) from None

    fill_value = given.get("fill_value", ...)
    if fill_value is not None and fill_value is not ...:
        fill_value = to_native(spelling, convert(fill_value, to_numpy(spelling), casting))
    if isinstance(names, str):
        raise TypeError(f"`dimension_names` takes a name for each axis: [{names!r}]")
    names = None if names is None else list(names)
    order, separator = given.get("order"), given.get("dimension_separator")
    if order not in (None, "C", "F"):
        raise ValueError(f'`order` is "C" or "F", not {order!r}')
    if separator not in (None, ".", "/"):
        raise ValueError(f'`dimension_separator` is "." or "/", not {separator!r}')
    if isinstance(shards := given.get("shards"), str | bool):
        raise ValueError(f"`shards` takes lengths, or None for no shards, not {shards!r}")
    chunks = _axes.grid(given.get("chunks"), names, lengths)
    new: _native._NewArray = {
        "shape": lengths,
        "data_type": spelling,
        "chunks": chunks,
        "shards": _axes.grid(shards, names, lengths, chunks),
        "compressor": compressor_text(given.get("compressor")),
        "filters": filter_texts(given.get("filters"), spelling),
        "is_fortran": None if order is None else order == "F",
        "separator": separator,
        "fill_value": fill_value,
        "dimension_names": names,
        "attributes": to_json(given.get("attrs") or {}),
        "overwrite": given.get("overwrite", False),
    }
    return new, values
