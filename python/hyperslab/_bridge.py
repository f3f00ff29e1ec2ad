"""Answers the engine's requests to stores that are Python objects.

Native threads stay out of the interpreter. They queue their requests, and one thread of Python's
hands each to its bridge.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Coroutine
from contextlib import suppress
from typing import IO, Any, TypeAlias

from hyperslab import _native
from hyperslab._calls import keep_running

Ends: TypeAlias = tuple[int, int | None] | None
"""Those of a slice of an object, or None for all of it."""
Found: TypeAlias = tuple[bytes, int | None] | None
"""The slice with the object's size, or the whole object with None, or None if there is none."""


class Bridge:
    """A store as the native half calls it. One that is writable has the coroutines `put` and
    `delete` too, and one that is listable has `start_listing` and `next_page`.
    """

    name: str
    is_writable = False
    is_listable = False

    def connect(self) -> tuple[str, bool, bool]:
        keep_running(_dispatch)
        return self.name, self.is_writable, self.is_listable

    def default_options(self) -> dict[str, str]:
        # A reply comes all at once, so its silence says little, and the store has its own timeouts.
        return {"hedge": "false", "timeout_seconds": "3600"}

    def check_may_block(self) -> None:
        """Refuses a blocking call that would wait for ever."""
        if sys.is_finalizing():
            raise RuntimeError(f"{self.name}: the interpreter is shutting down; do this earlier")

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        """Has `work` run, and does not wait for it."""
        raise NotImplementedError

    async def get(self, key: str, ends: Ends) -> Found:
        raise NotImplementedError


class FileBridge(Bridge):
    """A seekable binary file, as a store with one key."""

    KEY = "content"

    def __init__(self, file: IO[bytes]) -> None:
        self.name = f"<{type(file).__name__} at {id(file):#x}>"
        self._file = file
        self._lock = threading.Lock()

    def __reduce__(self) -> Any:
        raise TypeError(f"{self.name}: a file object cannot be pickled; open its path or its bytes")

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        def finish() -> None:
            with self._lock, suppress(StopIteration):
                work.send(None)

        threading.Thread(target=finish, name="hyperslab-file", daemon=True).start()

    async def get(self, key: str, ends: Ends) -> Found:
        if key != self.KEY:
            return None
        self._file.seek(0, os.SEEK_END)
        size = self._file.tell()
        wanted = range(size)[slice(*ends or [None])]
        self._file.seek(wanted.start)
        # An unbuffered file may give less than it is asked for.
        pieces, left = [], len(wanted)
        while left and (piece := self._file.read(left)):
            pieces.append(piece)
            left -= len(piece)
        if left:
            raise OSError("the file was shortened while it was read")
        return b"".join(pieces), size if ends else None


def _dispatch() -> None:
    for bridge, method, arguments, reply in _native.store_requests():
        work = _answer(getattr(bridge, method), arguments, reply)
        try:
            bridge.start(work)
        except Exception as error:
            work.close()
            _fail(reply, error)


async def _answer(method: Any, arguments: tuple[Any, ...], reply: _native.Reply) -> None:
    try:
        reply.succeed(await method(*arguments))
    except BaseException as error:
        _fail(reply, error)


def _fail(reply: _native.Reply, error: BaseException) -> None:
    # Some stores follow their message with a trace.
    message = str(error).strip().partition("\n\n")[0].encode(errors="replace").decode()
    reply.fail(error, f"{type(error).__name__}: {message}")
