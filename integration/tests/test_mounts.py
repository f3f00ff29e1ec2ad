"""Writers on two hosts, and the faults of network file systems, on real FUSE mounts."""

import fcntl
import os
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import pytest
import zarr

from harness import crew, environments
from harness.work import INTEGRATION

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it mounts Linux's FUSE")


@pytest.fixture
def shared(tmp_path):
    """The folder that the mounts show."""
    (tmp_path / "shared").mkdir()
    return tmp_path / "shared"


@pytest.fixture
def mount(shared):
    """Mounts the shared folder under a name, as one more host."""
    command = [environments.environment("fuse"), "-P", INTEGRATION / "harness/passthrough.py"]
    with ExitStack() as stack:

        def start(name, caching="direct"):
            point = shared.with_name(name)
            point.mkdir()
            server = stack.enter_context(subprocess.Popen([*command, shared, point, caching]))
            stack.callback(server.terminate)
            while not point.is_mount():
                assert server.poll() is None, "cannot mount: it needs libfuse 3 and /dev/fuse"
                time.sleep(0.02)
            return point

        yield start


@pytest.fixture(params=["direct", "cached"])
def hosts(request, mount):
    return [mount(name, request.param) for name in "ab"]


def create(path, shape, chunks, dtype):
    return zarr.create_array(
        path, shape=shape, chunks=chunks, dtype=dtype, compressors=None, zarr_format=2
    )


def test_appends_from_many_writers_get_rows_of_their_own(driver, shared, hosts):
    create(shared / "log", (0, 2), (16, 2), "i4")
    printed = crew.run(driver, [("append", hosts[n % 2] / "log", n, 40) for n in range(4)])
    assert sum(lines[-1] for lines in printed) > 0
    log = zarr.open_array(shared / "log")[:]
    assert log.shape == (160, 2)
    for worker, (*rows, _) in enumerate(printed):
        assert log[rows].tolist() == [[worker, number] for number in range(40)]


def test_writes_to_one_chunk_from_many_writers_are_all_kept(driver, shared, hosts):
    array = zarr.create_array(shared / "a", shape=1000, chunks=1000, dtype="u2", zarr_format=2)
    printed = crew.run(driver, [("interleave", hosts[n % 2] / "a", n, 4, 5) for n in range(4)])
    assert sum(conflicts for (conflicts,) in printed) > 0
    np.testing.assert_array_equal(array[:], np.arange(1, 1001))


@pytest.mark.parametrize("sharded", [False, True], ids=["chunk", "shard"])
def test_cached_pages_of_an_older_file_are_not_read(hyperslab, shared, mount, sharded):
    """Any mount that caches has them for a moment. One that keeps its pages shows it every time."""
    layout = {"chunks": (2,), "shards": (4,)} if sharded else {"chunks": (4,), "zarr_format": 2}
    array = zarr.create_array(shared / "a", shape=4, dtype="u1", compressors=None, **layout)
    array[:] = [1, 2, 3, 4]
    dest = mount("a", "kept") / "a"
    chunk = dest / ("c/0" if sharded else "0")
    with chunk.open("rb", buffering=0) as slow_reader:
        array[3] = 8
        # This has the kernel see the new times, and drop the pages that it had.
        hyperslab("cat", dest)
        os.posix_fadvise(slow_reader.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        older = slow_reader.read()
    assert chunk.read_bytes() == older != (shared / "a" / chunk.relative_to(dest)).read_bytes()

    seen = hyperslab("cat", "--format", "raw", dest).stdout
    np.save(shared / "new.npy", np.full(1, 9, "u1"))
    hyperslab("put", "--at=0", dest, shared / "new.npy")
    assert (list(seen), array[:].tolist()) == ([1, 2, 3, 8], [9, 2, 3, 8])


def test_a_direct_read_that_is_refused_goes_through_the_cache(hyperslab, shared, mount):
    create(shared / "a", 4, 4, "u1")[:] = [1, 2, 3, 4]
    dest, unaligned = mount("a") / "a", shared.with_name("unaligned")
    unaligned.write_bytes(bytes(1))
    assert hyperslab("cat", "--format", "raw", dest).stdout == bytes([1, 2, 3, 4])
    assert unaligned.read_bytes() == b""
    unaligned.write_bytes(bytes(2))
    assert b"Invalid argument" in hyperslab("cat", dest, status=1).stderr


def test_lock_files_are_neither_listed_nor_in_the_way(hyperslab, shared, mount, tmp_path):
    group = zarr.create_group(tmp_path / "source", zarr_format=2)
    nested = {"name": "v2", "separator": "/"}
    group.create_array("old", shape=(2, 2), chunks=(1, 1), dtype="u1", chunk_key_encoding=nested)
    group["old"][:] = 1
    dest = mount("a") / "g"
    hyperslab("copy", tmp_path / "source", dest)
    assert (shared / "g/old/0/.hyperslab-lock.partial").exists()
    local, mounted = (hyperslab("verify", at) for at in (tmp_path / "source", dest))
    assert (mounted.stdout, mounted.stderr) == (local.stdout, local.stderr)

    (tmp_path / "source/old").rename(tmp_path / "source/new")
    hyperslab("copy", "--overwrite", tmp_path / "source", dest)
    assert [path.name for path in (shared / "g").iterdir() if path.is_dir()] == ["new"]


@pytest.mark.parametrize("fsync", ["true", "false"])
@pytest.mark.parametrize("count", [4, 2], ids=["whole", "part"])
def test_a_quota_that_fails_the_close_keeps_the_old_chunk(hyperslab, shared, mount, fsync, count):
    array = create(shared / "a", 4, 4, "u1")
    array[:] = [1, 2, 3, 4]
    np.save(values := shared / "new.npy", np.full(count, 9, "u1"))
    dest = mount("a") / "a"
    shared.with_name("full").touch()
    done = hyperslab("put", "-o", f"fsync={fsync}", "--at=0", dest, values, status=1)
    assert b"quota" in done.stderr.lower()
    assert array[:].tolist() == [1, 2, 3, 4]
    assert not list((shared / "a").glob(".hyperslab-????????????????.partial"))


@pytest.mark.parametrize("size", [100, 8 << 20], ids=["small", "split"])
@pytest.mark.parametrize("sharded", [False, True], ids=["chunk", "shard"])
def test_a_stale_file_is_opened_again(hyperslab, shared, mount, size, sharded):
    values = np.resize(np.arange(1, 252, dtype="u1"), size)
    layout = (
        {"chunks": (size // 4,), "shards": (size,)}
        if sharded
        else {"chunks": (size,), "zarr_format": 2}
    )
    array = zarr.create_array(shared / "a", shape=size, dtype="u1", compressors=None, **layout)
    array[:] = values
    dest, stale = mount("a") / "a", shared.with_name("stale")
    stale.write_bytes(bytes(3))
    assert hyperslab("cat", "--format", "raw", dest).stdout == values.tobytes()
    assert stale.read_bytes() == b""

    np.save(shared / "new.npy", np.zeros(1, "u1"))
    stale.write_bytes(bytes(3))
    hyperslab("put", "--at=0", dest, shared / "new.npy")
    assert stale.read_bytes() == b""
    np.testing.assert_array_equal(array[:], [0, *values[1:]])


def test_a_chunk_that_is_hidden_during_a_rename_is_not_read_as_absent(binary, shared, mount):
    create(shared / "a", 4, 4, "u1")[:] = [1, 2, 3, 4]
    command = [binary, "cat", "--format", "raw", mount("a") / "a"]
    with (shared / "a/.hyperslab-lock.partial").open("w") as writer:
        fcntl.flock(writer, fcntl.LOCK_EX)
        hidden = (shared / "a/0").rename(shared / "a/.fuse_hidden")
        done = subprocess.run(
            [*command, "-o", "timeout_seconds=0.2"], capture_output=True, check=False
        )
        assert (done.returncode, done.stdout) == (1, b"")
        assert b"has held the lock on" in done.stderr
        hidden.rename(shared / "a/0")
    assert subprocess.run(command, capture_output=True, check=True).stdout == bytes([1, 2, 3, 4])
