"""Turns what can be opened, and its options, into what the native half takes."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeAlias

import numpy as np

from hyperslab import _native
from hyperslab._bridge import Bridge, FileBridge

if TYPE_CHECKING:
    from zarr.abc.store import Store
    from zarr.storage import StorePath

Source: TypeAlias = (
    "str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | Store | StorePath"
)
Option: TypeAlias = str | bool | float | None


def to_native(source: Source, options: Mapping[str, Option]) -> _native._Source:
    place = _place(source)
    given = {name: _text(value) for name, value in options.items() if value is not None}
    match given.pop("mode", "r+"):
        case "r":
            given["read_only"] = "true"
        case "r+":
            pass
        case mode:
            raise ValueError(f'`mode` is "r" or "r+" here, not {mode!r}')
    match given.get("mapped"):
        case None | "false":
            given.pop("mapped", None)
        case text if text != "true":
            raise ValueError(f"`mapped` is True or False, not {text!r}")
        case _ if not isinstance(place, str) or "://" in place:
            raise ValueError("`mapped` takes the path of a local file")
    if bridge := bridge_of((place, ())):
        bridge.check_may_block()
        given = bridge.default_options() | given
    return place, tuple(given.items())


def check_destination(source: _native._Source) -> None:
    if isinstance(source[0], bytes) or isinstance(bridge_of(source), FileBridge):
        raise TypeError("bytes and file objects can only be read; write to a path or a URL")


def bridge_of(source: _native._Source) -> Bridge | None:
    return source[0][0] if isinstance(source[0], tuple) else None


def describe(source: _native._Source) -> str:
    """Its name, without secrets."""
    match source[0]:
        case str(text):
            return _native.redact(text)
        case bytes(content):
            return f"<{len(content)} bytes>"
        case bridge, path:
            return f"{bridge.name}/{path}".rstrip("/")


def _text(value: Option) -> str:
    return str(value).lower() if isinstance(value, bool | np.bool) else str(value)


def _place(source: Any) -> _native._Place:
    # Every format has a NUL in its header, and no path has one.
    if isinstance(source, str | os.PathLike) or (isinstance(source, bytes) and 0 not in source):
        text = os.fsdecode(source)
        return str(Path(text).absolute()) if text and "://" not in text else text
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if isinstance(source, io.BytesIO):
        return source.getvalue()
    if isinstance(source, io.TextIOBase):
        raise TypeError('the file is open for text; open it with the mode "rb"')
    if "zarr" in sys.modules:
        from hyperslab import _stores

        if located := _stores.locate(source):
            return located
    if hasattr(source, "seekable") and source.seekable():
        return FileBridge(source), FileBridge.KEY
    if isinstance(source, io.IOBase) and hasattr(source, "read"):
        return bytes(source.read())
    raise TypeError(
        f"cannot open a {type(source).__name__}: give a path, a URL, bytes, a binary file, "
        "or a store of zarr-python's"
    )
