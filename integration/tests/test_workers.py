"""Eight processes write one dataset, on disk and in each cloud, and zarr-python reads it."""

import itertools
import json
import os
import signal
import subprocess
import time

import fsspec
import numpy as np
import pytest
import xarray
import zarr

from harness import crew, released

WORKERS = range(8)

STORES = ["disk", "s3", "gs", "az"]

pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning")
on_each_store = pytest.mark.parametrize("writable", STORES, indirect=True)
# A layout is the same to every bucket, so one is enough for the slower servers.
in_each_layout = pytest.mark.parametrize(
    ("writable", "layout"),
    [*itertools.product(STORES[:2], ["v2", "v3", "shards"]), ("gs", "v3"), ("az", "shards")],
    indirect=True,
)


def document(url):
    with fsspec.open(url) as file:
        return json.load(file)


@in_each_layout
def test_interleaved_writes_to_one_chunk_are_all_kept(driver, writable, layout):
    settings = layout((10_000,), (500,))
    array = zarr.create_array(writable, shape=10_000, dtype="u2", **settings)
    batch = (25 if "://" in writable else 5) * (1 if settings["zarr_format"] == 2 else 4)
    printed = crew.run(driver, [("interleave", writable, n, len(WORKERS), batch) for n in WORKERS])
    assert sum(conflicts for (conflicts,) in printed) > 0
    np.testing.assert_array_equal(array[:], np.arange(1, 10_001))


@in_each_layout
def test_each_appended_row_is_there_once(driver, writable, layout, setters=WORKERS):
    settings = layout((16, 2), (4, 2))
    version = {"zarr_format": settings.pop("zarr_format")}
    group = zarr.create_group(writable, **version)
    group.create_array("log", shape=(0, 2), dtype="i4", fill_value=-1, **settings)
    zarr.consolidate_metadata(writable, **version)
    printed = crew.run(driver, [("append", f"{writable}/log", n, 25) for n in WORKERS])
    assert sum(lines[-1] for lines in printed) > 0
    listed = zarr.open_consolidated(writable, mode="r", **version)["log"]
    log = listed[:]
    assert log.shape == (200, 2)
    for worker, (*rows, _) in enumerate(printed):
        assert log[rows].tolist() == [[worker, number] for number in range(25)]
    for array in listed, zarr.open_array(f"{writable}/log", mode="r", **version):
        assert (array.shape, dict(array.attrs)) == ((200, 2), {str(n): 24 for n in setters})


@pytest.mark.released
@pytest.mark.parametrize("layout", ["v2"], indirect=True)
def test_writers_of_the_release_and_of_today_lose_nothing_together(driver, writable, layout):
    both = [released.example("driver", release=False), driver]
    test_interleaved_writes_to_one_chunk_are_all_kept(both, f"{writable}/chunk", layout)
    # Only today's program sets attributes between its appends.
    test_each_appended_row_is_there_once(both, f"{writable}/axis", layout, setters=WORKERS[1::2])


def populated(driver, writable, zarr_format, dimensions):
    zarr.create_group(writable, zarr_format=zarr_format)
    zarr.consolidate_metadata(writable, zarr_format=zarr_format)
    printed = crew.run(driver, [("populate", writable, n) for n in WORKERS])
    assert sum(conflicts for (conflicts,) in printed) > 0

    group = zarr.open_consolidated(writable, mode="r", zarr_format=zarr_format)
    marks = {str(worker): True for worker in WORKERS}
    assert dict(group.attrs) == marks
    assert dict(group["deep/shared"].attrs) == {**dimensions, **marks}
    for worker in WORKERS:
        for array in group[f"a{worker}"], group[f"deep/b{worker}"]:
            assert (array.attrs["worker"], array[:].tolist()) == (str(worker), [worker] * 3)


@on_each_store
def test_inline_consolidated_metadata_keeps_up_with_creators(driver, writable):
    populated(driver, writable, 3, {})
    kept = document(f"{writable}/zarr.json")["consolidated_metadata"]["metadata"]
    assert len(kept) == 2 + 2 * len(WORKERS)
    for path, entry in kept.items():
        entry.pop("consolidated_metadata", None)
        assert entry == document(f"{writable}/{path}/zarr.json")


@on_each_store
def test_consolidated_metadata_keeps_up_with_creators(driver, hyperslab, writable):
    populated(driver, writable, 2, {"_ARRAY_DIMENSIONS": ["x"]})
    kept = document(f"{writable}/.zmetadata")
    files, root = fsspec.url_to_fs(writable, use_listings_cache=False)
    files.rm_file(f"{root}/.zmetadata")
    keys = [path.removeprefix(f"{root}/") for path in files.find(root) if "/.z" in path]
    assert kept["metadata"] == {key: document(f"{writable}/{key}") for key in keys}
    hyperslab("consolidate", writable)
    assert kept == document(f"{writable}/.zmetadata")


@on_each_store
def test_the_example_job_survives_being_killed(programs, writable):
    hours = 480
    command = [programs["released-workers"], writable, str(hours)]
    files, root = fsspec.url_to_fs(writable, use_listings_cache=False)
    # It dies once while it prepares the dataset, and once while its workers write.
    for sign in "time/.zarray", "temperature/1.0.0":
        with subprocess.Popen(command, start_new_session=True) as job:
            while not files.exists(f"{root}/{sign}"):
                assert job.poll() is None
                time.sleep(0.002)
            os.killpg(job.pid, signal.SIGKILL)
    assert np.isnan(xarray.open_zarr(writable, zarr_format=2).temperature.values).any()

    subprocess.run(command, check=True)
    dataset = xarray.open_zarr(writable, consolidated=True, zarr_format=2)
    hour, row, column = np.ogrid[0:hours:3, :45, :90]
    times = np.datetime64("2024-01-01T00") + hour.ravel()
    np.testing.assert_array_equal(dataset.time, times)
    np.testing.assert_array_equal(dataset.lat, np.arange(-88, 89, 4))
    np.testing.assert_array_equal(dataset.lon, np.arange(0, 360, 4))
    expected = 305 - 2 * abs(row - 22) - abs((hour + column * 24 // 90) % 24 - 14)
    np.testing.assert_array_equal(dataset.temperature, expected)
