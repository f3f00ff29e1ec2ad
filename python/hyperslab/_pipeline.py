"""The codec pipeline that hands zarr-python's reads and writes to the engine.

zarr-python loads it whether or not it is chosen, so it imports only what all of version 3 has.
"""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakValueDictionary

import numpy as np
import zarr
from zarr.core.codec_pipeline import BatchedCodecPipeline

from hyperslab import _indexing, _native
from hyperslab._array import Array
from hyperslab._batches import Batch, Request, Task
from hyperslab._calls import Steps, run_async
from hyperslab._dtypes import Values, from_native, writable_bytes
from hyperslab._node import Origin
from hyperslab._store_urls import url_of

if TYPE_CHECKING:
    from zarr.abc.codec import GetResult
    from zarr.abc.store import Store
    from zarr.core.buffer import NDBuffer
    from zarr.core.metadata import ArrayMetadata

BEYOND_THE_ENGINE = (NotImplementedError, MemoryError)
"""What zarr-python may manage all the same: another store, codec or type, or a larger size."""

_warned: WeakValueDictionary[int, Store] = WeakValueDictionary()


@dataclass(frozen=True)
class CodecPipeline(BatchedCodecPipeline):
    """Makes zarr-python read and write chunks with hyperslab, so that racing writes lose nothing.

    >>> zarr.config.set({"codec_pipeline.path": "hyperslab.CodecPipeline"})

    What the engine cannot do is left to zarr-python's own pipeline.
    """

    # zarr-python's setting names a class by its module.
    __module__ = "hyperslab"

    _metadata: ArrayMetadata | None = field(default=None, compare=False, repr=False)
    """None within a shard that zarr-python takes apart. Its shape may be stale."""

    @classmethod
    def from_array_metadata_and_store(cls, array_metadata: ArrayMetadata, store: Store) -> Self:
        from zarr.core.array import create_codec_pipeline

        plain: Any = create_codec_pipeline(array_metadata)
        codecs = plain.array_array_codecs, plain.array_bytes_codec, plain.bytes_bytes_codecs
        return cls(*codecs, plain.batch_size, array_metadata)

    async def read(
        self, batch_info: Iterable[Task], out: NDBuffer, drop_axes: tuple[int, ...] = ()
    ) -> tuple[GetResult, ...]:
        tasks = list(batch_info)
        # The engine does not tell which chunks were absent, and only this setting asks.
        if self._metadata and tasks and getattr(tasks[0][1].config, "read_missing_chunks", True):
            try:
                array, request = await self._open(tasks, drop_axes)
                await run_async(_read(array, request, _host_array(out)))
                present: GetResult = {"status": "present"}
                return (present,) * len(tasks)
            except BEYOND_THE_ENGINE:
                pass
        return await super().read(tasks, out, drop_axes)

    async def write(
        self, batch_info: Iterable[Task], value: NDBuffer, drop_axes: tuple[int, ...] = ()
    ) -> None:
        tasks = list(batch_info)
        if not tasks:
            return None
        store: Any = getattr(tasks[0][0], "store", None) if self._metadata else None
        if store is not None and not store.read_only:
            try:
                array, request = await self._open(tasks, drop_axes)
                return await run_async(_write(array, request, _host_array(value)))
            except BEYOND_THE_ENGINE as reason:
                if not all(is_whole for *_, is_whole in tasks):
                    _warn_once(store, reason)
        return await super().write(tasks, value, drop_axes)

    async def _open(self, tasks: list[Task], drop_axes: tuple[int, ...]) -> tuple[Array, Request]:
        assert self._metadata is not None
        first, spec = tasks[0][:2]
        root, options = await url_of(getattr(first, "store", None))
        document = self._document
        batch = Batch(tasks, self._metadata.encode_chunk_key((0,) * len(spec.shape)))
        # zarr-python resizes behind the pipeline's back, and has checked the bounds itself. With
        # whole chunks for a shape, nothing that another writer has added passes for padding.
        shape = [
            chunk << max(-(-known // chunk) - 1, last, 0).bit_length()
            for chunk, known, last in zip(spec.shape, document["shape"], batch.last, strict=True)
        ]
        # As in zarr-python's own stores, nothing waits for the disk.
        options |= {"fsync": False, "skip_fill_chunks": not spec.config.write_empty_chunks}
        options |= zarr.config.get("hyperslab", {})
        source = Origin.of(root(batch.folder), options).source
        text = json.dumps({**document, "shape": shape})
        array = _assume(source, self._metadata.zarr_format, text, os.getpid())
        return array, batch.request(drop_axes)

    @cached_property
    def _document(self) -> dict[str, Any]:
        from zarr.core.buffer import default_buffer_prototype

        metadata: Any = self._metadata
        # Spelling these types warns that they lack a specification, which is no news to a reader.
        warns = metadata.zarr_format == 3 and metadata.dtype.to_native_dtype().kind in "OSUV"
        with warnings.catch_warnings(action="ignore") if warns else nullcontext():
            documents = metadata.to_buffer_dict(default_buffer_prototype())
        name = "zarr.json" if metadata.zarr_format == 3 else ".zarray"
        document: dict[str, Any] = json.loads(documents[name].to_bytes())
        document.pop("attributes", None)
        return document


@lru_cache(maxsize=256)
def _assume(source: _native._Source, zarr_format: int, document: str, _process: int) -> Array:
    """Shared, since each of Dask's tasks has a pipeline, and a handle has connections."""
    try:
        native = _native.open_with_metadata(source, zarr_format, document).wait()
    except (OSError, TypeError, ValueError) as error:
        if isinstance(error, ValueError) and "option" in str(error):
            raise
        raise NotImplementedError(str(error)) from None
    return Array(Origin(source), (), native)


def _host_array(buffer: NDBuffer) -> Values:
    values = buffer.as_ndarray_like()
    if not isinstance(values, np.ndarray | np.generic):
        raise NotImplementedError(f"the values are in a {type(values).__name__}")
    return np.asarray(values)


def _read(array: Array, request: Request, out: Values) -> Steps[None]:
    if out.shape != request.shape or not np.can_cast(array.dtype, out.dtype, "equiv"):
        raise NotImplementedError("the output has another shape or type")
    memory = writable_bytes(out) if request.is_grid and out.dtype == array.dtype else None
    if memory is not None:
        items = yield _native.read_into(array._connected(), _indexing.grid(request.picks), memory)
        if items is not None:
            out[...] = from_native(array._spelling, out.shape, items)
    else:
        values = yield from array._read(request.key(), per_axis=request.is_grid)
        out[...] = values.reshape(out.shape)


def _write(array: Array, request: Request, values: Values) -> Steps[None]:
    url = str(array._origin.source[0])
    if url.startswith(("http://", "https://")):
        raise NotImplementedError("hyperslab does not write over HTTP")
    try:
        values = np.broadcast_to(values.astype(array.dtype, copy=False), request.shape)
    except (TypeError, ValueError) as error:
        raise NotImplementedError(f"the values do not fit the selection: {error}") from None
    if values.dtype.kind == "O" and not all(isinstance(item, bytes) for item in values.flat):
        raise NotImplementedError("the values are not all bytes")
    if "://" not in url:
        # zarr-python writes chunks whether or not the array's metadata is stored.
        Path(url).mkdir(parents=True, exist_ok=True)
    if request.is_grid:
        values = values.reshape([len(pick) for pick in request.picks])
    yield from array._write(request.key(), values, per_axis=request.is_grid)


def _warn_once(store: Store, reason: Exception) -> None:
    if _warned.get(id(store)) is not store:
        warnings.warn(
            f"hyperslab leaves this write to zarr-python, because {reason}. Writers that share a "
            "chunk or a shard can then lose each other's values, so give each whole ones.",
            RuntimeWarning,
            stacklevel=1,
        )
        _warned[id(store)] = store
