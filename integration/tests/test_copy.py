"""`hyperslab copy` and `verify` as separate processes, checked by zarr-python and xarray."""

import signal
import subprocess

import numpy as np
import pytest
import xarray
import zarr
from numcodecs import Blosc
from zarr.storage import FsspecStore

from harness import crew

SHAPE = (24, 60, 80)
SERIES = ["--chunks", "24,4,4"]
SERIES_COUNT = 15 * 20


@pytest.fixture
def source(tmp_path):
    """A consolidated dataset with a chunk for each time step, of which one is absent."""
    values = np.random.default_rng(1).normal(size=SHAPE).astype("<f4")
    values[5] = np.nan
    dataset = xarray.Dataset(
        {"t2m": (("time", "lat", "lon"), values, {"units": "K"})},
        {name: np.arange(n) for name, n in zip(("time", "lat", "lon"), SHAPE, strict=True)},
        {"title": "Steps"},
    )
    encoding = {"t2m": {"chunks": (1, *SHAPE[1:]), "compressors": Blosc()}}
    path = tmp_path / "steps.zarr"
    dataset.to_zarr(path, zarr_format=2, consolidated=True, encoding=encoding)
    (path / "t2m/5.0.0").unlink(missing_ok=True)
    return path


@pytest.fixture(params=["disk", "s3"])
def folder(request, tmp_path):
    return str(tmp_path) if request.param == "disk" else request.getfixturevalue("s3_folder").url


def store(place):
    if not str(place).startswith("s3://"):
        return place
    return FsspecStore.from_url(place, {"use_listings_cache": False}, read_only=True)


def load(place):
    return xarray.open_zarr(store(place), zarr_format=2, consolidated=True, chunks=None).load()


def stored_chunks(place):
    try:
        return zarr.open_array(store(f"{place}/t2m"), mode="r", zarr_format=2).nchunks_initialized
    except FileNotFoundError:
        return 0


def check_like_a_plain_copy(hyperslab, source, dest):
    plain = source.with_name("plain.zarr")
    hyperslab("copy", *SERIES, source, plain)
    xarray.testing.assert_identical(load(plain), load(source))
    xarray.testing.assert_identical(load(dest), load(plain))
    assert load(dest).t2m.encoding["chunks"] == (24, 4, 4)
    hyperslab("verify", dest)


def test_four_parts_at_once_make_one_copy(binary, hyperslab, source, folder):
    dest = f"{folder}/parts.zarr"
    command = [binary, "copy", *SERIES, source, dest]
    limits = enumerate(["16KiB", "100KiB", "1MiB", "1GiB"], 1)
    parts = [subprocess.Popen([*command, f"--part={k}/4", f"--memory={m}"]) for k, m in limits]
    assert [part.wait() for part in parts] == [0] * 4
    check_like_a_plain_copy(hyperslab, source, dest)


def test_a_killed_copy_is_resumed(binary, hyperslab, source, folder):
    dest = f"{folder}/killed.zarr"
    with subprocess.Popen([binary, "copy", *SERIES, "--memory=2KiB", source, dest]) as copy:
        # It is stopped during each look, so that it cannot finish while the test is slow.
        while copy.poll() is None:
            copy.send_signal(signal.SIGSTOP)
            if stored_chunks(dest):
                copy.kill()
                break
            copy.send_signal(signal.SIGCONT)
            with pytest.raises(subprocess.TimeoutExpired):
                copy.wait(0.02)
    assert 0 < stored_chunks(dest) < SERIES_COUNT

    hyperslab("copy", *SERIES, source, dest, status=1)
    hyperslab("copy", *SERIES, "--resume", source, dest)
    check_like_a_plain_copy(hyperslab, source, dest)


@pytest.mark.parametrize("chunks", ["1,60,80", "1,30,80"])
def test_absent_chunks_stay_absent_without_listings(hyperslab, source, http_folder, chunks):
    served = source.rename(http_folder.path / source.name)
    hyperslab("copy", "--chunks", chunks, f"{http_folder.url}/{source.name}", source)
    xarray.testing.assert_identical(load(source), load(served))
    steps = {int(chunk.name.split(".")[0]) for chunk in source.glob("t2m/[0-9]*")}
    assert steps == set(range(24)) - {5}


def test_a_source_behind_a_web_server_is_not_overwritten(hyperslab, source, http_folder):
    expected = load(source)
    served = source.rename(http_folder.path / source.name)
    done = hyperslab("copy", "--overwrite", f"{http_folder.url}/{source.name}", served, status=1)
    assert b"is the source" in done.stderr
    xarray.testing.assert_identical(load(served), expected)


def test_a_source_on_s3_is_not_overwritten(hyperslab, source, s3_folder):
    dest = f"{s3_folder.url}/a.zarr"
    hyperslab("copy", source, dest)
    for inner, outer in [(dest, f"{dest}/"), (f"{dest}/t2m", dest), (dest, f"{dest}/t2m")]:
        assert b"is the source" in hyperslab("copy", "--overwrite", inner, outer, status=1).stderr
    xarray.testing.assert_identical(load(dest), load(source))


def test_what_zarr_python_consolidated_is_sound_until_it_changes(hyperslab, source, http_folder):
    served = source.rename(http_folder.path / source.name)
    places = [served, f"{http_folder.url}/{source.name}"]
    for place in places:
        hyperslab("verify", place)
    zarr.open_array(served / "time").resize((30,))
    for place in places:
        done = hyperslab("verify", place, status=1)
        assert b"stale" in done.stdout + done.stderr


def varied_dataset():
    """Packed, masked, times, strings and scalars. The first rows of `packed` pack to 0."""
    rng = np.random.default_rng(2)
    field = rng.normal(280, 5, (6, 8)).round(2)
    field[:2] = 280
    field[4, 3] = np.nan
    counts = np.where(rng.random((6, 8)) < 0.2, np.nan, rng.integers(0, 9, (6, 8)))
    days = np.arange("2024-03-01", "2024-03-07", dtype="M8[D]").astype("M8[ns]")
    plane = ("time", "x")
    dataset = xarray.Dataset(
        {
            "packed": (plane, field, {"units": "K"}),
            "masked": (plane, counts),
            "sentinel": (plane, field.astype("f4")),
            "plain": (plane, rng.integers(0, 3, (6, 8))),
            "flags": (plane, counts > 4),
            "seen": ("time", np.where(np.arange(6) == 2, np.datetime64("NaT", "ns"), days)),
            "names": ("x", np.array(["", "Oslo", "Tromsø", *"abcde"], dtype=object)),
            "codes": ("x", np.array(["", "a", "bcd", *"efghi"], dtype="U3")),
            "scalar": ((), 1.5),
            "zero": ((), 0),
        },
        {"time": days, "x": np.arange(8)},
        {"title": "All kinds"},
    )
    encoding = {
        "packed": {"dtype": "i2", "scale_factor": 0.01, "add_offset": 280.0, "_FillValue": -32767},
        "masked": {"dtype": "u1", "_FillValue": 255},
        "sentinel": {"_FillValue": -9999.0},
        "plain": {},
        "flags": {},
    }
    return dataset, {name: {**own, "chunks": (2, 4)} for name, own in encoding.items()}


@pytest.mark.filterwarnings("ignore:.*(specification|Consolidated metadata)")
@pytest.mark.parametrize("first", [2, 3])
def test_xarray_sees_one_dataset_in_both_formats(hyperslab, tmp_path, folder, first):
    dataset, encoding = varied_dataset()
    if first == 3:
        encoding = {name: {**own, "shards": (4, 8)} for name, own in encoding.items()}
    source = tmp_path / "source.zarr"
    dataset.to_zarr(source, zarr_format=first, consolidated=True, encoding=encoding)
    expected = xarray.open_zarr(source, zarr_format=first, consolidated=True, chunks=None).load()
    flags = {2: ["--zarr-format=2"], 3: ["--shards=time=4,x=-1"]}
    steps = [(5 - first, []), (first, []), (3, ["--chunks=time=1,x=-1"]), (2, ["--chunks=3,3"])]
    for number, (version, more) in enumerate(steps):
        dest = f"{folder}/{number}.zarr"
        hyperslab("copy", *flags[version], *more, source, dest)
        hyperslab("verify", dest)
        found = xarray.open_zarr(store(dest), zarr_format=version, consolidated=True, chunks=None)
        xarray.testing.assert_identical(found.load(), expected)
        assert found.dtypes == expected.dtypes
        assert found.packed.encoding.get("shards") == {2: None, 3: (4, 8)}[version]
        source = dest


def test_a_shard_of_384_mebibytes_passes_through_little_memory(binary, tmp_path, folder):
    source = tmp_path / "source.zarr"
    shape, options = (96, 1 << 20), {"dtype": "i4", "compressors": None}
    array = zarr.create_array(source, shape=shape, chunks=(1, 1 << 18), **options)
    for row in range(shape[0]):
        array[row] = np.arange(shape[1]) + row + 1
    steps = ["--shards=-1,-1", "--zarr-format=3", f"--chunks=2,{1 << 17}", "--zarr-format=2"]
    for number, flag in enumerate(steps):
        dest = f"{folder}/{number}.zarr"
        peak = crew.peak_bytes([binary, "copy", "--memory=16MiB", flag, source, dest])
        assert peak < 200 << 20, flag
        assert crew.peak_bytes([binary, "verify", dest]) < 200 << 20, flag
        found = zarr.open_array(store(dest), mode="r")
        np.testing.assert_array_equal(found[:, 777_777], np.arange(96) + 777_778)
        source = dest
