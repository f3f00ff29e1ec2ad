"""The Python peers' side of the benchmark. Usage: python -m benchmark.runners.python PEER < JOB

Each peer imports its libraries itself, so that none pays memory for another's.
"""

import json
import os
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmark.checksum import checksum, listing

Job = dict[str, Any]
Values = NDArray[Any]


class Peer:
    """A library under test. `open` is not timed."""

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


class Hyperslab(Peer):
    def open(self, place: str) -> Any:
        import hyperslab

        return hyperslab.open(place)

    def read(self, array: Any, region: tuple[slice, ...]) -> Values:
        return np.asarray(array[region])


class ZarrPython(Peer):
    """zarr-python with its default pipeline, over obstore."""

    pipeline = "zarr.core.codec_pipeline.BatchedCodecPipeline"

    def open(self, place: str) -> Any:
        import zarr

        zarr.config.set(
            {
                "codec_pipeline.path": self.pipeline,
                "codec_pipeline.strict": True,
                "array.write_empty_chunks": True,
                "async.concurrency": self.job["requests"] or 10,
            }
        )
        if self.job["action"] in ("open", "point"):
            return self.store(place)
        mode: Any = "r+" if self.job["action"] == "write" else "r"
        return zarr.open_array(self.store(place), mode=mode, zarr_format=2)

    def store(self, place: str) -> Any:
        from obstore.store import HTTPStore, LocalStore, S3Store
        from zarr.storage import ObjectStore

        if place.startswith("s3://"):
            s3 = S3Store.from_url(place, unsigned_payload=True, client_options={"allow_http": True})
            return ObjectStore(s3)
        if place.startswith("http://"):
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


class ZarrPythonFused(ZarrPython):
    """zarr-python with its opt-in fused pipeline, over its own local store."""

    pipeline = "zarr.core.codec_pipeline.FusedCodecPipeline"

    def store(self, place: str) -> Any:
        return place


class ZarrsPython(ZarrPython):
    """zarr-python with zarrs as its pipeline."""

    pipeline = "zarrs.ZarrsCodecPipeline"

    def store(self, place: str) -> Any:
        warnings.filterwarnings("ignore", "Successfully reconstructed a store")
        # Given a plain path, zarrs writes in place, which would not be the same work.
        local_read = "://" not in place and self.job["action"] == "read"
        return place if local_read else super().store(place)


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
            "driver": "zarr",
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
        if place.startswith("http://"):
            return {"driver": "http", "base_url": place}
        return {"driver": "file", "path": place}

    def read(self, array: Any, region: tuple[slice, ...]) -> Values:
        return np.asarray(array[region].read(order="C").result())

    def write(self, array: Any, values: Values) -> None:
        array.write(values, can_reference_source_data_indefinitely=True).result()


class NumPy(Peer):
    def read(self, array: Any, region: tuple[slice, ...]) -> Values:
        return np.asarray(np.load(array)[region])


class Safetensors(Peer):
    def open(self, place: str) -> Any:
        from safetensors.numpy import load_file

        return lambda: load_file(place)

    def read(self, array: Any, region: tuple[slice, ...]) -> Values:
        return np.asarray(array()[self.job["node"]][region])


PEERS = {
    "hyperslab": Hyperslab,
    "zarr-obstore": ZarrPython,
    "zarr-fused": ZarrPythonFused,
    "zarrs-python": ZarrsPython,
    "tensorstore": TensorStore,
    "fsspec": Fsspec,
    "dask": Dask,
    "xarray": Xarray,
    "numpy": NumPy,
    "safetensors": Safetensors,
}


def workload(peer: Peer, job: Job) -> Callable[[Any], Any]:
    """The function that is timed. It returns the outputs, which are then checksummed."""
    regions = [tuple(slice(*axis) for axis in region) for region in job["regions"]]
    if job["action"] == "write":
        values = np.empty(job["shape"], "<u2")
        for copy in values.reshape(job["copies"], -1):
            with Path(job["input"]).open("rb") as file:
                file.readinto(copy)

    def read(array: Any) -> list[Values]:
        if len(regions) == 1:
            return [peer.read(array, regions[0])]
        # The threads share one queue, since a future for each region would be timed too.
        queue, outputs = enumerate(regions), {}

        def lane(_: int) -> None:
            for number, region in queue:
                outputs[number] = peer.read(array, region)

        with ThreadPoolExecutor(job["at_once"]) as pool:
            list(pool.map(lane, range(job["at_once"])))
        return [outputs[number] for number in range(len(regions))]

    def write(array: Any) -> list[bytes]:
        peer.write(array, values)
        return []

    def describe(group: Any) -> list[bytes]:
        return listing(peer.shapes(group))

    def rechunk(pair: tuple[Any, str]) -> list[bytes]:
        peer.rechunk(*pair)
        return []

    actions: dict[str, Callable[[Any], Any]] = {
        "read": read,
        "write": write,
        "rechunk": rechunk,
        "point": peer.point,
    }
    return actions.get(job["action"], describe)


def peak_bytes() -> int | None:
    """Known on Linux only. `getrusage` would count the memory of the parent process as well."""
    if sys.platform != "linux":
        return None
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


def main() -> None:
    job = json.load(sys.stdin)
    peer = PEERS[sys.argv[1]](job)
    work, patience = workload(peer, job), job["patience"]
    for place in job["places"]:
        handle = (peer.open(job["source"]), place) if "source" in job else peer.open(place)
        start, cpu_start = time.perf_counter(), time.process_time()
        outputs = work(handle)
        seconds, cpu = time.perf_counter() - start, time.process_time() - cpu_start

        sample = {"seconds": seconds, "cpu": cpu, "peak": peak_bytes(), "crc": checksum(outputs)}
        del outputs
        print(json.dumps(sample), flush=True)
        patience -= seconds
        if patience < 0:
            break


if __name__ == "__main__":
    main()
