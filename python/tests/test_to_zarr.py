"""Writing from xarray."""

import json
import multiprocessing

import dask
import icechunk
import numcodecs
import numpy as np
import pytest
import xarray as xr
import zarr
from distributed import Client
from xarray.testing import assert_identical

import hyperslab

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
PACKING = {"packed": {"dtype": "i2", "scale_factor": 0.25, "add_offset": 1.0, "_FillValue": -999}}
UNEVEN = {"time": (1, 3, 2), "y": (2, 3), "x": 3}


@pytest.fixture(params=[2, 3])
def zarr_format(request):
    return request.param


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.zarr"


@pytest.fixture(scope="module")
def cluster():
    with Client(
        n_workers=2,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        set_as_default=False,
    ) as client:
        yield client


def stored(url):
    return xr.open_zarr(url, consolidated=True, chunks=None).load()


def rows(dataset, start, stop):
    return dataset.isel(time=slice(start, stop))


def chunked(dataset, chunks):
    """xarray must load objects to learn their type."""
    return dataset.chunk(chunks).assign(note=dataset.note)


@pytest.mark.parametrize("chunks", [None, UNEVEN])
def test_a_new_dataset_is_what_xarray_would_write(tmp_path, weather, zarr_format, chunks):
    weather = weather.assign(
        wait=("y", np.array([0, 1, "NaT", 3, 4], "m8[h]").astype("m8[ns]")),
        code=("y", np.array([b"", b"a", b"bb", b"c", b"d"])),
        day=("y", xr.date_range("2001-02-27", periods=5, calendar="360_day").values),
        empty=("none", np.zeros(0)),
    )
    source = chunked(weather, chunks) if chunks else weather
    hyperslab.to_zarr(source, tmp_path / "ours", encoding=PACKING, zarr_format=zarr_format)
    assert_identical(stored(tmp_path / "ours"), weather)
    assert hyperslab.open(tmp_path / "ours").zarr_format == zarr_format
    if not chunks:
        weather.to_zarr(tmp_path / "theirs", encoding=PACKING, zarr_format=zarr_format)
        ours, theirs = (zarr.open_group(tmp_path / name) for name in ["ours", "theirs"])
        for name, array in theirs.arrays():
            np.testing.assert_array_equal(ours[name][...], array[...], strict=True)
            assert (ours[name].chunks, ours[name].compressors) == (array.chunks, array.compressors)


def test_creating_replaces_nothing_unless_asked(path, weather):
    hyperslab.to_zarr(weather, path)
    assert hyperslab.open(path).zarr_format == 2
    with pytest.raises(FileExistsError):
        hyperslab.to_zarr(weather[["count"]], path)
    with pytest.raises(ValueError, match=r"'packed': .* does not fit int16"):
        hyperslab.to_zarr(
            weather.assign(packed=weather.packed * 1e3), path, encoding=PACKING, mode="w"
        )
    with pytest.raises(ValueError, match="no shards"):
        hyperslab.to_zarr(weather, path, encoding={"count": {"shards": 6}}, zarr_format=2, mode="w")
    with pytest.raises(ValueError, match="_FillValue"):
        hyperslab.to_zarr(weather, path, encoding={"packed": {"dtype": "i2"}}, mode="w")
    assert_identical(stored(path), weather)
    hyperslab.to_zarr(weather["count"], path, mode="w")
    assert_identical(stored(path), weather["count"].to_dataset())


@pytest.mark.parametrize("lazy", [False, True])
def test_a_new_dataset_wraps_no_time_and_masks_no_number(path, lazy):
    seconds = {"dtype": "i4", "units": "seconds since 1970-01-01", "_FillValue": -1}
    for good, bad, encoding in [
        (np.array(["2030", "NaT"], "M8[ns]"), np.array(["2030", "2040"], "M8[ns]"), seconds),
        ([-249.0, np.nan], [-249.0, -248.75], PACKING["packed"]),
    ]:
        fitting, unfit = (xr.Dataset({"a": ("x", values)}) for values in (good, bad))
        with pytest.raises(ValueError, match=r"'a': .* does not fit int"):
            hyperslab.to_zarr(
                unfit.chunk() if lazy else unfit, path, encoding={"a": encoding}, mode="w"
            )
        hyperslab.to_zarr(
            fitting.chunk() if lazy else fitting, path, encoding={"a": encoding}, mode="w"
        )
        assert_identical(stored(path), fitting)


@pytest.mark.parametrize("dtype", [object, "T"])
def test_text_is_not_cut_to_the_length_in_its_encoding(path, dtype):
    words = xr.Dataset({"word": ("x", np.array(["a", "longer"], dtype))})
    with pytest.raises(ValueError, match="'longer' does not fit <U5"):
        hyperslab.to_zarr(words, path, encoding={"word": {"dtype": "U5"}})
    hyperslab.to_zarr(words, path, encoding={"word": {"dtype": "U6"}})
    assert stored(path).word.values.tolist() == ["a", "longer"]


def test_a_cluster_creates_writes_regions_and_appends(cluster, s3_url, weather, zarr_format):
    grid = {"chunks": (2, 2, 4)} | ({"shards": (4, 4, 8)} if zarr_format == 3 else {})
    encoding = {"t2m": grid, "packed": PACKING["packed"] | grid}
    weather = weather[["t2m", "packed", "note"]].drop_vars("lon")
    lazy, wanted = chunked(weather, {"time": (1, 3, 2), "x": (3, 4)}), weather.copy(deep=True)
    wanted["packed"][1:5] *= 2
    with dask.config.set(scheduler=cluster):
        hyperslab.to_zarr(
            rows(lazy, 0, 5),
            s3_url,
            encoding=encoding | {"time": {"units": "hours since 2000-01-01"}},
            zarr_format=zarr_format,
        )
        assert hyperslab.to_zarr(rows(lazy, 5, 6), s3_url, append_dim="time").rows == range(5, 6)
        assert_identical(stored(s3_url), weather)
        hyperslab.to_zarr(rows(lazy[["packed"]], 1, 5) * 2, s3_url, region="auto")
    assert_identical(stored(s3_url), wanted)


def test_a_template_is_filled_by_regions(path, weather, zarr_format):
    later = hyperslab.to_zarr(
        chunked(weather, UNEVEN), path, encoding=PACKING, zarr_format=zarr_format, compute=False
    )
    assert stored(path).t2m.isnull().all()
    cubes = weather[["t2m", "packed"]].drop_vars("lon")
    hyperslab.to_zarr(rows(cubes, 0, 2), path, region={"time": slice(0, 2)})
    hyperslab.to_zarr(cubes.isel(time=[5, 2]).transpose(), path, region={"time": "auto"})
    hyperslab.to_zarr(rows(cubes, 3, 5).isel(x=slice(4)).chunk(x=3), path, region="auto")
    hyperslab.to_zarr(rows(cubes, 3, 5).isel(x=[6, 4, 5]).chunk(x=2), path, region="auto")
    assert_identical(stored(path)[["t2m", "packed"]].drop_vars("lon"), cubes)
    later.compute()
    assert_identical(stored(path), weather)


def test_a_region_that_does_not_fit_changes_nothing(path, weather):
    hyperslab.to_zarr(weather, path, encoding=PACKING)
    part = rows(weather[["t2m", "packed"]], 1, 3) + 1
    first = {"time": slice(2)}
    for dataset, region, error, words in [
        (part.assign(packed=part.packed * 1e3), first, ValueError, "does not fit"),
        (part, {"time": slice(3)}, ValueError, "the shape"),
        (part, {"time": slice(0, 4, 2)}, ValueError, "without a step"),
        (part, {"z": slice(2)}, ValueError, "names 'z'"),
        (part.isel(x=slice(None, None, -1)), first, ValueError, "other values"),
        (part.assign(height=weather.height), first, ValueError, "drop_vars"),
        (part.assign(new=part.t2m), first, ValueError, "lacks 'new'"),
        (part.assign(t2m=part.t2m.assign_attrs(units="degC")), first, ValueError, "units"),
        (part.assign_coords(time=part.time + np.timedelta64(1, "m")), "auto", KeyError, "no label"),
        (part.isel(time=[0, 0]), "auto", ValueError, "twice"),
    ]:
        with pytest.raises(error, match=words):
            hyperslab.to_zarr(dataset, path, region=region)
    assert_identical(stored(path), weather)


@pytest.mark.parametrize("lazy", [False, True])
def test_appends_create_the_dataset_and_are_harmless_to_repeat(path, weather, zarr_format, lazy):
    weather["word"] = ("time", [*"abcde", "longer"])
    source = chunked(weather, UNEVEN) if lazy else weather
    arguments = {"append_dim": "time", "encoding": PACKING, "zarr_format": zarr_format}
    for start, stop in (0, 2), (2, 3), (3, 6):
        for again in False, True:
            part = rows(source, start, stop)
            part["word"] = part.word.astype("U6" if start == 3 else "U1")
            appended = hyperslab.to_zarr(part, path, **arguments)
            assert appended == hyperslab.Appended(range(start, stop), True, again)
    assert_identical(stored(path), weather)
    assert hyperslab.open(path / "packed").dtype == "i2"
    with pytest.raises(FileExistsError, match="earlier append"):
        hyperslab.to_zarr(
            rows(weather, 5, 6).reindex(
                time=[weather.time.values[5], np.datetime64("2030", "ns")], method="pad"
            ),
            path,
            "time",
        )


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_an_append_takes_the_stores_packing_and_time_units(
    tmp_path, weather, zarr_format, calendar
):
    weather["time"] = xr.date_range("2001-02-26", periods=6, freq="D", calendar=calendar)
    path, other = tmp_path / "a", tmp_path / "b"
    encoding = PACKING | {"time": {"units": "hours since 1990-01-01"}}
    rows(weather, 0, 2).to_zarr(path, encoding=encoding, zarr_format=zarr_format)
    finer = {"packed": {"dtype": "i4", "scale_factor": 0.125, "_FillValue": 7777}}
    rows(weather, 2, 6).to_zarr(other, encoding=finer)
    hyperslab.to_zarr(rows(xr.open_zarr(other), 0, 2), path, "time")
    hyperslab.to_zarr(rows(xr.open_zarr(other, decode_cf=False), 2, 4), path, "time")
    assert_identical(stored(path), weather)
    assert np.diff(hyperslab.open(path / "time")[:]).tolist() == [24] * 5


def test_stated_time_units_are_kept_when_an_append_creates(path, weather):
    units = {"time": {"units": "hours since 1990-01-01"}}
    hyperslab.to_zarr(weather, path, "time", encoding=units)
    assert hyperslab.open(path / "time").attrs["units"] == "hours since 1990-01-01"


def test_an_append_that_does_not_fit_changes_nothing(path, weather):
    hyperslab.to_zarr(rows(weather, 2, 4), path, "time", encoding=PACKING)
    new = rows(weather, 4, 6)
    for dataset, more, words in [
        (new.assign(packed=new.packed * 1e3), {}, "does not fit"),
        (new.assign_coords(x=new.x + 1), {}, "other values"),
        (new.isel(x=slice(3)), {}, "the shape"),
        (new.assign(t2m=new.t2m[0].drop_vars("time")), {}, "the dimensions"),
        (new.drop_vars("count"), {}, "cannot be left out"),
        (new.drop_vars("time"), {}, "assign_coords"),
        (new.isel(time=0), {}, "expand_dims"),
        (new, {"mode": "w"}, "mode"),
        (new, {"zarr_format": 3}, "it is Zarr v2"),
        (rows(weather, 0, 2), {"ascending": True}, "must ascend"),
    ]:
        with pytest.raises(ValueError, match=words):
            hyperslab.to_zarr(dataset, path, "time", **more)
    with pytest.raises(ValueError, match="the dimensions"):
        hyperslab.to_zarr(new.rename(time="step"), path, "step")
    assert hyperslab.open_dataset(path).pending_appends() == []
    assert_identical(stored(path), rows(weather, 2, 4))


def failing(dataset):
    def fail(block):
        raise RuntimeError("a worker failed")

    blocks = dataset.t2m.chunk().data
    return dataset.assign(t2m=dataset.t2m.copy(data=blocks.map_blocks(fail, meta=blocks._meta)))


@pytest.mark.parametrize("remedy", ["repeat", "abandon"])
def test_a_failed_append_is_invisible_and_names_its_remedies(path, weather, remedy):
    weather = weather[["t2m", "packed"]]
    hyperslab.to_zarr(rows(weather, 0, 2), path, "time")
    with pytest.raises(RuntimeError, match=r"(?s)a worker failed.*pending_appends.*abandon"):
        hyperslab.to_zarr(failing(rows(weather, 2, 4)), path, "time")
    assert not hyperslab.to_zarr(rows(weather, 4, 6), path, "time").is_visible
    assert_identical(stored(path), rows(weather, 0, 2))

    dataset = hyperslab.open_dataset(path)
    dead, waiting = dataset.pending_appends()
    assert (dead.dimension, dead.rows, dead.variables) == ("time", range(2, 4), ("packed", "t2m"))
    assert (dead.is_complete, waiting.is_complete) == (False, True)
    np.testing.assert_array_equal(dead.labels, weather.time[2:4])
    if remedy == "abandon":
        assert dataset.abandon(dead) and dataset.dimensions["time"] == 6
        assert rows(stored(path), 2, 4).packed.isnull().all()
        with pytest.raises(FileExistsError, match=r'abandoned.*region="auto"'):
            hyperslab.to_zarr(rows(weather, 2, 4), path, "time")
        hyperslab.to_zarr(rows(weather, 2, 4), path, region="auto")
    else:
        assert hyperslab.to_zarr(rows(weather, 2, 4), path, "time").is_visible
    assert_identical(stored(path), weather)
    # What is there already is not computed.
    assert hyperslab.to_zarr(failing(rows(weather, 0, 2)), path, "time").was_already_there


def race(worker, barrier, weather, urls):
    """Each run is appended by two of the three workers, and the first finds no store."""
    for url, zarr_format in urls:
        barrier.wait(300)
        for run in (2 * worker + step for step in range(4)):
            part = weather.isel(time=[run % 6])
            hyperslab.to_zarr(part, url, "time", encoding=PACKING, zarr_format=zarr_format)


def test_racing_processes_create_together_and_give_each_label_once(tmp_path, s3_url, weather):
    weather, urls = weather[["packed", "note"]], [(tmp_path / "a", 2), (s3_url, 3)]
    context = multiprocessing.get_context("spawn")
    barrier = context.Barrier(3)
    workers = [context.Process(target=race, args=(n, barrier, weather, urls)) for n in range(3)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0] * 3
    for url, _ in urls:
        assert_identical(stored(url).sortby("time"), weather)


def test_an_icechunk_session_is_written_and_appended_to(weather):
    repository = icechunk.Repository.create(icechunk.in_memory_storage())
    for start, stop, append_dim in (0, 2, None), (2, 3, "time"):
        session = repository.writable_session("main")
        hyperslab.to_zarr(rows(weather, start, stop), session.store, append_dim)
        snapshot = session.commit("rows")
        store = repository.readonly_session(snapshot_id=snapshot).store
        for engine in "zarr", "hyperslab":
            found = xr.open_dataset(store, engine=engine, consolidated=False)
            assert_identical(found, rows(weather, 0, stop))


def test_no_blocks_share_a_chunk_in_a_store_of_zarr_pythons(path):
    """Workers in other processes would lose each other's parts of it."""
    written = []

    class Recording(zarr.storage.LocalStore):
        async def set(self, key, value):
            if key.removeprefix("a/").isdigit():
                written.append(key)
            await super().set(key, value)

    line = xr.Dataset({"a": ("time", np.arange(1.0, 21))}, {"time": np.arange(20)})
    for part, arguments, chunks in [
        (-rows(line, 0, 9), {"encoding": {"a": {"chunks": (4,)}}}, [0, 1, 2]),
        (rows(line, 9, 20), {"append_dim": "time"}, [2, 3, 4]),
        (rows(line, 3, 11), {"region": "auto"}, [0, 1, 2]),
        (line.isel(time=[1, 13, 0, 2]), {"region": "auto"}, [0, 3]),
    ]:
        written.clear()
        with dask.config.set(scheduler="synchronous"):
            hyperslab.to_zarr(part.chunk(time=2), Recording(path), **arguments)
        assert sorted(written) == [f"a/{chunk}" for chunk in chunks]
    assert_identical(stored(path), line)


def codecs(path, name):
    document = zarr.open_array(path, path=name).metadata.to_dict()
    kept = ["zarr_format", "chunks", "chunk_grid", "codecs", "compressor", "filters"]
    return json.dumps([document.get(key) for key in kept], default=str)


@pytest.mark.parametrize("append_dim", [None, "time"])
def test_a_round_trip_keeps_codecs_and_shards(tmp_path, weather, zarr_format, append_dim):
    encoding = {
        2: {
            "t2m": {"chunks": (2, 2, 7), "compressors": numcodecs.Blosc("zstd", 7, 2)},
            "count": {"compressors": numcodecs.Zlib(3), "filters": [numcodecs.Delta("<i8")]},
            "packed": {"compressors": None, **PACKING["packed"]},
        },
        3: {
            "t2m": {
                "chunks": (1, 2, 7),
                "shards": (2, 4, 7),
                "compressors": zarr.codecs.GzipCodec(level=2),
            },
            "count": {"compressors": [zarr.codecs.ZstdCodec(level=9), zarr.codecs.Crc32cCodec()]},
            "packed": {
                "filters": [zarr.codecs.TransposeCodec(order=(2, 0, 1))],
                "compressors": None,
                **PACKING["packed"],
            },
        },
    }[zarr_format]
    weather.to_zarr(tmp_path / "a", encoding=encoding, zarr_format=zarr_format)
    opened = xr.open_dataset(tmp_path / "a", engine="hyperslab", chunks={})
    hyperslab.to_zarr(opened, tmp_path / "b", append_dim)
    assert_identical(stored(tmp_path / "b"), weather)
    for name in weather.data_vars:
        assert codecs(tmp_path / "b", name) == codecs(tmp_path / "a", name)

    # The codecs hinder neither xarray's writer, nor another format, nor another rank.
    opened.to_zarr(tmp_path / "c")
    opened = opened.drop_vars("count")
    hyperslab.to_zarr(opened, tmp_path / "d", append_dim, zarr_format=5 - zarr_format)
    hyperslab.to_zarr(opened.isel(y=0), tmp_path / "e", append_dim)
    assert_identical(stored(tmp_path / "c"), weather)
    assert_identical(stored(tmp_path / "d"), weather.drop_vars("count"))
    assert_identical(stored(tmp_path / "e"), weather.drop_vars("count").isel(y=0))
    assert hyperslab.open(tmp_path / "d").zarr_format == 5 - zarr_format


@pytest.mark.parametrize("append_dim", [None, "time"])
@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"chunks": (2, 3), "shards": (4,)}, r"`shards` \(4,\); .* each of \('time', 'x'\)"),
        ({"chunks": (2, 3), "shards": {"time": 4}}, "`shards` {'time': 4}; give a tuple"),
        ({"chunks": {"time": 2}}, "`chunks` {'time': 2}; give a tuple"),
        ({"chunks": (2, 3), "shards": (4, 5)}, "shards of 5 along 'x'; 6 would fit"),
    ],
)
def test_a_grid_that_does_not_fit_is_refused_by_name(path, append_dim, grid, message):
    dataset = xr.Dataset({"v": (("time", "x"), np.ones((4, 5)))}, {"time": np.arange(4)})
    with pytest.raises(ValueError, match=f"'v': .*{message}"):
        hyperslab.to_zarr(dataset, path, append_dim, encoding={"v": grid})
    assert not path.exists()
    for shards in (4, -1), {"shape": (4, 6), "index_location": "start"}:
        encoding = {"v": {"chunks": (2, 3), "shards": shards}}
        hyperslab.to_zarr(dataset, path, encoding=encoding, mode="w")
        assert hyperslab.open(path)["v"].shards == (4, 6)
