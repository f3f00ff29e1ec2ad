"""The rows of the table. A new row is one more line in `ROWS`."""

import sys
from dataclasses import dataclass, replace
from typing import Literal

GROWTH_LIMIT = 1.2
"""The most that time per byte may grow by, at ten times the data, the chunks or the indices."""

BINDING_LIMIT = 1.1
"""The most that hyperslab's time from Python may be, over its time from Rust."""

MEMORY_LIMIT = 64 << 20
"""The most memory that hyperslab may use beyond a whole read, a write or a large batch."""

Suite = Literal["engine", "pipeline", "everyday", "calls", "growth", "memory"]
"""In `engine` hyperslab runs from Rust, in `pipeline` under zarr-python, and else from Python."""


@dataclass(frozen=True)
class Row:
    store: str
    """A key of `stores.STORES`."""
    workload: str
    """A key of `workloads.WORKLOADS`."""
    data: str
    """A name in `data.data_sets`."""
    target: float = 1 / GROWTH_LIMIT
    """The least that the fastest rival's time over hyperslab's should be."""
    grown_from: str | None = None
    """If set, the only rival is hyperslab itself on this data, and times count per byte."""
    from_python: bool = False
    """Whether hyperslab is also timed through its Python package."""
    peak: int | None = None
    """If set, the most memory that hyperslab's process may have resident."""
    suite: Suite = "engine"
    scale: int = 1
    """How many times its usual number of indices a task draws."""
    microseconds: float | None = None
    """If set, the longest that each call of a task may take."""

    @property
    def name(self) -> str:
        if self.suite == "engine":
            return f"{self.store}/{self.workload}/{self.data}"
        if self.suite == "pipeline":
            return f"{self.suite}/{self.workload}/{self.data}"
        return f"{self.suite}/{self.workload}"

    @property
    def base(self) -> "Row":
        """The smaller work that a row of growth is compared with."""
        return replace(self, data=self.grown_from or self.data, scale=1)


ROWS = [
    Row("disk", "read", "volume_lz4", 2.0, from_python=True),
    Row("disk", "read", "volume_lz4_128", 1.5),
    Row("disk", "read", "volume_lz4_f", 4.5),
    Row("disk", "read", "volume_bitshuffle", 1.5),
    Row("disk", "read", "volume_zstd", 1.2),
    Row("disk", "read", "volume_zlib", 1.8),
    Row("disk", "read", "volume_raw", 1.9),
    Row("disk", "read", "climate", 1.2),
    Row("disk", "read", "small", 2.0),
    Row("disk", "read", "shards", 2.0),
    Row("disk", "read", "shards_small", 1.4),
    Row("disk", "read", "volume.npy", 1.0),
    Row("disk", "read", "volume.safetensors", 1.0),
    Row("disk", "windows", "volume_lz4", 1.7, from_python=True),
    Row("disk", "windows", "volume_lz4_128", 3.4),
    Row("disk", "windows", "volume_zstd", 1.2),
    Row("disk", "windows", "shards", 1.7),
    Row("disk", "series", "climate", 8.0),
    Row("disk", "write", "volume_lz4", 1.3),
    Row("disk", "write", "volume_zstd", 1.0),
    Row("disk", "write", "volume_raw", 1.6),
    Row("disk", "write", "shards", 1.2),
    Row("disk", "fsync", "volume_lz4", 1.1),
    Row("disk", "rechunk", "steps", 1.0, peak=384 << 20),
    Row("disk", "export", "steps", peak=256 << 20),
    Row("s3", "read", "volume_lz4", 1.3),
    Row("s3", "read", "shards", 1.1),
    Row("s3", "write", "volume_lz4", 1.0),
    Row("nginx", "read", "volume_lz4", 2.0),
    Row("nginx", "read", "small", 1.6),
    Row("nginx", "read", "shards_small", 1.3),
    Row("nginx", "series", "climate", 4.0),
    Row("nginx", "series", "archive", 3.0),
    # Elsewhere the contestants trust only the system's own store of certificates.
    *([Row("https", "read", "volume_lz4", 1.3)] if sys.platform == "linux" else []),
    Row("delay", "read", "volume_lz4", 1.1),
    Row("tail", "read", "volume_lz4", 2.0),
    Row("delay", "windows", "shards_small", 1.8),
    Row("delay", "open", "group_consolidated", 1.8),
    Row("disk", "point", "weather", 3.0),
    Row("delay", "point", "weather", 3.0),
    Row("capped", "read", "one_chunk", 3.0),
    Row("distant", "read", "noise", 1.0),
    Row("distant", "write", "noise", 1.0),
    Row("disk", "read", "data_x10", grown_from="volume_lz4"),
    Row("disk", "read", "chunks_x10", grown_from="volume_lz4"),
    Row("disk", "write", "data_x10", grown_from="volume_lz4"),
    Row("disk", "write", "chunks_x10", grown_from="volume_lz4"),
    Row("disk", "read", "volume_lz4", 1.3, suite="pipeline"),
    Row("disk", "read", "shards", 1.3, suite="pipeline"),
    Row("disk", "windows", "volume_lz4", 1.3, suite="pipeline"),
    Row("disk", "windows", "shards", 1.3, suite="pipeline"),
    Row("disk", "batches", "table", 2.5, suite="everyday"),
    Row("disk", "crops", "images", 2.0, suite="everyday"),
    Row("disk", "points", "images", 2.0, suite="everyday"),
    Row("disk", "mask", "table", 2.0, suite="everyday"),
    Row("disk", "single-rows", "table", 2.0, suite="everyday"),
    Row("disk", "iterate", "table", 1.0, suite="everyday"),
    Row("disk", "strings", "names", 1.5, suite="everyday"),
    Row("disk", "row-writes", "table", 1.5, suite="everyday"),
    Row("disk", "npy-row", "table.npy", suite="calls", microseconds=15),
    Row("disk", "mapped-rows", "table.npy", 0.5, suite="calls"),
    Row("disk", "checkpoint-rows", "model.safetensors", 1.0, suite="calls"),
    Row("disk", "checkpoint-columns", "model.safetensors", 1.0, suite="calls"),
    Row("disk", "points", "images", grown_from="images", suite="growth", scale=10),
    Row("disk", "mask", "table", grown_from="table", suite="growth", scale=10),
    Row("disk", "crops", "images", grown_from="images", suite="growth", scale=10),
    Row("disk", "large-batch", "images", suite="memory"),
]
