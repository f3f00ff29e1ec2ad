"""Processes append runs to one dataset, on disk and on S3, while xarray reads it."""

import random
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fsspec
import numpy as np
import pytest
import xarray
from zarr.buffer.cpu import Buffer
from zarr.storage import MemoryStore

from harness import crew

RUNS = 100
WORKERS = 4
EPOCH = np.datetime64("1970-01-01T00")

pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning")


def is_created(url):
    files, ledger = fsspec.url_to_fs(f"{url}/time/.hyperslab-appends", use_listings_cache=False)
    return files.exists(ledger) and b'"creating"' not in files.cat_file(ledger)


class WholeFiles(dict):
    """Reads each file once. zarr-python would use a shard's old index on its replacement."""

    def __init__(self, folder):
        self.folder = Path(folder)

    def __missing__(self, key):
        if not (self.folder / key).is_file():
            raise KeyError(key)
        return self.setdefault(key, Buffer.from_bytes((self.folder / key).read_bytes()))


def read_runs(store):
    """The hours that xarray sees, once it is checked that each has its own values."""
    dataset = xarray.open_zarr(store, consolidated=True, chunks=None).load()
    hours = (dataset.time.values - EPOCH) // np.timedelta64(1, "h")
    hour, cell = hours[:, None], np.arange(5)
    np.testing.assert_array_equal(dataset.t2m, hour + cell / 8)
    np.testing.assert_array_equal(dataset.rain, hour / 4 + cell)
    np.testing.assert_array_equal(dataset.step, hours + 1)
    assert len(set(hours)) == len(hours)
    np.testing.assert_array_equal(hours[0::2] + 1, hours[1::2])
    return hours.tolist()


def append_despite_kills(driver, url, layout, worker):
    """Restarts a worker from its last acknowledged run, which it so repeats. Counts the kills."""
    runs, kills, rng = list(range(worker, RUNS, WORKERS)), 0, random.Random(worker)
    while True:
        with crew.started(driver, [("runs", url, layout, *runs)]) as (process,):
            # The moment scales with the length of an append, however fast the store is.
            began, count = time.monotonic(), min(len(runs), rng.randint(2, 5))
            acknowledged = [int(process.stdout.readline()) for _ in range(count)]
            if count == len(runs):
                crew.finish(process)
                return kills
            time.sleep(rng.random() * (time.monotonic() - began) / count)
            process.kill()
            kills += process.wait() < 0
        runs = runs[runs.index(acknowledged[-1]) :]


@pytest.mark.parametrize(
    ("writable", "layout"),
    [("disk", "v2"), ("disk", "shards"), ("s3", "v2"), ("s3", "v3")],
    indirect=["writable"],
)
def test_no_reader_sees_half_a_run(driver, hyperslab, writable, layout):
    ended = threading.Event()

    def poll():
        lengths, earlier = set(), []
        while not ended.wait(0.02):
            if earlier or is_created(writable):
                store = MemoryStore(WholeFiles(writable)) if layout == "shards" else writable
                hours = read_runs(store)
                assert hours[: len(earlier)] == earlier
                lengths.add(len(earlier := hours))
        return lengths

    with ThreadPoolExecutor(WORKERS + 1) as pool:
        reader = pool.submit(poll)
        workers = [
            pool.submit(append_despite_kills, driver, writable, layout, n) for n in range(WORKERS)
        ]
        try:
            kills = sum(worker.result() for worker in workers)
        finally:
            ended.set()
        lengths = reader.result()

    assert kills >= 10
    assert any(0 < length < 2 * RUNS for length in lengths)
    assert sorted(read_runs(writable)) == list(range(2 * RUNS))
    assert b"pending" not in hyperslab("info", writable).stdout
    hyperslab("verify", writable)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_the_command_appends_runs_that_xarray_wrote(binary, tmp_path, writable, zarr_format):
    """Each run has its own time units and packing, and all find no dataset at first."""
    runs = []
    for number in range(4):
        kelvin = 270 + number + np.arange(3.0).reshape(1, 3) / 2
        kelvin[0, number % 3] = np.nan
        run = xarray.Dataset(
            {"t2m": (("time", "lat"), kelvin), "land": ("lat", [0.0, 1.0, 0.5])},
            {"time": [np.datetime64(f"2024-03-01T{6 * number:02}")], "lat": [40.0, 50, 60]},
        )
        packing = {"dtype": "i2", "scale_factor": 0.5, "add_offset": number, "_FillValue": -99}
        run.to_zarr(tmp_path / f"{number}.zarr", zarr_format=zarr_format, encoding={"t2m": packing})
        runs.append(run)

    def append(number):
        command = [binary, "copy", tmp_path / f"{number}.zarr", writable, "--append", "time"]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    with ThreadPoolExecutor(len(runs)) as pool:
        said = list(pool.map(append, range(len(runs))))
    assert sorted(line.split(",")[0] for line in said) == [
        f"{n}:{n + 1} appended" for n in range(4)
    ]
    assert "already there" in append(2)
    found = xarray.open_zarr(writable, consolidated=True, zarr_format=zarr_format)
    xarray.testing.assert_equal(found.sortby("time"), xarray.concat(runs, "time", "minimal"))


def test_the_example_adds_only_the_runs_that_are_new(programs, writable):
    for runs in "3", "9":
        said = subprocess.run(
            [programs["workers"], writable, runs], check=True, capture_output=True
        )
    assert said.stdout.count(b"was_already_there: true") == 3
    dataset = xarray.open_zarr(writable, consolidated=True).sortby("time")
    np.testing.assert_array_equal(
        dataset.time, np.arange("2024-01-01", "2024-01-10", dtype="M8[D]")
    )
    expected = 300 - abs(np.arange(-88, 89, 4)) / 2 + np.arange(9)[:, None] / 10
    np.testing.assert_allclose(dataset.t2m, expected, atol=0.005)
