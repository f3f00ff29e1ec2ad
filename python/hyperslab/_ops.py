"""Saves, copies, verifies and compares."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from hyperslab import _native, _sources
from hyperslab._array import Array
from hyperslab._axes import NamedLengths, lengths
from hyperslab._codecs import Codec, compressor_text
from hyperslab._dtypes import from_any, spell, to_native, to_numpy
from hyperslab._group import Group, open
from hyperslab._node import Node, to_json
from hyperslab._physical import to_where
from hyperslab._sources import Option, Source

Opened: TypeAlias = "Array | Group | Source"
Progress: TypeAlias = Callable[[int, int], object]


@dataclass(frozen=True)
class Report:
    """What `verify` found. It is true if there are no errors."""

    chunks: int
    """How many were decoded."""
    errors: tuple[str, ...]
    warnings: tuple[str, ...]

    def __bool__(self) -> bool:
        return not self.errors


@dataclass(frozen=True)
class Difference:
    """One way in which two nodes differ."""

    path: str
    """Within the groups that were compared."""
    description: str

    def __str__(self) -> str:
        return self.description


def save(
    dest: Source,
    arrays: Any,
    *,
    attrs: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    **options: Option,
) -> None:
    """Saves an array, or a mapping of names to arrays, as a file that appears whole or not at all.

    The name's ending picks the format: `.npy`, `.npz`, `.safetensors`, or `.zip` for a zipped Zarr
    group. A lone array in any but the first is named `arr_0`. Only the last two keep `attrs`.
    """
    named = []
    for name, given in arrays.items() if isinstance(arrays, Mapping) else [("arr_0", arrays)]:
        if not isinstance(name, str):
            raise TypeError(f"the name of an array must be a string, not {name!r}")
        values, like = from_any(given)
        spelling = spell(like)
        named.append((name, to_native(spelling, values.astype(to_numpy(spelling), copy=False))))
    _native.save(_destination(dest, options), named, to_json(attrs or {}), overwrite).wait()


def copy(
    source: Opened,
    dest: Source,
    *,
    chunks: NamedLengths | None = None,
    shards: NamedLengths | Literal["none"] | None = None,
    zarr_format: int | None = None,
    compressor: Codec | None = None,
    select: Any = None,
    where: str | Mapping[str, Any] | None = None,
    variables: Iterable[str] | None = None,
    memory: int | str | None = None,
    part: tuple[int, int] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
    source_options: Mapping[str, Option] | None = None,
    dest_options: Mapping[str, Option] | None = None,
    **options: Option,
) -> None:
    """Copies, rechunks, recompresses or converts an array, or a group with all in it.

    A `dest` that ends in `.npy`, `.npz`, `.safetensors` or `.zip` becomes such a file, and any
    other a Zarr store. Whatever is not given stays as the source has it.

    Args:
        chunks: For the arrays of that rank, or by name as in `{"time": -1}`. -1 is a whole axis.
        shards: Like `chunks`, or `"none"`.
        compressor: As for `create`. `"none"` turns compression off.
        select: Positions: an index of an array, or `{"time": slice(0, 24)}`. Each list selects
            along its own axis.
        where: Labels of a group's coordinates: `{"lat": slice(43, 49)}`, or `"lat=43..49"`.
        variables: Only these of a group, with their coordinates.
        memory: How much the values in flight may take. The default is `"1GiB"`.
        part: `(k, n)` copies only part k of n, counted from 1, so that processes share the work.
        resume: Copy only the chunks that `dest` lacks.
        overwrite: Delete whatever is at `dest` first.
        progress: Called on this thread with the bytes that are done, and their total.
        options: Those of `open`, for both sides. A handle keeps its own.
    """
    no_shards = isinstance(shards, str) and shards == "none"
    settings: _native._CopySettings = {
        "positions": _positions(select),
        "labels": to_where(where),
        "variables": _names(variables),
        "chunks": _lengths(chunks),
        "shards": None if no_shards else _lengths(shards),
        "no_shards": no_shards,
        "zarr_format": zarr_format,
        "compressor": compressor_text(compressor),
        "memory": None if memory is None else str(memory),
        "part": part,
        "resume": resume,
        "overwrite": overwrite,
    }
    shared = {} if isinstance(source, Node) else options
    node = _opened(source, {**shared, **(source_options or {})})
    target = _destination(dest, {**options, **(dest_options or {})})
    _native.copy(node, target, settings).wait(_checked(progress))


def verify(source: Opened, *, progress: Progress | None = None, **options: Option) -> Report:
    """Decodes every chunk, and reports damage and stale consolidated metadata. It changes nothing.

    `progress` is as for `copy`.
    """
    try:
        node = _opened(source, options)
    except (OSError, NotImplementedError, MemoryError) as error:
        # Damaged consolidated metadata is a finding, and no reason to leave the rest unchecked.
        if isinstance(source, Node) or (isinstance(error, OSError) and type(error) is not OSError):
            raise
        try:
            node = _opened(source, {**options, "consolidated": False})
        except Exception:
            raise error from None
    chunks, findings = _native.verify(node).wait(_checked(progress))
    errors = tuple(text for text, is_warning in findings if not is_warning)
    return Report(chunks, errors, tuple(text for text, is_warning in findings if is_warning))


def diff(
    a: Opened,
    b: Opened,
    *,
    tolerance: float = 0,
    progress: Progress | None = None,
    **options: Option,
) -> list[Difference]:
    """Compares values, shapes and attributes, whatever the chunks, codecs and format.

    The list is empty if they are equal. Decoded numbers may be `tolerance` apart. `progress` is as
    for `copy`, and the options are for the sides that are not handles.
    """
    if not tolerance >= 0:
        raise ValueError(f"`tolerance` is a number from 0, not {tolerance}")
    needs_options = not (isinstance(a, Node) and isinstance(b, Node))
    one, other = (
        _opened(side, {} if needs_options and isinstance(side, Node) else options)
        for side in (a, b)
    )
    return [
        Difference(*each) for each in _native.diff(one, other, tolerance).wait(_checked(progress))
    ]


def _opened(source: Opened, options: Mapping[str, Option]) -> _native.Node:
    if not isinstance(source, Node):
        return open(source, **options)._connected()
    if options:
        raise TypeError(f"a handle keeps its options; give {', '.join(options)} to `open`")
    return source._connected()


def _destination(dest: Source, options: Mapping[str, Option]) -> _native._Source:
    target = _sources.to_native(dest, options)
    _sources.check_destination(target)
    return target


def _checked(progress: Progress | None) -> Progress | None:
    """Its first call may come when a copy has already deleted what it overwrites."""
    if progress is not None and not callable(progress):
        raise TypeError(f"`progress` is a function of the bytes done and their total: {progress!r}")
    return progress


def _names(names: Iterable[str] | None) -> list[str] | None:
    return None if names is None else [names] if isinstance(names, str) else list(names)


def _lengths(given: Any) -> list[int] | dict[str, int] | None:
    if isinstance(given, Mapping):
        return {name: operator.index(length) for name, length in given.items()}
    return None if given is None else lengths(given)


def _positions(select: Any) -> tuple[str, list[tuple[str, str]]]:
    def text(entry: Any) -> str:
        if entry is ...:
            return "..."
        if isinstance(entry, slice):
            ends = entry.start, entry.stop, entry.step
            return ":".join("" if end is None else str(operator.index(end)) for end in ends)
        picks = np.asarray(entry)
        if picks.ndim > 1 or (picks.size and picks.dtype.kind not in "iu"):
            valid = "integers, slices, `...` and lists of integers"
            raise IndexError(f"{entry!r:.60} cannot select for a copy: only {valid} can")
        return str(picks.tolist())

    if select is None or isinstance(select, str):
        return select or "", []
    if isinstance(select, Mapping):
        return "", [(name, text(entry)) for name, entry in select.items()]
    return ", ".join(map(text, select if isinstance(select, tuple) else [select])), []
