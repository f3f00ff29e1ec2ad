"""The programs that are timed, and which rows each can run."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmark.builds import Builds
from benchmark.data import ArrayData, Data
from benchmark.rows import Row, Suite
from benchmark.workloads import WORKLOADS
from harness.environments import environment

Command = Callable[[Builds], list[str | Path]]
Condition = Callable[[Row, Data], bool]


@dataclass(frozen=True)
class Contestant:
    name: str
    label: str
    command: Command
    condition: Condition
    suites: tuple[Suite, ...] = ("engine",)

    def can_run(self, row: Row, data: Data) -> bool:
        return row.suite in self.suites and self.condition(row, data)


def python(
    name: str,
    label: str,
    condition: Condition,
    suites: tuple[Suite, ...] = ("engine",),
    interpreter: Callable[[Builds], str | Path] = lambda _: sys.executable,
) -> Contestant:
    def command(builds: Builds) -> list[str | Path]:
        return [interpreter(builds), "-m", "benchmark.runners.python", name]

    return Contestant(name, label, command, condition, suites)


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
    """The floor knows neither shards nor TLS. Remotely, it only reads and writes whole arrays."""
    if WORKLOADS[row.workload].is_copy or data.zarr_format == 3 or row.store == "https":
        return False
    is_whole = row.workload in ("read", "write")
    return isinstance(data, ArrayData) and (row.store == "disk" or is_whole)


HYPERSLAB = Contestant("hyperslab", "hyperslab", lambda builds: [builds.hyperslab], lambda *_: True)
RELEASED = Contestant(
    "hyperslab-release",
    "hyperslab, last release",
    lambda builds: [builds.released],
    lambda _, data: data.zarr_format == 2 and data.format not in ("dataset", "references"),
)
BINDING = python(
    "hyperslab-python",
    "hyperslab from Python",
    lambda row, _: row.from_python or row.suite != "engine",
    ("engine", "everyday", "calls", "growth", "memory"),
    lambda builds: builds.python,
)
PIPELINE = python(
    "hyperslab-pipeline",
    "zarr-python, hyperslab",
    is_zarr,
    ("pipeline",),
    lambda builds: builds.python,
)
FLOOR = Contestant("floor", "floor", lambda builds: [builds.native["floor"]], has_floor)

CONTESTANTS = [
    HYPERSLAB,
    RELEASED,
    BINDING,
    PIPELINE,
    python("zarr-default", "zarr-python, default", is_zarr, ("pipeline", "everyday")),
    python(
        "zarr-fused",
        "zarr-python, fused",
        lambda row, data: row.store == "disk" and without_fsync(row, data),
        ("engine", "pipeline", "everyday"),
    ),
    python(
        "zarr-obstore",
        "zarr-python, obstore",
        lambda row, data: row.store != "disk" and data.format in ("zarr", "group"),
    ),
    python("zarr2", "zarr-python 2", is_zarr, ("everyday",), lambda _: environment("zarr2")),
    python("tensorstore", "TensorStore", without_filters, ("engine", "everyday")),
    zarrs("sync"),
    zarrs("async"),
    zarrs("by-chunk"),
    python("zarrs-python", "zarrs-python", without_fsync, ("engine", "pipeline", "everyday")),
    python("dask", "Dask, zarr-python", lambda row, _: row.workload == "rechunk"),
    python("xarray", "xarray, zarr-python", lambda _, data: data.format == "dataset"),
    python("fsspec", "zarr-python, fsspec", lambda _, data: data.format == "references"),
    python("numpy", "numpy.load", lambda _, data: data.format == "npy"),
    python("safetensors", "safetensors", lambda _, data: data.format == "safetensors"),
    python(
        "numpy-mapped", "numpy.memmap", lambda row, _: row.workload == "mapped-rows", ("calls",)
    ),
    python(
        "safetensors-slices",
        "safetensors",
        lambda _, data: data.format == "safetensors",
        ("calls",),
    ),
    FLOOR,
]


def ours(row: Row) -> Contestant:
    """The form of hyperslab that the row judges."""
    return {"engine": HYPERSLAB, "pipeline": PIPELINE}.get(row.suite, BINDING)
