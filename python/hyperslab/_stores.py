"""Bridges to zarr-python's stores. It is imported only when one is opened."""

from __future__ import annotations

import asyncio
import re
import sys
import tempfile
import threading
import uuid
import weakref
from collections.abc import AsyncIterator, Coroutine, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from zarr.abc.store import RangeByteRequest, Store
from zarr.core import sync
from zarr.core.buffer import default_buffer_prototype
from zarr.storage import StorePath, WrapperStore

from hyperslab import _native
from hyperslab._bridge import Bridge, Ends, Found

Listing: TypeAlias = tuple[AsyncIterator[str], bool]
"""The keys that are yet to come, and whether all of them are objects."""

LEDGER = ".hyperslab-appends"
DELETING = ".hyperslab-deleting"
PAGE_KEYS = 64

_bridges: weakref.WeakValueDictionary[int, StoreBridge] = weakref.WeakValueDictionary()


def locate(source: object) -> tuple[Bridge, str] | None:
    """The bridge and the path of a store, a `StorePath`, or zarr-python's array or group."""
    place = (
        StorePath(source) if isinstance(source, Store) else getattr(source, "store_path", source)
    )
    if not isinstance(place, StorePath):
        return None
    store = place.store
    # Openings of one store share a bridge, and so what it keeps in memory.
    for reference in _bridges.valuerefs():
        if (bridge := reference()) and bridge.leads_to(store):
            return bridge, place.path
    kind = IcechunkBridge if _is_icechunk(store) else StoreBridge
    return _bridges.setdefault(id(store), kind(store)), place.path


def _is_icechunk(store: Store) -> bool:
    while isinstance(store, WrapperStore):
        store = store._store
    return "icechunk" in sys.modules and isinstance(store, sys.modules["icechunk"].IcechunkStore)


class StoreBridge(Bridge):
    """Runs a store's coroutines on zarr-python's event loop, to which its clients may be bound."""

    def __init__(self, store: Store) -> None:
        folder = getattr(store, "root", None) or getattr(store, "path", None)
        place = _native.redact(str(folder)) if folder else f"{id(store):#x}"
        self.name = f"<{type(store).__name__} at {place}>"
        self.is_writable = store.supports_writes and not store.read_only
        self.is_listable = store.supports_listing
        self._store = store
        self._opening = asyncio.Lock()
        self._unstored: dict[str, bytes] = {}

    def __reduce__(self) -> Any:
        return type(self), (self._store,)

    def leads_to(self, store: Store) -> bool:
        return store is self._store

    def default_options(self) -> dict[str, str]:
        options = {**super().default_options(), "single_writer": "true"}
        if not self._store.supports_consolidated_metadata:
            options["consolidated"] = "false"
        return options

    def check_may_block(self) -> None:
        super().check_may_block()
        if threading.current_thread() is sync.iothread[0]:
            raise RuntimeError(
                f"{self.name}: this call would block zarr-python's event loop, which the store "
                "needs; await `read` or `write`, or make the call through `asyncio.to_thread`"
            )

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(work, sync._get_loop())

    async def get(self, key: str, ends: Ends) -> Found:
        if self._stays_in_memory(key):
            content = self._unstored.get(key)
            return None if content is None else (content, None)
        store = await self._opened()
        # A part counts only with the object's size, which the inherited `getsize` learns by
        # fetching all of it.
        if ends and type(store).getsize is not Store.getsize:
            size = await self._size(key) or 0
            wanted = range(size)[slice(*ends)]
            if 0 < len(wanted) < size:
                part = await self._fetch(key, RangeByteRequest(wanted.start, wanted.stop))
                if part is not None and len(part) == len(wanted):
                    return part, size
        whole = await self._fetch(key)
        return None if whole is None else (whole, None)

    async def put(self, key: str, content: bytes) -> None:
        if self._stays_in_memory(key):
            self._unstored[key] = content
        else:
            buffer = default_buffer_prototype().buffer.from_bytes(content)
            await (await self._opened()).set(key, buffer)

    async def delete(self, key: str) -> None:
        if self._stays_in_memory(key):
            self._unstored.pop(key, None)
            return
        store, (folder, _, name) = await self._opened(), key.rpartition("/")
        await store.delete(key)
        # The mark goes last of a deleted node's objects. zarr-python warns of folders that stay.
        if folder and name == DELETING:
            await store.delete_dir(folder)

    async def start_listing(self, folder: str, is_recursive: bool) -> Listing:
        store, prefix = await self._opened(), f"{folder}/" if folder else ""
        if is_recursive:
            return self._keys_beneath(prefix), True
        return (prefix + name async for name in store.list_dir(folder)), False

    async def next_page(self, listing: Listing) -> tuple[list[tuple[str, int | None]], Listing]:
        """The next keys with their sizes, or with None for folders. There are none at the end."""
        keys, are_objects = listing

        async def entry(key: str) -> tuple[str, int | None] | None:
            size = await (self._size(key) if are_objects else self._size_unless_folder(key))
            # A file system keeps the folders of deleted chunks, which would pass for data.
            exists = size is not None or (not are_objects and await self._holds_objects(key))
            return (key, size) if exists else None

        while True:
            page: list[str] = []
            while len(page) < PAGE_KEYS and (key := await anext(keys, None)) is not None:
                page.append(key)
            entries = [*filter(None, await asyncio.gather(*map(entry, page)))]
            if entries or not page:
                return entries, listing

    def _stays_in_memory(self, key: str) -> bool:
        """A ledger orders the appends of many writers, and here there is one."""
        return key.rpartition("/")[2] == LEDGER

    async def _opened(self) -> Store:
        if not self._store._is_open:
            async with self._opening:
                await self._store._ensure_open()
        return self._store

    async def _fetch(self, key: str, part: RangeByteRequest | None = None) -> bytes | None:
        found = await self._store.get(key, default_buffer_prototype(), part)
        return None if found is None else found.to_bytes()

    async def _size(self, key: str) -> int | None:
        try:
            return await self._store.getsize(key)
        except (FileNotFoundError, NotADirectoryError, KeyError):
            return None

    async def _size_unless_folder(self, key: str) -> int | None:
        """A listing of one level does not say which names are folders, but they have no bytes."""
        size = await self._size(key)
        part = RangeByteRequest(0, 1) if size else None
        return None if size is None or await self._fetch(key, part) is None else size

    async def _holds_objects(self, folder: str) -> bool:
        # A node's document spares a listing of all its chunks.
        for name in "zarr.json", ".zarray", ".zgroup":
            if await self._size(f"{folder}/{name}"):
                return True
        async for name in self._store.list_dir(folder):
            key = f"{folder}/{name}"
            if await self._size_unless_folder(key) is not None or await self._holds_objects(key):
                return True
        return False

    async def _keys_beneath(self, prefix: str) -> AsyncIterator[str]:
        async for key in self._store.list_prefix(prefix):
            # Some stores take the prefix for the start of a name.
            if key.startswith(prefix):
                yield key


class IcechunkBridge(StoreBridge):
    """Icechunk takes only the keys of Zarr v3, and only chunks that lie within the shape."""

    KEY = re.compile(r"(.*/)?(zarr\.json|c(/\d+)*)")

    def __init__(self, store: Store, is_copy: bool = False) -> None:
        super().__init__(store)
        self._is_copy = is_copy
        self._early = EarlyChunks()

    def __reduce__(self) -> Any:
        return type(self), (self._store, True)

    def leads_to(self, store: Store) -> bool:
        # A session makes a new object each time that it is asked for its store.
        return store == self._store and store.read_only == self._store.read_only

    def default_options(self) -> dict[str, str]:
        return {**super().default_options(), "zarr_format": "3", "consolidated": "false"}

    async def get(self, key: str, ends: Ends) -> Found:
        early = self._early.get(key)
        return await super().get(key, ends) if early is None else (early, None)

    async def put(self, key: str, content: bytes) -> None:
        if await self._put_if_within_shape(key, content):
            self._early.remove(key)
        else:
            self._early.add(key, content)
        if key.rpartition("/")[2] == "zarr.json":
            for chunk, early in self._early.beneath(key.removesuffix("zarr.json") + "c/"):
                if await self._put_if_within_shape(chunk, early):
                    self._early.remove(chunk)

    async def delete(self, key: str) -> None:
        self._early.remove(key)
        if key.rpartition("/")[2] == "zarr.json":
            for chunk, _ in self._early.beneath(key.removesuffix("zarr.json")):
                self._early.remove(chunk)
        await super().delete(key)

    async def _put_if_within_shape(self, key: str, content: bytes) -> bool:
        try:
            await super().put(key, content)
        except ValueError as error:
            # A copy in a worker never sees the array grow, so it could only lose the chunk.
            if self._is_copy or "invalid chunk index" not in str(error):
                raise
            return False
        return True

    def _stays_in_memory(self, key: str) -> bool:
        return key.rpartition("/")[2].startswith(".hyperslab-")

    async def _fetch(self, key: str, part: RangeByteRequest | None = None) -> bytes | None:
        return await super()._fetch(key, part) if self.KEY.fullmatch(key) else None

    async def _size(self, key: str) -> int | None:
        return await super()._size(key) if self.KEY.fullmatch(key) else None

    async def _keys_beneath(self, prefix: str) -> AsyncIterator[str]:
        """Icechunk lists by a prefix only if a node is there."""
        if not prefix or await self._fetch(f"{prefix}zarr.json") is not None:
            async for key in super()._keys_beneath(prefix):
                yield key
            return
        async for name in self._store.list_dir(prefix.rstrip("/")):
            if await self._size_unless_folder(prefix + name) is not None:
                yield prefix + name
            else:
                async for key in self._keys_beneath(f"{prefix}{name}/"):
                    yield key


class EarlyChunks:
    """Chunks that an append wrote before it grew their array. They wait in temporary files."""

    def __init__(self) -> None:
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._files: dict[str, Path] = {}

    def add(self, key: str, content: bytes) -> None:
        if self._folder is None:
            self._folder = tempfile.TemporaryDirectory(prefix="hyperslab-")
        file = self._files.get(key) or Path(self._folder.name, uuid.uuid4().hex)
        file.write_bytes(content)
        self._files[key] = file

    def get(self, key: str) -> bytes | None:
        return self._files[key].read_bytes() if key in self._files else None

    def beneath(self, prefix: str) -> Iterator[tuple[str, bytes]]:
        for key in [*self._files]:
            if key.startswith(prefix) and (content := self.get(key)) is not None:
                yield key, content

    def remove(self, key: str) -> None:
        with suppress(KeyError):
            self._files.pop(key).unlink()
        if self._folder is not None and not self._files:
            self._folder.cleanup()
            self._folder = None
