"""The rows of the table. A new row is one more line in `ROWS`."""

from dataclasses import dataclass

GROWTH_LIMIT = 1.2
"""The most that time per byte may grow by, at ten times the data or the chunk count."""

BINDING_LIMIT = 1.1
"""The most that hyperslab's time from Python may be, over its time from Rust."""

MEMORY_LIMIT = 64 << 20
"""The most memory that hyperslab may use beyond a whole read's output or a write's input."""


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

    @property
    def name(self) -> str:
        return f"{self.store}/{self.workload}/{self.data}"


ROWS = [
    Row("disk", "read", "volume_lz4", 1.6, from_python=True),
    Row("disk", "read", "volume_lz4_128", 1.5),
    Row("disk", "read", "volume_lz4_f", 2.5),
    Row("disk", "read", "volume_bitshuffle", 1.4),
    Row("disk", "read", "volume_zstd", 1.1),
    Row("disk", "read", "volume_zlib", 1.8),
    Row("disk", "read", "volume_raw", 1.6),
    Row("disk", "read", "climate", 1.1),
    Row("disk", "read", "small", 2.0),
    Row("disk", "read", "volume.npy", 1.0),
    Row("disk", "read", "volume.safetensors", 1.0),
    Row("disk", "windows", "volume_lz4", 1.6, from_python=True),
    Row("disk", "windows", "volume_lz4_128", 3.4),
    Row("disk", "windows", "volume_zstd", 1.1),
    Row("disk", "series", "climate", 5.0),
    Row("disk", "write", "volume_lz4", 1.3),
    Row("disk", "write", "volume_zstd", 1.0),
    Row("disk", "write", "volume_raw", 1.3),
    Row("disk", "fsync", "volume_lz4", 1.4),
    Row("disk", "rechunk", "steps", 1.0, peak=384 << 20),
    Row("disk", "export", "steps", peak=256 << 20),
    Row("s3", "read", "volume_lz4", 1.1),
    Row("s3", "write", "volume_lz4", 1.0),
    Row("nginx", "read", "volume_lz4", 1.8),
    Row("nginx", "read", "small", 1.6),
    Row("nginx", "series", "climate", 3.0),
    Row("nginx", "series", "archive", 3.0),
    Row("delay", "read", "volume_lz4", 1.1),
    Row("tail", "read", "volume_lz4", 1.7),
    Row("delay", "open", "group_consolidated", 1.5),
    Row("disk", "point", "weather", 3.0),
    Row("delay", "point", "weather", 3.0),
    Row("capped", "read", "one_chunk", 3.0),
    Row("distant", "read", "noise", 1.0),
    Row("distant", "write", "noise", 1.0),
    Row("disk", "read", "data_x10", grown_from="volume_lz4"),
    Row("disk", "read", "chunks_x10", grown_from="volume_lz4"),
    Row("disk", "write", "data_x10", grown_from="volume_lz4"),
    Row("disk", "write", "chunks_x10", grown_from="volume_lz4"),
]
