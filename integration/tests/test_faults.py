"""A network that fails, a writer that is killed, and a disk that is full."""

import io
import itertools
import os
import random
import resource
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import fsspec
import numpy as np
import pytest
import zarr
from numcodecs import Blosc

from harness import crew, proxy

pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning")


def noise(*shape):
    return np.random.default_rng(0).integers(2**32, size=shape, dtype="u4")


def create(place, values, chunks, compressor=None):
    return zarr.create_array(
        str(place), data=values, chunks=chunks, compressors=compressor, zarr_format=2
    )


def saved(folder, values):
    np.save(folder / "values.npy", values)
    return folder / "values.npy"


def cat(hyperslab, *arguments, **options):
    return np.load(io.BytesIO(hyperslab("cat", "--format", "npy", *arguments, **options).stdout))


@pytest.fixture
def flaky_s3(s3_folder):
    """The proxy, and an environment that sends S3's requests through it."""
    with proxy.flaky(s3_folder.endpoint) as server:
        yield server, {**os.environ, "AWS_ENDPOINT_URL": server.url}


def test_s3_reads_and_writes_are_exact(driver, hyperslab, s3_folder, flaky_s3, tmp_path):
    (server, env), url, values = flaky_s3, s3_folder.url, noise(100, 100)
    array = create(url, values, (16, 16), Blosc())
    values[5:] += 1
    crew.run(driver, [("write", url, saved(tmp_path, values[5:]), 5)], env=env)
    np.testing.assert_array_equal(array[:], values)
    np.testing.assert_array_equal(cat(hyperslab, url, env=env), values)
    assert server.broken["GET"] > 1 and server.broken["PUT"] > 1


def test_s3_appends_land_once_although_replies_are_lost(driver, s3_folder, flaky_s3, layout):
    (server, env), url = flaky_s3, s3_folder.url
    zarr.create_array(url, shape=(0, 2), dtype="i4", fill_value=-1, **layout((8, 2), (2, 2)))
    # With 32 appends in all, no token is pushed out of the note, so there can be no gap.
    printed = crew.run(driver, [("append", url, worker, 8) for worker in range(4)], env=env)
    log = zarr.open_array(url, mode="r")[:]
    assert len(log) == 32 and server.broken["PUT"] > 1
    for worker, (*rows, _) in enumerate(printed):
        assert log[rows].tolist() == [[worker, number] for number in range(8)]


def test_s3_listings_are_whole(hyperslab, s3_folder, flaky_s3):
    (server, env), url = flaky_s3, s3_folder.url
    group = zarr.create_group(url, zarr_format=2)
    paths = {f"g{n // 2}/a{n}" for n in range(12)}
    for path in paths:
        group.create_array(path, shape=1, dtype="u1")
    hyperslab("consolidate", url, env=env)
    members = zarr.open_consolidated(url, mode="r", zarr_format=2).members(max_depth=None)
    assert {path for path, node in members if isinstance(node, zarr.Array)} == paths
    assert server.broken["GET list-type"]


def test_an_export_in_parts_is_exact(hyperslab, s3_folder, flaky_s3, tmp_path):
    (server, env), url, values = flaky_s3, f"{s3_folder.url}/out.npy", noise(20, 2**18)
    create(tmp_path / "a", values, (1, 2**18))
    hyperslab("copy", tmp_path / "a", url, env=env)
    assert {"POST uploads", "PUT partNumber", "POST uploadId"} <= server.broken.keys()
    with fsspec.open(url) as file:
        np.testing.assert_array_equal(np.load(io.BytesIO(file.read())), values)
    np.testing.assert_array_equal(cat(hyperslab, url, env=env), values)


@pytest.mark.parametrize(("chunks", "kind"), [((64, 256), "GET"), ((2048, 1024), "GET range")])
def test_http_reads_are_exact(hyperslab, http_folder, chunks, kind):
    values = noise(2048, 1024)
    create(http_folder.path / "a", values, chunks, Blosc())
    with proxy.flaky(http_folder.url) as server:
        url = f"{server.url}{urlsplit(http_folder.url).path}/a"
        np.testing.assert_array_equal(cat(hyperslab, url), values)
        window = cat(hyperslab, "--select=700:900, ::3", url)
        np.testing.assert_array_equal(window, values[700:900, ::3])
        assert server.broken[kind]


def test_a_killed_writer_leaves_each_chunk_old_or_new(
    driver, hyperslab, writable, layout, tmp_path
):
    # Writes start at row 1, so that the first chunk is merged and the others are replaced.
    old, rng = noise(24, 8192), random.Random(0)
    settings = layout((2, 8192), (1, 2048))
    array = zarr.create_array(writable, data=old, compressors=None, **settings)
    duration, kills, torn = 0.0, 0, 0
    while kills < (100 if settings["zarr_format"] == 2 else 20) or not torn:
        new = np.concatenate([old[:1], old[1:] + 1])
        job = [("write", writable, saved(tmp_path, new[1:]), 1)]
        with crew.started(driver, job) as [writer]:
            time.sleep(rng.uniform(0, duration))
            writer.kill()
            kills += writer.wait() == -signal.SIGKILL
        found = array[:]
        is_old, is_new = ((found == state).reshape(12, -1).all(axis=1) for state in (old, new))
        assert (is_old | is_new).all()
        assert kills < 400, "no kill came in the middle of a write"
        torn += is_old.any() and is_new.any()

        with crew.started(driver, job) as [writer]:
            start = time.monotonic()
            crew.finish(writer)
            duration = time.monotonic() - start
        np.testing.assert_array_equal(array[:], new)
        old = new
    assert torn > 0
    verified = hyperslab("verify", writable)
    has_leftovers = any(tmp_path.rglob("*.partial"))
    assert (b"temporary" in verified.stdout + verified.stderr) == has_leftovers


def room_for(size):
    """Makes a child's writes past `size` bytes of a file fail, as they do on a full disk."""

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    return limit


def test_a_full_disk_leaves_each_chunk_old_or_new(driver, tmp_path):
    place, old, new = tmp_path / "a", np.full((8, 4096), 1, "u4"), np.full((8, 4096), 2, "u4")
    # Only these chunks do not compress enough to fit.
    new[6:] = noise(2, 4096)
    array = create(place, old, (1, 4096), Blosc())
    job = [("write", place, saved(tmp_path, new), 0)]
    with crew.started(driver, job, preexec_fn=room_for(4096), stderr=subprocess.PIPE) as [writer]:
        message = writer.stderr.read().decode()
        assert writer.wait() == 1
    assert "cannot write the file" in message and "repeating it is safe" in message
    is_old, is_new = ((array[:] == state).all(axis=1) for state in (old, new))
    assert (is_old | is_new).all() and is_old[6:].all()
    assert not list(place.glob("*.partial"))
    crew.run(driver, job)
    np.testing.assert_array_equal(array[:], new)


def test_a_full_disk_leaves_documents_as_they_were(hyperslab, tmp_path):
    zarr.create_group(tmp_path, zarr_format=2).create_array("a", shape=4, dtype="u1")
    before = {path: path.read_bytes() for path in tmp_path.rglob(".*")}
    for command in ("resize", tmp_path / "a", 9), ("consolidate", tmp_path):
        failed = hyperslab(*command, status=1, preexec_fn=room_for(20))
        assert b"cannot write the file" in failed.stderr
    assert {path: path.read_bytes() for path in tmp_path.rglob(".*")} == before


@pytest.mark.parametrize("name", ["a", "a.npy"])
def test_versions_that_share_an_etag_on_nginx_are_not_mixed(binary, http_folder, name):
    size, path = 16 << 20, http_folder.path / name
    if name == "a":
        create(path, np.ones(size, "u1"), (size,), None)
    else:
        np.save(path, np.ones(size, "u1"))
    target, aside = path / "0" if name == "a" else path, http_folder.path / "aside"
    head = target.read_bytes()[:-size]
    command = [binary, "cat", "--format", "raw", f"{http_folder.url}/{name}"]

    def read():
        return subprocess.run(command, capture_output=True, check=False)

    with ThreadPoolExecutor(2) as pool:
        reads = [pool.submit(read) for _ in range(6)]
        for value in itertools.cycle(range(1, 256)):
            aside.write_bytes(head + bytes([value]) * size)
            aside.replace(target)
            if all(future.done() for future in reads):
                break
    for done in (future.result() for future in reads):
        # A single file that keeps changing is refused.
        assert done.returncode == 0 or (name == "a.npy" and b"changed" in done.stderr), done.stderr
        assert done.returncode != 0 or done.stdout == done.stdout[:1] * size
