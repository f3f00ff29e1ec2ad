"""Uses every function, member and keyword that release 0.2.0 added to the Python package.

Run it in an empty folder.
"""

import io
import json
import pickle
from contextlib import contextmanager
from pathlib import Path

import dask.array as da
import numcodecs
import numpy as np
import xarray
import zarr

import hyperslab
from hyperslab import (
    Appended,
    BufferedWriter,
    Dataset,
    Difference,
    Group,
    LabeledArray,
    PendingAppend,
    Report,
    Statistics,
)

GRID = np.arange(12, dtype="i4").reshape(3, 4)
AXES = {"dimension_names": ["y", "x"]}
DAYS = np.arange("2024-01-30", "2024-02-05", dtype="M8[D]").astype("M8[ns]")
KELVIN = 270 + np.arange(18).reshape(6, 3) / 2
WEATHER = xarray.Dataset(
    {"t2m": (("time", "lat"), KELVIN, {"units": "K"}), "rain": ("time", np.arange(6.0))},
    {"time": DAYS, "lat": [46.0, 48.0, 50.0]},
)
PACKING = {"dtype": "i2", "scale_factor": 0.5, "add_offset": 270.0, "_FillValue": -1}


@contextmanager
def raises(kind):
    try:
        yield
    except kind:
        return
    raise AssertionError(f"no {kind.__name__} was raised")


def same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


def days(start, stop):
    return WEATHER.isel(time=slice(start, stop))


def in_xarray(path):
    return xarray.open_dataset(path, engine="hyperslab")


class Reversed(numcodecs.abc.Codec):
    codec_id = "reversed"

    def encode(self, buf):
        return bytes(buf)[::-1]

    def decode(self, buf, out=None):
        return bytes(buf)[::-1]


def creation():
    group = hyperslab.create_group("v3", zarr_format=3)
    keywords = {"data": GRID, "chunks": {"y": 1}, "shards": (2, -1), **AXES}
    for array in hyperslab.create("sharded", **keywords), group.create("a", **keywords):
        assert (array.zarr_format, array.chunks, array.shards) == (3, (1, 4), (2, 4))
        assert (array.itemsize, array.nbytes, array.order) == (4, 48, "C")
    same(zarr.open_array("sharded")[:], GRID)
    assert hyperslab.create("plain", 1, "u1", zarr_format=3, compressor="none").codecs == ()

    group = hyperslab.create_group("v2")
    keywords = {"data": GRID, "order": "F", "dimension_separator": "/", "chunks": (2, -1)}
    keywords["filters"] = [numcodecs.Delta("i4"), {"id": "shuffle", "elementsize": 4}]
    keywords["compressor"] = numcodecs.Zlib(3)
    for array in hyperslab.create("coded", **keywords), group.create("a", **keywords):
        assert (array.zarr_format, array.shards, array.order) == (2, None, "F")
        assert [codec["id"] for codec in array.codecs] == ["delta", "shuffle", "zlib"]
        assert array.codecs[-1]["level"] == 3
    assert Path("coded/1/0").exists()
    same(zarr.open_array("coded")[:], GRID)

    numcodecs.register_codec(Reversed)
    for number, codec in enumerate([Reversed(), "pcodec", zarr.codecs.ZstdCodec(level=2)]):
        group.create(str(number), data=GRID, chunks=GRID.shape, compressor=codec)
        same(hyperslab.open(f"v2/{number}")[:], GRID)
    assert Path("v2/0/0.0").read_bytes() == GRID.tobytes()[::-1]


def opening():
    for mode in "a", "w", "w-", "x":
        hyperslab.open(f"mode-{mode}", mode)["inner/a"] = GRID
    same(hyperslab.open("mode-a", mode="a")["inner/a"][:], GRID)
    with raises(FileExistsError):
        hyperslab.open("mode-w", "w")
    hyperslab.open("mode-w", "r+", node="inner/a", zarr_format=2, require_conditions=True)[0] = 7
    array = hyperslab.open("mode-w", "r")["inner/a"]
    assert array[0, 0] == 7
    with raises(PermissionError):
        array[0] = 1

    np.save("grid.npy", GRID)
    content = Path("grid.npy").read_bytes()
    with Path("grid.npy").open("rb") as file:
        for source in content, io.BytesIO(content), file:
            same(hyperslab.open(source)[:], GRID)
    mapped = hyperslab.open("grid.npy", mapped=True)
    assert mapped.zarr_format is None and mapped[1].flags.writeable
    same(mapped[1], GRID[1])

    metadata = {"zarr_format": 2, "shape": [4], "chunks": [4], "dtype": "<i4", "order": "C"}
    last_row = [str(Path("grid.npy").absolute()), len(content) - 16, 16]
    Path("row.json").write_text(json.dumps({".zarray": json.dumps(metadata), "0": last_row}))
    same(hyperslab.open("row.json", targets=str(Path.cwd()))[:], GRID[2])

    store = zarr.storage.MemoryStore()
    hyperslab.create_group(store).create("a", data=GRID)
    theirs = zarr.open_group(store)
    for source in store, zarr.storage.StorePath(store), theirs:
        same(hyperslab.open(source)["a"][:], GRID)
    same(hyperslab.open(theirs["a"])[:], GRID)


def engines():
    limits = {"memory": "64MiB", "threads": 1, "max_requests": 4, "max_read": 1 << 20}
    group = hyperslab.create_group("engine", cache="1MiB", cache_seconds=600, **limits)
    array = group.create("a", data=GRID)
    for _ in range(2):
        same(array[:], GRID)
    stats = group.engine_stats()
    assert min(stats[name] for name in ["requests", "bytes_written", "cache_hits"]) > 0
    assert min(stats[name] for name in ["bytes_read", "retries", "hedges", "conflicts"]) >= 0
    assert array.engine_stats()["cache_hits"] == stats["cache_hits"]
    with raises(MemoryError):
        group.create("large", 2 << 20, "u1")[:]


def indexing():
    array = hyperslab.create("indexed", data=GRID, chunks=(2, 3), **AXES)
    same(array.vindex[[0, 2], [1, 3]], GRID[[0, 2], [1, 3]])
    same(array[{"x": [0, 3], "y": [1, 2]}], GRID[1:, ::3])
    found = [array == 5, array != 5, array < 5, array <= 5, array > 5, array >= 5]
    assert [mask.sum() for mask in found] == [1, 11, 5, 6, 6, 7]
    same(array.read_many(keys=[2, 0]), GRID[[2, 0]])
    same(array.read_many([np.s_[1:], np.s_[:1]], concatenate=True), GRID[[1, 2, 0]])
    out = np.empty((2, 2), "i4")
    assert array.read_many([np.s_[0, :2], np.s_[2, 2:]], out=out) is out
    assert out.tolist() == [[0, 1], [10, 11]]
    array[array > 8] = -1
    array.vindex[[0, 1], [0, 1]] = [20, 21]
    array[{"x": -1}] = 30
    assert array[:].tolist() == [[20, 1, 2, 30], [4, 21, 6, 30], [8, -1, -1, 30]]

    records = hyperslab.create("records", 2, [("a", "u1"), ("b", "f4"), ("c", "u1")])
    records["b", 1:] = 1.5
    assert records["b"].tolist() == [0, 1.5] and records[["b", "c"]][1].tolist() == (1.5, 0)

    hyperslab.create("cast", 2, "i1", casting="same_kind")[0] = np.int64(257)
    hyperslab.open("cast", casting="unsafe")[1] = 2.5
    exact = hyperslab.open("cast", casting="exact")
    with raises(ValueError):
        exact[0] = 2.5
    assert exact[:].tolist() == [1, 2]


def growth():
    array = hyperslab.create("grown", (0, 2), "i2", chunks=(2, 2), fill_value=9, **AXES)
    assert array.append([[1, 2]], axis="y") == range(1)
    assert array.reserve(1) == range(1, 2)
    with array.buffered(memory="16MiB") as writer:
        assert isinstance(writer, BufferedWriter)
        writer.append([[3, 4]])
        writer.flush()
        assert array[:].tolist() == [[1, 2], [9, 9], [3, 4]]
        writer.append(values=[[5, 6]], axis="y")
        writer[1, 0] = 7
    assert hyperslab.open("grown")[:].tolist() == [[1, 2], [7, 9], [3, 4], [5, 6]]
    assert array.reserve(count=2, axis="x") == range(2, 4)
    array.grow_to(shape=(5, 1))
    array.grow_to({"x": 6})
    assert array.shape == (5, 6)
    array.resize({"y": 1})
    assert array[:].tolist() == [[1, 2, 9, 9, 9, 9]]


def groups():
    root = hyperslab.create_group("tree")
    root["inner/grid"] = GRID
    root.create("named", data=GRID, **AXES)
    root.create("column", 3, "u1", dimension_names=["y"])
    assert (root.path, root["inner"]["grid"].path, root.zarr_format) == ("", "inner/grid", 2)
    assert "grid" in str(root.tree())
    root.grow_to(dimension="y", length=5)
    assert (root["named"].shape, root["column"].shape) == ((5, 4), (5,))
    del root["inner"]
    assert sorted(hyperslab.open("tree")) == ["column", "named"]


def saving():
    hyperslab.save("saved.npy", GRID + 1)
    with raises(FileExistsError):
        hyperslab.save("saved.npy", GRID)
    hyperslab.save(dest="saved.npy", arrays=GRID, overwrite=True, fsync=False)
    same(np.load("saved.npy"), GRID)
    hyperslab.save("saved.npz", GRID)
    same(np.load("saved.npz")["arr_0"], GRID)
    for name in "saved.safetensors", "saved.zip":
        hyperslab.save(name, {"grid": GRID}, attrs={"format": "pt"})
        assert hyperslab.open(name).attrs["format"] == "pt"
        same(hyperslab.open(name)["grid"][:], GRID)


def copying():
    source, calls = hyperslab.create("source", data=GRID, chunks=(1, 4), **AXES), []

    def progress(done, total):
        calls.append((done, total))

    def has_ended():
        done, total = calls[-1]
        calls.clear()
        return done == total > 0

    keywords = {"chunks": {"y": -1, "x": 1}, "shards": (3, 2), "compressor": "zstd:3"}
    hyperslab.copy(source=source, dest="copy", memory="16MiB", progress=progress, **keywords)
    copy = hyperslab.open("copy")
    assert has_ended() and (copy.chunks, copy.shards) == ((3, 1), (3, 2))
    assert copy.codecs[-1]["id"] == "zstd"
    assert hyperslab.diff(a="source", b=copy, progress=progress) == [] and has_ended()
    sides = {"source_options": {"read_only": True}, "dest_options": {"single_writer": True}}
    hyperslab.copy("copy", "flat", shards="none", zarr_format=2, fsync=False, **sides)
    assert hyperslab.open("flat").zarr_format == 2
    with raises(FileExistsError):
        hyperslab.copy("source", "flat")
    hyperslab.copy("source", "flat", select=np.s_[1:, [0, 3]], overwrite=True)
    same(hyperslab.open("flat")[:], GRID[1:, ::3])
    for part in (2, 2), (1, 2):
        hyperslab.copy("source", "parts", part=part)
    same(hyperslab.open("parts")[:], GRID)
    Path("parts/1.0").unlink()
    hyperslab.copy("source", "parts", resume=True)
    same(hyperslab.open("parts")[:], GRID)

    for name, value in ("one", 1.0), ("other", 1.5):
        hyperslab.create_group(name)["a"] = [value]
    [difference] = hyperslab.diff("one", "other", strict=True)
    assert isinstance(difference, Difference) and difference.path == "a" and difference.description
    assert hyperslab.diff("one", "other", tolerance=0.75) == []

    report = hyperslab.verify(source=source, progress=progress)
    assert isinstance(report, Report) and report and has_ended()
    assert (report.chunks, report.errors, report.warnings) == (3, (), ())
    Path("source/9.0").write_bytes(Path("source/0.0").read_bytes())
    Path("source/1.0").write_text("damaged")
    report = hyperslab.verify("source", read_only=True)
    assert not report and report.errors and report.warnings


def datasets():
    hyperslab.to_zarr(days(0, 4), "weather", encoding={"t2m": PACKING})
    dataset = hyperslab.open_dataset(source="weather", fsync=False)
    assert isinstance(dataset, Dataset) and isinstance(dataset.group, Group)
    assert dataset.dimensions == {"time": 4, "lat": 3}
    assert dataset.coordinates == {"time": ("time",), "lat": ("lat",)}
    assert dataset.variables == {"t2m": ("time", "lat"), "rain": ("time",)}

    series = dataset.read("t2m", time="2024-02", lat=48.1)
    assert isinstance(series, LabeledArray) and series.dimension_names == ("time",)
    same(series.values, KELVIN[2:4, 1])
    same(series.coordinates["time"], DAYS[2:4])
    assert series.coordinates["lat"] == 48
    for where in "lat=47..50", {"lat": slice(47, 50)}, {"lat": [48, 50]}:
        same(np.asarray(dataset.read("t2m", where=where, select={"time": -1})), KELVIN[3, 1:])
    same(pickle.loads(pickle.dumps(dataset)).read("t2m").values, KELVIN[:4])

    hyperslab.copy("weather", "cut", where={"lat": 50}, select={"time": [0, 3]}, variables=["t2m"])
    cut = hyperslab.open_dataset("cut")
    assert list(cut.variables) == ["t2m"] and cut.read("t2m").values.ravel().tolist() == [
        271,
        275.5,
    ]

    other = hyperslab.open_dataset(hyperslab.open("weather"))
    rows = {"dimension": "time", "labels": DAYS[4:], "variables": {"rain": [4.0, 5.0]}}
    appended = dataset.append(**rows, ascending=True)
    assert isinstance(appended, Appended) and appended.rows == range(4, 6)
    assert appended.is_visible and not appended.was_already_there
    assert dataset.append(**rows).was_already_there
    with raises(ValueError):
        dataset.append("time", ["2023-01-01"], {"rain": [0.0]}, ascending=True)
    dataset.update(dimension="time", labels=["2024-02-03"], variables={"t2m": KELVIN[4:5]})
    assert other.dimensions["time"] == 4
    other.refresh()
    same(other.read("rain").values, np.arange(6.0))

    found = other.group["t2m"].statistics()
    assert isinstance(found, Statistics)
    assert (found.count, found.missing, found.min, found.max, found.mean) == (
        15,
        3,
        270,
        277,
        273.5,
    )
    found = other.group["t2m"].statistics(key=-1)
    assert (found.count, found.min, found.max, found.mean) == (0, None, None, None)


def from_xarray():
    encoding = {"t2m": {"chunks": (1, 3), "shards": (4, 3)}}
    hyperslab.to_zarr(dataset=days(0, 1), url="written", mode="w-")
    keywords = {"encoding": encoding, "zarr_format": 3, "storage_options": {"fsync": False}}
    later = hyperslab.to_zarr(WEATHER.chunk(time=3), "written", mode="w", compute=False, **keywords)
    assert in_xarray("written").t2m.isnull().all()
    later.compute()
    xarray.testing.assert_identical(in_xarray("written"), WEATHER)
    assert in_xarray("written").t2m.encoding["shards"] == (4, 3)
    hyperslab.to_zarr(days(1, 2) + 10, "written", region="auto")
    hyperslab.to_zarr(days(4, 5) + 10, "written", region={"time": slice(4, 5)}, mode="r+")
    assert in_xarray("written").rain.values.tolist() == [0, 11, 2, 3, 14, 5]


def pending_appends():
    def fail(block):
        raise ZeroDivisionError

    assert hyperslab.to_zarr(days(0, 2), "runs", append_dim="time").rows == range(2)
    failing = da.zeros(2).map_blocks(fail, meta=np.empty(0))
    with raises(ZeroDivisionError):
        hyperslab.to_zarr(days(2, 4).assign(rain=("time", failing)), "runs", append_dim="time")
    assert not hyperslab.to_zarr(days(4, 6), "runs", "time", mode="a", ascending=True).is_visible

    dataset = hyperslab.open_dataset("runs")
    dead, waiting = dataset.pending_appends()
    assert isinstance(dead, PendingAppend) and (dead.dimension, dead.rows) == ("time", range(2, 4))
    assert sorted(dead.variables) == ["rain", "t2m"]
    assert waiting.is_complete and not dead.is_complete
    same(dead.labels, DAYS[2:4])
    assert dataset.abandon(pending=dead) and dataset.pending_appends() == []
    same(dataset.read("rain").values, np.array([0, 1, np.nan, np.nan, 4, 5]))


def under_zarr_python():
    settings = {"codec_pipeline.path": "hyperslab.CodecPipeline", "hyperslab.fsync": True}
    with zarr.config.set(settings):
        array = zarr.create_array("piped", data=GRID, chunks=(1, 2), shards=(2, 4))
        assert isinstance(array.async_array.codec_pipeline, hyperslab.CodecPipeline)
        same(array[1:, ::2], GRID[1:, ::2])
        # zarr-python's own pipeline would delete this shard of fill values.
        array[2] = 0
    assert Path("piped/c/1/0").exists()
    assert zarr.open_array("piped")[:, 1].tolist() == [1, 5, 0]


assert {"copy", "diff", "open_dataset", "save", "verify"} <= set(hyperslab.__all__)
assert tuple(map(int, hyperslab.__version__.split(".")[:2])) >= (0, 2)
creation()
opening()
engines()
indexing()
growth()
groups()
saving()
copying()
datasets()
from_xarray()
pending_appends()
under_zarr_python()
print("all of 0.2.0 works")
