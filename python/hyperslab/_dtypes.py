"""NumPy's types and arrays, to and from those of the native half."""

from __future__ import annotations

import ast
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.lib import format as npy
from numpy.typing import DTypeLike, NDArray

from hyperslab import _native

Values: TypeAlias = NDArray[Any]

VARIABLE: dict[str, np.dtype[Any]] = {"string": np.dtypes.StringDType(), "bytes": np.dtype(object)}


@lru_cache(maxsize=256)
def to_numpy(spelling: str) -> np.dtype[Any]:
    if spelling in VARIABLE:
        return VARIABLE[spelling]
    if spelling.startswith(("float4_", "float6_")):
        raise NotImplementedError(f"NumPy cannot hold {spelling}, whose items are packed")
    if "float" in spelling:
        with suppress(ImportError):
            import ml_dtypes  # noqa: F401  It teaches NumPy the names.
    descr: Any = ast.literal_eval(spelling) if spelling.startswith("[") else spelling
    try:
        return npy.descr_to_dtype(descr)
    except TypeError as error:
        advice = "bfloat16 and the 8-bit floats need the package ml_dtypes"
        raise NotImplementedError(f"NumPy has no type {spelling}; {advice}") from error


def spell(like: DTypeLike) -> str:
    """The inverse of `to_numpy`, but for the byte order."""
    dtype = np.dtype(like)
    if dtype.kind == "T" or like is str:
        return "string"
    if like is bytes:
        return "bytes"
    if dtype.hasobject or dtype.subdtype:
        raise TypeError(f"cannot store {dtype}; for items of any length, give `str` or `bytes`")
    descr = _descr(dtype)
    return descr if isinstance(descr, str) else repr(descr)


def from_any(given: Any) -> tuple[Values, DTypeLike]:
    """Values, and the type that stores them. Objects must be all `str` or all `bytes`."""
    values = np.asarray(given)
    if np.ma.is_masked(given):
        raise ValueError("a mask cannot be stored; call `filled` on the values")
    for kind in (str, bytes) if values.dtype.kind == "O" else ():
        if all(isinstance(item, kind) for item in values.flat):
            return values, kind
    return values, values.dtype


def is_extension(dtype: np.dtype[Any]) -> bool:
    """Whether it is one of the floats of ml_dtypes."""
    return dtype.type.__module__ == "ml_dtypes" and "float" in dtype.name


def _descr(dtype: np.dtype[Any]) -> str | list[Any]:
    if dtype.names is None:
        is_foreign = dtype.type.__module__ != "numpy"
        return dtype.name if is_foreign else dtype.newbyteorder("<").str
    entries: list[Any] = []
    for name, padding, *shape in dtype.descr:
        entries.append((name, _descr(dtype[name].base) if name else padding, *shape))
    return entries


def from_native(spelling: str, shape: tuple[int, ...], items: _native._Items) -> Values:
    """An array over the items, which are not copied."""
    if isinstance(items, _native.Memory):
        return np.ndarray(shape, to_numpy(spelling), items)
    return (np.array(items, object) if isinstance(items, list) else items).reshape(shape)


def writable_bytes(out: Values) -> Values | None:
    """The memory of an array, if the engine can decode into it."""
    is_plain = out.flags.c_contiguous and out.flags.writeable and not out.dtype.hasobject
    return out.reshape(-1).view(np.uint8) if is_plain and out.nbytes else None


def to_native(spelling: str, values: Values) -> _native._Values:
    """Values of that very type, which are not copied if they are in C order."""
    if spelling in VARIABLE:
        return spelling, values.shape, values.ravel().tolist()
    if not values.flags.c_contiguous:
        # A copy would leave the padding of records as it found it in memory.
        ordered = np.zeros(values.shape, values.dtype)
        ordered[...] = values
        values = ordered
    return spelling, values.shape, values.reshape(-1).view(np.uint8)
