"""Runs the codecs that numcodecs has registered and hyperslab lacks, but none that builds objects.

Native threads call `check`, `decode` and `encode`, with a configuration in JSON.
"""

from __future__ import annotations

import atexit
import functools
import importlib
import json
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from hyperslab import _native

# In the names of numcodecs' own object codecs, their modules and their like from other packages.
_BUILDS_OBJECTS = re.compile(
    r"pickle|msgpack|json|vlen|marshal|yaml|cbor|(?<![a-z])dill", re.IGNORECASE
)
_REFUSAL = "it builds Python objects, so hyperslab never runs it"

_thread = threading.local()


def check(configuration: str) -> None:
    """Raises `NotImplementedError` unless the codec is there and may run."""
    with _codec(configuration):
        pass


def decode(configuration: str, encoded: bytes, max_len: int) -> bytes:
    with _codec(configuration) as codec:
        decoded = _as_array(codec.decode(encoded))
    if decoded.nbytes > max_len:
        raise ValueError(f"it decodes to {decoded.nbytes} bytes, but at most {max_len} fit")
    return decoded.tobytes(order="A")


def encode(configuration: str, decoded: bytes, items: tuple[str, list[int]] | None) -> bytes:
    """`items` are the type and the shape, which a codec for images needs."""
    chunk = np.frombuffer(bytearray(decoded), np.uint8)
    if items and re.fullmatch(r"bool|(u?int|float|complex)\d+", items[0]):
        chunk = chunk.view(items[0]).reshape(items[1])
    with _codec(configuration) as codec:
        return _as_array(codec.encode(chunk)).tobytes(order="A")


def _as_array(result: Any) -> np.ndarray[Any, Any]:
    with suppress(TypeError):
        array = result if isinstance(result, np.ndarray) else np.asarray(memoryview(result))
        if not array.dtype.hasobject:
            return array
    raise NotImplementedError("it gave Python objects, not bytes")


@contextmanager
def _codec(configuration: str) -> Iterator[Any]:
    """The codec, on a thread that cannot unpickle until the block ends."""
    settings = json.loads(configuration)
    kind = _registered(settings.pop("id"))
    if kind is None:
        raise NotImplementedError(
            "numcodecs lacks it too; install and register it, for imagecodecs with "
            "`imagecodecs.numcodecs.register_codecs()`"
        )
    # A codec may wrap others, which its settings name.
    for inner in _ids(settings):
        _registered(inner)
    _install_audit_hook()
    was_in_codec, _thread.in_codec = getattr(_thread, "in_codec", False), True
    try:
        yield kind.from_config(settings)
    finally:
        _thread.in_codec = was_in_codec


def _registered(name: str) -> Any:
    """The class that numcodecs has for an id, or None. It raises for one that builds objects."""
    if _BUILDS_OBJECTS.search(name):
        raise NotImplementedError(_REFUSAL)
    try:
        registry = importlib.import_module("numcodecs.registry")
    except ImportError:
        raise NotImplementedError("install numcodecs, and register the codec with it") from None
    kind = registry.codec_registry.get(name)
    if kind is None and name in registry.entries:
        kind = registry.entries[name].load()
    for base in getattr(kind, "__mro__", ()):
        names = base.__module__.rpartition(".")[2], base.__name__, getattr(base, "codec_id", "")
        if _BUILDS_OBJECTS.search(str(names)):
            raise NotImplementedError(_REFUSAL)
    return kind


def _ids(setting: Any) -> Iterator[str]:
    if isinstance(setting, dict):
        if isinstance(setting.get("id"), str):
            yield setting["id"]
        setting = list(setting.values())
    if isinstance(setting, list):
        for part in setting:
            yield from _ids(part)


@functools.cache
def _install_audit_hook() -> None:
    """Stops a codec of any name from unpickling a class or a function, which would run code."""

    def hook(event: str, _: tuple[Any, ...]) -> None:
        if event == "pickle.find_class" and getattr(_thread, "in_codec", False):
            raise NotImplementedError(_REFUSAL)

    sys.addaudithook(hook)


_native.serve_codecs(check, decode, encode)
atexit.register(_native.close_codecs)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_native.forget_codec_calls)
