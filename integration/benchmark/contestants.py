"""The programs that are timed, and which rows each can run."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmark.builds import Builds
from benchmark.data import ArrayData, Data
from benchmark.rows import Row
from benchmark.workloads import WORKLOADS

Command = Callable[[Builds], list[str | Path]]


@dataclass(frozen=True)
class Contestant:
    name: str
    label: str
    command: Command
    can_run: Callable[[Row, Data], bool]


def python(name: str, label: str, can_run: Callable[[Row, Data], bool]) -> Contestant:
    command: list[str | Path] = [sys.executable, "-m", "benchmark.runners.python", name]
    return Contestant(name, label, lambda _: command, can_run)


def zarrs(api: str) -> Contestant:
    label = f"zarrs, {api.replace('-', ' ')}"
    return Contestant(f"zarrs-{api}", label, lambda builds: [builds.native["zarrs"], api], is_zarr)


def is_zarr(row: Row, data: Data) -> bool:
    """Whether it reads or writes a Zarr array."""
    return data.format == "zarr" and not WORKLOADS[row.workload].is_copy


def without_fsync(row: Row, data: Data) -> bool:
    return is_zarr(row, data) and not WORKLOADS[row.workload].fsync


def without_filters(row: Row, data: Data) -> bool:
    return is_zarr(row, data) and isinstance(data, ArrayData) and not data.filters


def has_floor(row: Row, data: Data) -> bool:
    """Remotely, the floor only reads and writes whole arrays."""
    if WORKLOADS[row.workload].is_copy:
        return False
    is_whole = row.workload in ("read", "write")
    return isinstance(data, ArrayData) and (row.store == "disk" or is_whole)


HYPERSLAB = Contestant("hyperslab", "hyperslab", lambda builds: [builds.hyperslab], lambda *_: True)
RELEASED = Contestant(
    "hyperslab-release",
    "hyperslab, last release",
    lambda builds: [builds.released],
    lambda _, data: data.format not in ("dataset", "references"),
)
BINDING = Contestant(
    "hyperslab-python",
    "hyperslab from Python",
    lambda builds: [builds.python, "-m", "benchmark.runners.python", "hyperslab"],
    lambda row, _: row.from_python,
)
FLOOR = Contestant("floor", "floor", lambda builds: [builds.native["floor"]], has_floor)

CONTESTANTS = [
    HYPERSLAB,
    RELEASED,
    BINDING,
    python(
        "zarr-fused",
        "zarr-python, fused",
        lambda row, data: row.store == "disk" and without_fsync(row, data),
    ),
    python(
        "zarr-obstore",
        "zarr-python, obstore",
        lambda row, data: row.store != "disk" and data.format in ("zarr", "group"),
    ),
    python("tensorstore", "TensorStore", without_filters),
    zarrs("sync"),
    zarrs("async"),
    zarrs("by-chunk"),
    python("zarrs-python", "zarrs-python", without_fsync),
    python("dask", "Dask, zarr-python", lambda row, _: row.workload == "rechunk"),
    python("xarray", "xarray, zarr-python", lambda _, data: data.format == "dataset"),
    python("fsspec", "zarr-python, fsspec", lambda _, data: data.format == "references"),
    python("numpy", "numpy.load", lambda _, data: data.format == "npy"),
    python("safetensors", "safetensors", lambda _, data: data.format == "safetensors"),
    FLOOR,
]
