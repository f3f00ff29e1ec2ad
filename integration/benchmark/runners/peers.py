"""How each Python library opens, reads and writes, at its best settings.

Each peer imports its libraries itself, so that none pays memory for another's.
"""

import asyncio
import json
import os
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

Job = dict[str, Any]
Values = NDArray[Any]


class Peer:
    """A library under test. `open` is not timed. What tasks call is NumPy's way by default."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def open(self, place: str) -> Any:
        return place

    def read(self, array: Any, region: tuple[slice, ...]) -> Values:
        raise NotImplementedError

    def write(self, array: Any, values: Values) -> None:
        raise NotImplementedError

    def shapes(self, group: Any) -> dict[str, tuple[int, ...]]:
        raise NotImplementedError

    def rechunk(self, source: Any, place: str) -> None:
        raise NotImplementedError

    def point(self, dataset: Any) -> list[Values]:
        raise NotImplementedError

    def select(self, array: Any, key: Any) -> Any:
        return array[key]

    def where(self, array: Any, mask: Values) -> Any:
        return self.select(array, mask)

    def stack(self, array: Any, windows: list[Any]) -> Any:
        return np.stack([array[window] for window in windows])

    def first_rows(self, array: Any, count: int) -> list[Any]:
        return list(islice(array, count))

    def writer(self, array: Any) -> AbstractContextManager[Any]:
        """What takes many small assignments best."""
        return nullcontext(array)

    def tensor(self, file: Any, name: str) -> Any:
        return file[name]


class Hyperslab(Peer):
    def open(self, place: str) -> Any:
        import hyperslab

        if self.job.get("mapped"):
            return hyperslab.open(place, mapped=True)
        return hyperslab.open(place, fsync=False) if self.job["writes"] else hyperslab.open(place)

    def read(self, array: Any, region: tuple[slice, ...]) -> Values:
        return np.asarray(array[region])

    def stack(self, array: Any, windows: list[Any]) -> Any:
        return array.read_many(windows)

    def writer(self, array: Any) -> Any:
        return array.buffered()


class ZarrPython(Peer):
    """zarr-python with its default pipeline, over obstore."""

    pipeline = "zarr.core.codec_pipeline.BatchedCodecPipeline"

    def open(self, place: str) -> Any:
        import zarr

        zarr.config.set(
            {
                "codec_pipeline.path": self.pipeline,
                # zarrs leaves most of the tasks' indexing to zarr-python.
                "codec_pipeline.strict": self.job["action"] != "task",
                "array.write_empty_chunks": True,
                "async.concurrency": self.job["requests"] or 10,
            }
        )
        if self.job["action"] in ("open", "point"):
            return self.store(place)
        mode: Any = "r+" if self.job["writes"] else "r"
        return zarr.open_array(self.store(place), mode=mode, zarr_format=self.job["zarr_format"])

    def store(self, place: str) -> Any:
        from obstore.store import HTTPStore, LocalStore, S3Store
        from zarr.storage import ObjectStore

        if place.startswith("s3://"):
            s3 = S3Store.from_url(place, unsigned_payload=True, client_options={"allow_http": True})
            return ObjectStore(s3)
        if "://" in place:
            return ObjectStore(HTTPStore.from_url(place, client_options={"allow_http": True}))
        return ObjectStore(LocalStore(place))

    def read(self, array: Any, region: tuple[slice, ...]) -> Values:
        from zarr.core.buffer.cpu import NDBuffer

        if array.order == "C":
            return np.asarray(array[region])
        out = np.empty([axis.stop - axis.start for axis in region], array.dtype)
        array.get_basic_selection(region, out=NDBuffer.from_numpy_array(out))
        return out

    def write(self, array: Any, values: Values) -> None:
        array[...] = values

    def shapes(self, group: Any) -> dict[str, tuple[int, ...]]:
        import zarr

        opened = zarr.open_group(group, mode="r", zarr_format=2, use_consolidated=True)
        return {name: array.shape for name, array in opened.arrays()}

    def stack(self, array: Any, windows: list[Any]) -> Any:
        from zarr.core.sync import sync

        async def all_at_once() -> Any:
            return await asyncio.gather(*(array.async_array.getitem(key) for key in windows))

        return np.stack(sync(all_at_once()))


class ZarrPythonLocal(ZarrPython):
    """zarr-python with its default pipeline, over its own local store."""

    def store(self, place: str) -> Any:
        return place


class ZarrPythonFused(ZarrPythonLocal):
    pipeline = "zarr.core.codec_pipeline.FusedCodecPipeline"


class HyperslabPipeline(ZarrPythonLocal):
    pipeline = "hyperslab.CodecPipeline"


class ZarrPython2(Peer):
    def open(self, place: str) -> Any:
        import zarr

        return zarr.open_array(place, mode="r+" if self.job["writes"] else "r")

    def where(self, array: Any, mask: Values) -> Any:
        return array.get_mask_selection(mask)


class ZarrsPython(ZarrPython):
    """zarr-python with zarrs as its pipeline."""

    pipeline = "zarrs.ZarrsCodecPipeline"

    def store(self, place: str) -> Any:
        warnings.filterwarnings("ignore", "Successfully reconstructed a store")
        # Given a plain path, zarrs writes in place, which would not be the same work. A task
        # leaves it that advantage, since a path is what users give.
        is_plain = "://" not in place and self.job["action"] in ("read", "task")
        return place if is_plain else super().store(place)


class Fsspec(ZarrPython):
    """zarr-python over fsspec's file system of references."""

    def open(self, place: str) -> Any:
        import fsspec
        import zarr
        from zarr.storage import FsspecStore

        zarr.config.set({"async.concurrency": self.job["requests"] or 10})
        with fsspec.open(place) as file:
            references = json.load(file)
        # fsspec has no relative targets.
        for reference in references["refs"].values():
            if isinstance(reference, list):
                reference[0] = f"{place.rpartition('/')[0]}/{reference[0]}"
        options = {"remote_protocol": "http", "remote_options": {"asynchronous": True}}
        files = fsspec.filesystem(
            "reference", fo=references, asynchronous=True, skip_instance_cache=True, **options
        )
        store = FsspecStore(files, read_only=True, path="")
        return zarr.open_array(store, path=self.job["node"], mode="r", zarr_format=2)


class Dask(ZarrPythonFused):
    """Dask's threads over zarr-python, with no limit on memory."""

    def open(self, place: str) -> Any:
        import dask.array

        # Dask imports much on first use, which must not be timed.
        dask.array.ones(2, chunks=1).rechunk(2).store(np.empty(2), lock=False)
        return dask.array.from_zarr(super().open(place))

    def rechunk(self, source: Any, place: str) -> None:
        import zarr

        like, chunks = super().open(self.job["source"]), self.job["chunks"]
        dest = zarr.create_array(
            place,
            shape=like.shape,
            dtype=like.dtype,
            chunks=chunks,
            compressors=like.compressors,
            fill_value=like.fill_value,
            zarr_format=2,
        )
        # A task for each row of new chunks makes a far smaller graph than one for each chunk.
        source.rechunk((*chunks[:-1], -1)).store(dest, lock=False)


class Xarray(ZarrPython):
    """xarray at its fastest: without Dask, told the format, and with each store's best pipeline."""

    def open(self, place: str) -> Any:
        import xarray
        from zarr.storage import MemoryStore

        # xarray imports much on first use, which must not be timed.
        sample: Any = MemoryStore()
        times = np.array([0], "datetime64[ns]")
        xarray.Dataset(coords={"time": times}).to_zarr(sample, zarr_format=2)
        xarray.open_zarr(sample, chunks=None).sel(time=times[0], method="nearest")
        return (ZarrPython if "://" in place else ZarrPythonFused)(self.job).open(place)

    def point(self, dataset: Any) -> list[Values]:
        import xarray

        opened = xarray.open_zarr(dataset, chunks=None, zarr_format=2, consolidated=True)
        series = opened[self.job["node"]].sel(self.job["point"], method="nearest")
        return [np.ascontiguousarray(series.values), series["time"].values.view("i8")]


class TensorStore(Peer):
    def open(self, place: str) -> Any:
        import tensorstore

        context: dict[str, Any] = {
            "cache_pool": {"total_bytes_limit": 0},
            "file_io_sync": self.job["fsync"],
            "file_io_locking": {"mode": "none"},
        }
        if self.job["requests"]:
            limited = ("file_io", "http_request", "s3_request")
            context |= {f"{name}_concurrency": {"limit": self.job["requests"]} for name in limited}
        spec = {
            "driver": "zarr3" if self.job["zarr_format"] == 3 else "zarr",
            "kvstore": self.kvstore(place),
            "context": context,
            "store_data_equal_to_fill_value": True,
        }
        return tensorstore.open(spec, open=True).result()

    def kvstore(self, place: str) -> dict[str, Any]:
        if place.startswith("s3://"):
            bucket, path = place.removeprefix("s3://").split("/", 1)
            return {
                "driver": "s3",
                "bucket": bucket,
                "path": path,
                "endpoint": os.environ["AWS_ENDPOINT_URL"],
                "aws_region": os.environ["AWS_REGION"],
                "aws_credentials": {"type": "environment"},
            }
        if "://" in place:
            return {"driver": "http", "base_url": place}
        return {"driver": "file", "path": place}

    def read(self, array: Any, region: tuple[slice, ...]) -> Values:
        return np.asarray(array[region].read(order="C").result())

    def write(self, array: Any, values: Values) -> None:
        array.write(values, can_reference_source_data_indefinitely=True).result()

    def select(self, array: Any, key: Any) -> Any:
        return array[key].read().result()

    def stack(self, array: Any, windows: list[Any]) -> Any:
        import tensorstore

        views = [array[window].translate_to[0] for window in windows]
        return tensorstore.stack(views).read().result()

    def first_rows(self, array: Any, count: int) -> list[Any]:
        return [self.select(array, row) for row in range(count)]

    @contextmanager
    def writer(self, array: Any) -> Iterator[Any]:
        import tensorstore

        with tensorstore.Transaction() as transaction:
            yield array.with_transaction(transaction)


class NumPy(Peer):
    def read(self, array: Any, region: tuple[slice, ...]) -> Values:
        return np.asarray(np.load(array)[region])


class NumPyMapped(Peer):
    def open(self, place: str) -> Any:
        return np.load(place, mmap_mode="r")


class Safetensors(Peer):
    def open(self, place: str) -> Any:
        from safetensors.numpy import load_file

        return lambda: load_file(place)

    def read(self, array: Any, region: tuple[slice, ...]) -> Values:
        return np.asarray(array()[self.job["node"]][region])


class SafetensorsSlices(Peer):
    def open(self, place: str) -> Any:
        from safetensors import safe_open

        return safe_open(place, framework="numpy")

    def tensor(self, file: Any, name: str) -> Any:
        return file.get_slice(name)


PEERS = {
    "hyperslab-python": Hyperslab,
    "hyperslab-pipeline": HyperslabPipeline,
    "zarr-default": ZarrPythonLocal,
    "zarr2": ZarrPython2,
    "zarr-obstore": ZarrPython,
    "zarr-fused": ZarrPythonFused,
    "zarrs-python": ZarrsPython,
    "tensorstore": TensorStore,
    "fsspec": Fsspec,
    "dask": Dask,
    "xarray": Xarray,
    "numpy": NumPy,
    "numpy-mapped": NumPyMapped,
    "safetensors": Safetensors,
    "safetensors-slices": SafetensorsSlices,
}
