"""Runs operations, blocking or in an event loop.

An operation is written once, as a generator that yields native calls and is sent their results.
"""

from __future__ import annotations

import itertools
import os
import threading
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from hyperslab import _native

if TYPE_CHECKING:
    from asyncio import Future

T = TypeVar("T")
Steps: TypeAlias = Generator["_native.Call[Any]", Any, T]

_tickets = itertools.count()
_waiting: dict[int, Future[None]] = {}
_messengers: dict[tuple[int, object], threading.Thread] = {}


def run(steps: Steps[T]) -> T:
    """Blocks without the GIL until the operation is done."""
    result = None
    try:
        while True:
            result = steps.send(result).wait()
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]
    finally:
        steps.close()


async def run_async(steps: Steps[T]) -> T:
    """Leaves the loop free until the operation is done. Cancelling it stops the work."""
    import asyncio

    loop, result = asyncio.get_running_loop(), None
    keep_running(_deliver)
    try:
        while True:
            call, ticket = steps.send(result), next(_tickets)
            try:
                _waiting[ticket] = finished = loop.create_future()
                call.start(ticket)
                await finished
                result = call.wait()
            finally:
                _waiting.pop(ticket, None)
                call.cancel()
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]
    finally:
        steps.close()


def keep_running(deliver: Callable[[], None]) -> None:
    """Native threads stay out of the interpreter, so one of Python's fetches their messages."""

    def repeat() -> None:
        while True:
            deliver()

    if (key := (os.getpid(), deliver)) not in _messengers:
        thread = threading.Thread(target=repeat, name="hyperslab", daemon=True)
        if _messengers.setdefault(key, thread) is thread:
            try:
                thread.start()
            except RuntimeError:  # The interpreter is shutting down, and nothing must wait for it.
                del _messengers[key]
                raise


def _deliver() -> None:
    for ticket in _native.finished():
        if finished := _waiting.pop(ticket, None):
            with suppress(RuntimeError):  # The loop is closed.
                finished.get_loop().call_soon_threadsafe(_wake, finished)


def _wake(finished: Future[None]) -> None:
    if not finished.done():
        finished.set_result(None)


def _after_fork() -> None:
    _native.after_fork()
    _messengers.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
