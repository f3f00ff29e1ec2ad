"""What arrays and groups share: attributes, and finding their way back after a pickle or a fork."""

from __future__ import annotations

import copy
import json
import os
import socket
from collections import OrderedDict
from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hyperslab import _native, _sources
from hyperslab._calls import Steps, T, run
from hyperslab._convert import CASTINGS
from hyperslab._sources import Option, Source

MOST_REOPENED = 1024
_reopened: OrderedDict[tuple[str, tuple[str, ...]], _native.Node] = OrderedDict()
"""Shared by the copies of a handle, so that thousands of tasks cost a worker one opening."""


def new_stamp() -> str:
    return os.urandom(16).hex()


@dataclass
class Origin:
    """A location that was opened. All handles that came from it share this."""

    source: _native._Source = field(repr=False)
    metadata_stamp: str = field(default_factory=new_stamp)
    """Renewed when metadata may have changed, so that no later copy is given a stale handle."""
    values_stamp: str = ""
    """Renewed by every write."""
    casting: str = "exact"

    @staticmethod
    def of(source: Source, options: Mapping[str, Option]) -> Origin:
        others = dict(options)
        casting = others.pop("casting", None) or "exact"
        if casting not in CASTINGS:
            raise ValueError(f"`casting` is one of {CASTINGS}, not {casting!r}")
        return Origin(_sources.to_native(source, others), casting=str(casting))

    def machine(self) -> str:
        """Empty for a remote source. A path may lead to a copy of its own on each machine."""
        scheme, is_url, _ = _sources.describe(self.source).partition("://")
        return "" if is_url and scheme.lower() != "file" else socket.gethostname()

    def check_may_block(self) -> None:
        if bridge := _sources.bridge_of(self.source):
            bridge.check_may_block()

    def reopen(self, path: tuple[str, ...]) -> Steps[_native.Node]:
        key = (self.metadata_stamp, path)
        node = _reopened.get(key)
        if node is None or node.is_inherited():
            if path:
                parent = yield from self.reopen(path[:-1])
                node = yield parent.child(path[-1])
            else:
                node = yield _native.open(self.source)
            # Each copy of a store is one of its own, and content must not outlive its handles.
            if isinstance(self.source[0], str):
                _reopened[key] = node
        # Another thread may evict an entry at any time. A lock could be held across a fork.
        with suppress(KeyError):
            _reopened.move_to_end(key)
            while len(_reopened) > MOST_REOPENED:
                _reopened.popitem(last=False)
        return node


class Node:
    """An array or a group."""

    _pin: tuple[str, str] | None = None
    """For a single file: the machine on which its version holds, and that version."""

    def __init__(self, origin: Origin, path: tuple[str, ...], native: _native.Node) -> None:
        """Not for direct use: call `hyperslab.open` or `hyperslab.create`."""
        self._origin = origin
        self._path = path
        self._native: _native.Node | None = native
        self._take_in(native)

    @property
    def attrs(self) -> MutableMapping[str, Any]:
        """The attributes. A change is stored at once, and keeps those of other writers."""
        return Attributes(self)

    @property
    def path(self) -> str:
        """Where it lies in what was opened. That of the opened node itself is empty."""
        return "/".join(filter(None, (step.strip("/") for step in self._path)))

    @property
    def zarr_format(self) -> int | None:
        """2 or 3, or None for a single file that is not Zarr."""
        return self._connected().zarr_format()

    def refresh(self) -> None:
        """Reads the metadata again, to see what others have changed."""
        self._run(self._refresh())

    def engine_stats(self) -> dict[str, int]:
        """Counts requests, bytes and cache hits, over all handles that share this one's engine."""
        return dict(_native.engine_stats(self._origin.source[1]))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_native": None, "_attributes": None}

    def __dask_tokenize__(self) -> object:
        # Values can change under one URL, so only copies of one opening count as the same.
        origin = self._origin
        return "hyperslab", origin.metadata_stamp, origin.values_stamp, self._path

    def _place(self) -> str:
        return "/".join([_sources.describe(self._origin.source), *self._path])

    def _take_in(self, native: _native.Node) -> None:
        """Replaces what the handle remembers."""
        self._attributes: dict[str, Any] | None = None
        version = native.file_version()
        self._pin = None if version is None else (self._origin.machine(), version)

    def _connect(self) -> Steps[_native.Node]:
        native = self._native
        if native is None or native.is_inherited():
            native = self._native = yield from self._reopen()
        return native

    def _reopen(self) -> Steps[_native.Node]:
        native = yield from self._origin.reopen(self._path)
        if self._pin is not None:
            machine, version = self._pin
            if machine == self._origin.machine() and version != native.file_version():
                problem = "the file was replaced or changed since it was opened; open it again"
                raise OSError(f"{self._place()}: {problem}")
        return native

    def _connected(self) -> _native.Node:
        return self._run(self._connect())

    def _run(self, steps: Steps[T]) -> T:
        self._origin.check_may_block()
        return run(steps)

    def _refresh(self) -> Steps[None]:
        native = self._native
        if native is None or native.is_inherited():
            native = yield from self._origin.reopen(self._path)
        yield native.refresh()
        self._native = native
        self._changed(native)

    def _change(self, call: _native.Call[Any]) -> Any:
        """Waits for a call that changes metadata, as it may have done even if it fails."""
        native = self._connected()
        try:
            return call.wait()
        finally:
            self._changed(native)

    def _changed(self, native: _native.Node) -> None:
        self._origin.metadata_stamp = new_stamp()
        self._take_in(native)


class Attributes(MutableMapping[str, Any]):
    """A view of a node's attributes."""

    def __init__(self, node: Node) -> None:
        self._node = node

    def __getitem__(self, name: str) -> Any:
        return copy.deepcopy(self._all()[name])

    def __setitem__(self, name: str, value: Any) -> None:
        self.update({name: value})

    def __delitem__(self, name: str) -> None:
        if name not in self._all():
            raise KeyError(name)
        self._node._change(self._node._connected().remove_attribute(name))

    def __iter__(self) -> Iterator[str]:
        return iter(self._all())

    def __len__(self) -> int:
        return len(self._all())

    def __repr__(self) -> str:
        return repr(self._all())

    def update(self, other: Any = (), /, **more: Any) -> None:
        """Stores all the changes in one write."""
        self._node._change(self._node._connected().update_attributes(to_json(dict(other, **more))))

    def _all(self) -> dict[str, Any]:
        attributes = self._node._attributes
        if attributes is None:
            attributes = self._node._attributes = json.loads(self._node._connected().attributes())
        return attributes


def to_json(attributes: Mapping[str, Any]) -> str:
    def plain(value: object) -> object:
        is_numpy = isinstance(value, np.generic | np.ndarray)
        if is_numpy and (array := np.asarray(value)).dtype.char in "?bBhHiIlLqQefdUT":
            return array.tolist()
        raise TypeError(f"an attribute must be JSON, which has no {type(value).__name__}")

    for name in attributes:
        if not isinstance(name, str):
            raise TypeError(f"the name of an attribute must be a string, not {name!r}")
    return json.dumps(dict(attributes), default=plain)
