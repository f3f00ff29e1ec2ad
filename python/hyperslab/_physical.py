"""Values in physical units, and labels, to and from those of the native half."""

from __future__ import annotations

import datetime
from collections.abc import Mapping
from typing import Any

import numpy as np

from hyperslab import _native
from hyperslab._dtypes import Values, from_native, spell, to_native

SINCE_1970 = "microseconds since 1970-01-01"
"""How the native half counts the dates that `datetime64[ns]` cannot hold."""
GREGORIAN = {"standard", "proleptic_gregorian"}


def from_decoded(decoded: _native._Decoded) -> Values:
    """Dates are `datetime64`, or else cftime's objects, as in xarray."""
    spelling, shape, items, calendar = decoded
    values = from_native(spelling, tuple(shape), items)
    if calendar is None or values.dtype.kind != "m":
        return values
    import cftime

    dates, known = np.full(values.shape, None), ~np.isnat(values)
    if known.any():
        dates[known] = cftime.num2date(values[known].astype(np.int64), SINCE_1970, calendar)
    return dates


def to_physical(name: str, given: Any, calendar: str | None) -> _native._Values:
    """The values of a variable, which has a calendar if it holds dates."""
    if np.ma.is_masked(given):
        raise ValueError(f"{name!r}: a mask cannot be stored; call `filled` with NaN or NaT")
    values = np.asarray(given)
    if values.dtype.kind == "O":
        items = values.ravel().tolist()
        sample = next((item for item in items if not _is_missing(item)), None)
        if isinstance(sample, str | bytes):
            empty = sample[:0]
            items = [empty if _is_missing(item) else item for item in items]
            return "string" if isinstance(sample, str) else "bytes", values.shape, items
        if hasattr(sample, "calendar"):
            return to_native("<m8[us]", _count(name, items, calendar).reshape(values.shape))
        values = np.array([_scalar(item) for item in items]).reshape(values.shape)
    if values.dtype.kind == "O" or (calendar and values.dtype.kind == "m"):
        raise TypeError(f"{name!r} cannot hold {given!r:.60}")
    if values.dtype.kind != "T":
        values = values.astype(values.dtype.newbyteorder("<"), copy=False)
    return to_native(spell(values.dtype), values)


def _is_missing(item: object) -> bool:
    return item is None or (isinstance(item, float) and item != item)


def _scalar(item: Any) -> Any:
    """NumPy's own type for a time of Python's or of pandas'."""
    if hasattr(item, "to_numpy"):
        return item.to_numpy()
    if isinstance(item, datetime.date):
        return np.datetime64(item)
    return np.timedelta64(item) if isinstance(item, datetime.timedelta) else item


def _count(name: str, dates: list[Any], calendar: str | None) -> Values:
    import cftime

    counts = np.full(len(dates), "NaT", "m8[us]")
    for at, date in enumerate(dates):
        if _is_missing(date):
            continue
        own = getattr(date, "calendar", None)
        if own != calendar and not {own, calendar} <= GREGORIAN:
            holds = f"dates of the calendar {calendar}" if calendar else "no dates"
            raise TypeError(f"{name!r} holds {holds}, so it cannot hold {date!r}")
        counts[at] = cftime.date2num(date, SINCE_1970, own)
    return counts


def to_where(where: str | Mapping[str, Any] | None, /, **more: Any) -> _native._Where:
    """The text, and each dimension's labels. A slice without ends takes all, so it is left out."""
    text, given = (where, more) if isinstance(where, str) else ("", {**(where or {}), **more})
    found = ((dimension, _labels(labels)) for dimension, labels in given.items())
    return text, [(dimension, labels) for dimension, labels in found if labels != (None, None)]


def _labels(labels: Any) -> _native._Labels:
    """One label, a list or a slice of them, as text that their coordinate interprets."""
    if isinstance(labels, slice):
        if labels.step is not None:
            raise ValueError("a slice of labels has no step; select by position for that")
        first, last = (end if end is None else _text(end) for end in (labels.start, labels.stop))
        return first, last
    return [_text(label) for label in labels] if np.ndim(labels) else _text(labels)


def _text(label: Any) -> str:
    label = _scalar(label)
    label = label[()] if isinstance(label, np.ndarray) else label
    if isinstance(label, np.timedelta64):
        return f"{label.astype('m8[ns]').astype(np.int64)}ns"
    if isinstance(label, bytes):
        return label.decode()
    return str(label.isoformat() if hasattr(label, "isoformat") else label)
