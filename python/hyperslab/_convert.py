"""Converts what is assigned to an array's type, or raises if a value would change.

The one exception is Python's own floats. They have no type of their own in NumPy's eyes, so they
round to the nearest value of a float type. With another `casting`, NumPy's rules hold instead.
"""

from __future__ import annotations

import datetime
from contextlib import suppress
from typing import Any

import numpy as np

from hyperslab._dtypes import Values, is_extension

NUMBERS = (int, float, complex, np.number, np.bool)
TIMES = {"M": (str, datetime.date, np.datetime64), "m": (datetime.timedelta, np.timedelta64)}
CASTINGS = ("exact", "same_kind", "unsafe")


def convert(given: Any, dtype: np.dtype[Any], casting: str = "exact") -> Values:
    if type(given) is np.ndarray and given.dtype == dtype and dtype.kind != "O":
        return given
    if np.ma.is_masked(given):
        raise ValueError("a mask cannot be stored; call `filled` on the values")
    if casting != "exact" and dtype.kind != "O":
        return _cast(given, dtype, casting)
    with np.errstate(all="ignore"):
        return _convert(given, dtype)


def _cast(given: Any, dtype: np.dtype[Any], casting: Any) -> Values:
    if not hasattr(given, "__array__"):
        if casting == "unsafe":
            return np.array(given, dtype)
        # Python's integers, records and times have no type from which NumPy would cast.
        with np.errstate(all="ignore"), suppress(ValueError, TypeError):
            return _convert(given, dtype)
        given = given if np.isscalar(given) else np.asarray(given)
    out = np.zeros(np.shape(given), dtype)
    np.copyto(out, given, casting=casting)
    return out


def _convert(given: Any, dtype: np.dtype[Any]) -> Values:
    values = np.asarray(given) if hasattr(given, "__array__") else None
    if values is not None and values.dtype == dtype and dtype.kind != "O":
        return values
    if values is not None and values.dtype.kind == "O":
        given, values = values.tolist(), None
    if dtype.names is not None:
        return _records(given, values, dtype)
    if _kind(dtype) in "biufc":
        return _plain_numbers(given, dtype) if values is None else _numbers(values, dtype)
    if dtype.kind in TIMES:
        return _times(given, values, dtype)
    return _texts(given, values, dtype)


def _kind(dtype: np.dtype[Any]) -> str:
    return "f" if is_extension(dtype) else dtype.kind


def _numbers(values: Values, dtype: np.dtype[Any], *, rounds: bool = False) -> Values:
    if _kind(values.dtype) not in "biufc":
        raise _mismatch(values.dtype, dtype)
    if is_extension(values.dtype):
        values = values.astype(np.float32)
    if dtype.kind == "c":
        out = np.empty(values.shape, dtype)
        out.real = _numbers(values.real, out.real.dtype, rounds=rounds)
        out.imag = _numbers(values.imag, out.real.dtype, rounds=rounds)
        return out
    if values.dtype.kind == "c":
        _check(values.imag == 0, values, dtype)
        values = values.real
    out = values.astype(dtype)
    got = out.astype(np.float32) if is_extension(dtype) else out
    if values.dtype.kind == got.dtype.kind == "f":
        same = (got == values) | (np.isnan(got) & np.isnan(values))
        if rounds:
            same |= np.isfinite(got) & np.isfinite(values)
    else:
        same = _equal(got, values)
    _check(same, values, dtype)
    return out


def _equal(a: Values, b: Values) -> Any:
    """Exact, where NumPy would round a 64-bit integer to compare it with a float."""
    integers, others = (b, a) if a.dtype.kind == "f" else (a, b)
    same = a == b
    if others.dtype.kind == "f" and integers.dtype.itemsize == 8:
        end = np.float64(np.iinfo(integers.dtype).max + 1)
        same &= (others < end) & (others.astype(integers.dtype) == integers)
    return same


def _plain_numbers(given: Any, dtype: np.dtype[Any]) -> Values:
    values = np.asarray(given)
    if values.dtype.kind in "biu" or is_extension(values.dtype):
        return _numbers(values, dtype)
    # NumPy has made floats or objects of any integers among them, so look at the originals.
    items = _objects(given, NUMBERS, dtype)
    if dtype.kind in "biu":
        try:
            out = items.astype(dtype)
        except OverflowError as error:
            raise ValueError(f"{dtype} cannot hold a value: {error}") from None
        _check(out.astype(object) == items, items, dtype)
        return out
    try:
        wide = items.astype(np.complex128 if values.dtype.kind != "f" else np.float64)
    except OverflowError as error:
        raise ValueError(f"{dtype} cannot hold a value: {error}") from None
    out = _numbers(wide, dtype, rounds=True)
    may_round = np.frompyfunc(lambda item: not isinstance(item, int | np.integer), 1, 1)(items)
    _check(may_round | (out.astype(np.complex128).astype(object) == items), items, dtype)
    return out


def _times(given: Any, values: Values | None, dtype: np.dtype[Any]) -> Values:
    if values is None or values.dtype.kind in "UT":
        items = _objects(given, TIMES[dtype.kind], dtype)
        # One by one, since a list's common unit may be too fine for some of its items.
        out = np.full(items.shape, "NaT", dtype)
        for index, item in np.ndenumerate(items):
            if isinstance(item, str) and item == "NaT":
                continue
            # pandas' times are Python's, with nanoseconds that NumPy would not see.
            item = item.to_numpy() if hasattr(item, "to_numpy") else item
            out[index] = _convert(dtype.type(item), dtype)
        return out
    if values.dtype.kind != dtype.kind:
        raise _mismatch(values.dtype, dtype)
    if np.all(np.isnat(values)):
        return np.full(values.shape, "NaT", dtype)
    try:
        out = values.astype(dtype, casting="same_kind")
        back = out.astype(values.dtype)
    except OverflowError as error:
        raise ValueError(f"{dtype} cannot hold a value: {error}") from None
    _check((back == values) | np.isnat(values), values, dtype)
    return out


def _texts(given: Any, values: Values | None, dtype: np.dtype[Any]) -> Values:
    if values is not None and values.dtype.kind == dtype.kind in "SU":
        out = values.astype(dtype)
        _check(out == values, values, dtype)
        return out
    items = _objects(given, str if dtype.kind in "UT" else bytes, dtype)
    out = items.astype(dtype)
    _check(out.astype(object) == items, items, dtype)
    return out


def _records(given: Any, values: Values | None, dtype: np.dtype[Any]) -> Values:
    names = dtype.names or ()
    if values is None:
        values = np.array(given, [(name, object, dtype[name].shape) for name in names])
    if values.dtype.names != names or any(values.dtype[n].shape != dtype[n].shape for n in names):
        raise _mismatch(values.dtype, dtype)
    out = np.zeros(values.shape, dtype)
    for name in names if out.size else ():
        out[name] = _convert(values[name], dtype[name].base)
    return out


def _objects(given: Any, types: type | tuple[type, ...], dtype: np.dtype[Any]) -> Values:
    items = np.array(given, object)
    for item in items.flat:
        if not isinstance(item, types):
            raise _mismatch(type(item).__name__, dtype)
    return items


def _check(same: Any, values: Values, dtype: np.dtype[Any]) -> None:
    if not np.all(same):
        value = values.flat[np.argmin(same)]
        advice = 'if that loss is meant, call `astype` first, or open with `casting="unsafe"`'
        raise ValueError(f"{dtype} cannot hold {value!r:.80} exactly; {advice}")


def _mismatch(given: object, dtype: np.dtype[Any]) -> TypeError:
    return TypeError(f"cannot store {given} in an array of {dtype}")
