"""The data sets: most are a smooth field plus noise, of about 256 MiB, kept in the work folder."""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import zarr
from numcodecs import Blosc, Shuffle, Zlib, Zstd
from numpy.typing import NDArray
from zarr.codecs import BloscCodec

from benchmark.runners.tasks import tensor_name
from harness.work import provide

Shape = tuple[int, ...]


def volume_plane(z: int, shape: Shape, noise: np.random.Generator) -> NDArray[Any]:
    """Counts, as in a microscope stack."""
    y, x = np.ogrid[: shape[0], : shape[1]]
    smooth = 300 * np.sin(x / 71 + z / 97) * np.cos(y / 53) + 150 * np.sin((x + y + z) / 131)
    return np.asarray(1000 + smooth + noise.normal(0, 8, shape))


def climate_plane(step: int, shape: Shape, noise: np.random.Generator) -> NDArray[Any]:
    """Temperatures by latitude and longitude, rounded to 1/512 K."""
    latitude = np.linspace(-np.pi / 2, np.pi / 2, shape[0]).reshape(-1, 1)
    longitude = np.linspace(0, 2 * np.pi, shape[1], endpoint=False)
    waves = 6 * np.sin(5 * longitude + step / 4) * np.sin(6 * latitude)
    kelvin = 250 + 50 * np.cos(latitude) + waves + noise.normal(0, 0.3, shape)
    return np.asarray(np.round(kelvin * 512) / 512)


def noise_plane(_: int, shape: Shape, noise: np.random.Generator) -> NDArray[Any]:
    """Values that do not compress, so that all their bytes cross the network."""
    return noise.integers(1 << 16, size=shape)


def feature_plane(_: int, shape: Shape, noise: np.random.Generator) -> NDArray[Any]:
    """Measurements or weights, to two decimals."""
    return noise.normal(size=shape).round(2)


def image_plane(_: int, shape: Shape, noise: np.random.Generator) -> NDArray[Any]:
    """Four bits of noise on a ramp, which starts again every 256 rows."""
    ramp = np.arange(shape[0]).reshape(-1, 1) % 256 // 2
    return np.asarray(ramp + noise.integers(16, size=shape, dtype=np.uint8))


@dataclass(frozen=True)
class Field:
    """Values, kept as a raw file. Checksums come from it, so they owe nothing to a contestant."""

    name: str
    shape: Shape
    dtype: str
    seed: int
    plane: Callable[[int, Shape, np.random.Generator], NDArray[Any]]

    def file(self, folder: str) -> Path:
        def write(path: Path) -> None:
            noise = np.random.default_rng(self.seed)
            with path.open("wb") as file:
                for index in range(self.shape[0]):
                    self.plane(index, self.shape[1:], noise).astype(self.dtype).tofile(file)

        return provide(f"{folder}/{self.name}.raw", repr(self), write)

    def __repr__(self) -> str:
        return f"{self.name} {self.shape} {self.dtype} {self.seed}"


@dataclass(frozen=True)
class ArrayData:
    """A field as a Zarr array, or as a single file if the name has an extension."""

    folder: str
    name: str
    field: Field
    chunks: Shape = (64, 64, 64)
    compressor: Any = None
    filters: Any = None
    order: Any = "C"
    copies: int = 1
    """The field is stacked this many times along the first axis."""
    zarr_format = 2

    @property
    def shape(self) -> Shape:
        return (self.copies * self.field.shape[0], *self.field.shape[1:])

    @property
    def item_size(self) -> int:
        return np.dtype(self.field.dtype).itemsize

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.item_size

    @property
    def format(self) -> str:
        return self.name.partition(".")[2] or "zarr"

    @property
    def node(self) -> str | None:
        """The array's name, in a file that is a group."""
        return self.field.name if self.format == "safetensors" else None

    def values(self) -> NDArray[Any]:
        """One copy of the field."""
        return np.memmap(
            self.field.file(self.folder), self.field.dtype, "r", shape=self.field.shape
        )

    def path(self) -> Path:
        return provide(f"{self.folder}/{self.name}", repr(self), self._write)

    def _write(self, path: Path) -> None:
        values = np.asarray(self.values())
        if self.format == "npy":
            np.save(path, values)
        elif self.format == "safetensors":
            safetensors.numpy.save_file({self.field.name: values}, path)
        else:
            array = zarr.create_array(
                path,
                shape=self.shape,
                dtype=values.dtype,
                chunks=self.chunks,
                compressors=self.compressor,
                filters=self.filters,
                order=self.order,
                fill_value=0,
                zarr_format=2,
                overwrite=True,
            )
            for start in range(0, self.shape[0], len(values)):
                array[start : start + len(values)] = values


@dataclass(frozen=True, kw_only=True)
class ShardedData(ArrayData):
    """A field as a Zarr v3 array in shards."""

    shards: Shape
    zarr_format = 3

    def _write(self, path: Path) -> None:
        zarr.create_array(
            path,
            data=np.asarray(self.values()),
            chunks=self.chunks,
            shards=self.shards,
            compressors=self.compressor,
            overwrite=True,
        )


@dataclass(frozen=True)
class CheckpointData(ArrayData):
    """A safetensors file with a tensor for each plane of the field."""

    def tensors(self) -> dict[str, NDArray[Any]]:
        return {tensor_name(index): plane for index, plane in enumerate(np.asarray(self.values()))}

    def _write(self, path: Path) -> None:
        safetensors.numpy.save_file(self.tensors(), path)


@dataclass(frozen=True, kw_only=True)
class ArchiveData(ArrayData):
    """A field in many HDF5 files with a chunk for each step, and kerchunk's references to them."""

    steps_per_file: int

    @property
    def format(self) -> str:
        return "references"

    @property
    def node(self) -> str:
        return self.field.name

    def _write(self, path: Path) -> None:
        import h5py
        from kerchunk.combine import concatenate_arrays
        from kerchunk.hdf import SingleHdf5ToZarr

        shutil.rmtree(path, ignore_errors=True)
        path.mkdir()
        parts = []
        for start in range(0, self.shape[0], self.steps_per_file):
            name, values = f"{start}.nc", self.values()[start : start + self.steps_per_file]
            with h5py.File(path / name, "w") as file:
                encoding = {"chunks": self.chunks, "compression": 1, "shuffle": True}
                file.create_dataset(self.node, data=values, **encoding)
            with (path / name).open("rb") as file:
                parts.append(SingleHdf5ToZarr(file, name, inline_threshold=0).translate())
        references = concatenate_arrays(parts, path=self.node)
        (path / REFERENCES).write_text(json.dumps(references))


REFERENCES = "references.json"
"""The name of the set in an archive's folder."""

LZ4 = Blosc("lz4", 5, Blosc.SHUFFLE)


@dataclass(frozen=True)
class TextData:
    """Short names, as a Zarr array of strings."""

    folder: str
    name: str
    shape: tuple[int]
    chunks: tuple[int]
    format = "zarr"
    zarr_format = 2

    def values(self) -> NDArray[Any]:
        hashes = np.arange(self.shape[0], dtype=np.uint32) * np.uint32(2654435761)
        return np.array([f"cell-{each:x}" for each in hashes.tolist()], object)

    def path(self) -> Path:
        return provide(f"{self.folder}/{self.name}", repr(self), self._write)

    def _write(self, path: Path) -> None:
        layout: dict[str, Any] = {"shape": self.shape, "chunks": self.chunks, "compressors": LZ4}
        array = zarr.create_array(path, dtype=str, zarr_format=2, overwrite=True, **layout)
        array[:] = self.values()


@dataclass(frozen=True)
class GroupData:
    """A consolidated group of small arrays."""

    folder: str
    name: str
    count: int
    format = "group"
    zarr_format = 2

    def shapes(self) -> dict[str, Shape]:
        return {f"a{index:03}": (index + 1, 4) for index in range(self.count)}

    def path(self) -> Path:
        return provide(f"{self.folder}/{self.name}", repr(self), self._write)

    def _write(self, path: Path) -> None:
        shutil.rmtree(path, ignore_errors=True)
        group = zarr.create_group(path, zarr_format=2)
        for index, (name, shape) in enumerate(self.shapes().items()):
            values = np.arange(prod(shape), dtype="<i4").reshape(shape)
            options: dict[str, Any] = {"compressors": LZ4, "attributes": {"index": index}}
            group.create_array(name, data=values, chunks=shape, fill_value=0, **options)
        zarr.consolidate_metadata(path, zarr_format=2)


@dataclass(frozen=True)
class DatasetData:
    """Hourly runs as xarray stores them: three packed variables, with a chunk for each day."""

    folder: str
    name: str
    field: Field
    format = "dataset"
    zarr_format = 2
    scale, offset = 1 / 500, 275.0

    def coordinates(self) -> dict[str, NDArray[Any]]:
        steps, rows, columns = self.field.shape
        return {
            "time": np.datetime64("2024-01-01", "ns") + np.arange(steps) * np.timedelta64(1, "h"),
            "lat": np.linspace(90, -90, rows),
            "lon": np.linspace(0, 360, columns, endpoint=False),
        }

    def packed(self) -> NDArray[Any]:
        return np.memmap(
            self.field.file(self.folder), self.field.dtype, "r", shape=self.field.shape
        )

    def series(self, point: dict[str, float]) -> list[NDArray[Any]]:
        """The physical values that are nearest to a point, and their times in nanoseconds."""
        labels = self.coordinates()
        row, column = (np.abs(labels[name] - point[name]).argmin() for name in ("lat", "lon"))
        return [self.packed()[:, row, column] * self.scale + self.offset, labels["time"].view("i8")]

    def path(self) -> Path:
        return provide(f"{self.folder}/{self.name}", repr(self), self._write)

    def _write(self, path: Path) -> None:
        import xarray

        attributes = {"scale_factor": self.scale, "add_offset": self.offset, "_FillValue": -32768}
        variable = (("time", "lat", "lon"), np.asarray(self.packed()), attributes)
        names = ["t2m", "d2m", "skt"]
        storage = {"chunks": (24, *self.field.shape[1:]), "compressors": LZ4}
        xarray.Dataset(dict.fromkeys(names, variable), self.coordinates()).to_zarr(
            path, mode="w", zarr_format=2, consolidated=True, encoding=dict.fromkeys(names, storage)
        )


def packed_plane(step: int, shape: Shape, noise: np.random.Generator) -> NDArray[Any]:
    """The same temperatures, as a dataset packs them."""
    kelvin = climate_plane(step, shape, noise)
    return np.asarray(np.round((kelvin - DatasetData.offset) / DatasetData.scale))


Data = ArrayData | TextData | GroupData | DatasetData


def data_sets(*, tiny: bool) -> dict[str, Data]:
    """Every data set by name. Nothing is generated until its path is asked for."""
    folder = "data/tiny" if tiny else "data/full"
    volume = Field("volume", (128, 128, 64) if tiny else (512, 512, 512), "<u2", 1, volume_plane)
    climate = Field("climate", (3 if tiny else 65, 721, 1440), "<f4", 2, climate_plane)
    steps = Field("steps", (8, 73, 144) if tiny else (520, 721, 1440), "<f4", 3, climate_plane)
    noise = Field("noise", volume.shape, "<u2", 4, noise_plane)
    hourly = Field("hourly", (48, 19, 36) if tiny else (744, 181, 360), "<i2", 5, packed_plane)
    hours = Field("hours", (20 if tiny else 10_000, 32, 64), "<f4", 6, climate_plane)
    table = Field("table", (1_000 if tiny else 250_000, 128), "<f4", 1, feature_plane)
    images = Field("images", (160, 160, 160) if tiny else (512, 512, 512), "u1", 2, image_plane)
    weights = Field("weights", (2, 64, 128) if tiny else (8, 2048, 4096), "<f4", 7, feature_plane)
    bitshuffle = Blosc("zstd", 3, Blosc.BITSHUFFLE)
    lz4_v3 = BloscCodec(cname="lz4", clevel=5, shuffle="shuffle")
    shards = (128, 64, 64) if tiny else (256, 256, 256)
    sets: list[Data] = [
        ArrayData(folder, "volume_lz4", volume, compressor=LZ4),
        ArrayData(folder, "volume_lz4_128", volume, (128, 128, 128), LZ4),
        ArrayData(folder, "volume_lz4_f", volume, compressor=LZ4, order="F"),
        ArrayData(folder, "volume_bitshuffle", volume, compressor=bitshuffle),
        ArrayData(folder, "volume_zstd", volume, compressor=Zstd(3)),
        ArrayData(folder, "volume_zlib", volume, compressor=Zlib(1), filters=[Shuffle(2)]),
        ArrayData(folder, "volume_raw", volume),
        ArrayData(folder, "small", volume, (16, 16, 32), LZ4),
        ShardedData(folder, "shards", volume, compressor=lz4_v3, shards=shards),
        ShardedData(folder, "shards_small", volume, (16, 16, 32), lz4_v3, shards=shards),
        # The chunks reach past the last latitude, so each is an edge chunk.
        ArrayData(folder, "climate", climate, (1, 728, 1440), LZ4),
        ArrayData(folder, "steps", steps, (1, *steps.shape[1:]), LZ4),
        ArrayData(folder, "one_chunk", volume, volume.shape, LZ4),
        # 32 chunks of 8 MiB.
        ArrayData(folder, "noise", noise, (32, 32, 32) if tiny else (128, 128, 256), LZ4),
        ArrayData(folder, "data_x10", volume, compressor=LZ4, copies=10),
        # 40 × 16 × 8 chunks, where `volume_lz4` has 8 × 8 × 8.
        ArrayData(folder, "chunks_x10", volume, (13, 32, 64), LZ4),
        ArrayData(folder, "volume.npy", volume),
        ArrayData(folder, "volume.safetensors", volume),
        ArrayData(folder, "table", table, (256, 128), LZ4),
        ArrayData(folder, "table.npy", table),
        ArrayData(folder, "images", images, (1, 256, 256), LZ4),
        TextData(folder, "names", (1_000 if tiny else 1_000_000,), (400 if tiny else 50_000,)),
        CheckpointData(folder, "model.safetensors", weights),
        ArchiveData(folder, "archive", hours, (1, 32, 64), steps_per_file=10 if tiny else 100),
        DatasetData(folder, "weather", hourly),
        GroupData(folder, "group_consolidated", 5 if tiny else 200),
    ]
    return {data.name: data for data in sets}
