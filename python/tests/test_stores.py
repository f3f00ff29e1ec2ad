"""zarr-python's stores, Icechunk's among them, and bytes and file objects."""

import asyncio
import gc
import io
import os
import pickle
import signal
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import icechunk
import numpy as np
import obstore
import pytest
import xarray as xr
import zarr
from safetensors.numpy import save
from zarr.core.sync import sync
from zarr.storage import (
    FsspecStore,
    LocalStore,
    MemoryStore,
    ObjectStore,
    StorePath,
    WrapperStore,
    ZipStore,
)

import hyperslab

VALUES = np.arange(48, dtype="i4").reshape(6, 8)


def session():
    return icechunk.Repository.create(icechunk.in_memory_storage()).writable_session("main")


def on_s3(url):
    endpoint = os.environ["AWS_ENDPOINT_URL"]
    return FsspecStore.from_url(url, {"endpoint_url": endpoint, "skip_instance_cache": True})


STORES = {
    "memory": lambda path, url: MemoryStore(),
    "local": lambda path, url: LocalStore(path),
    "obstore": lambda path, url: ObjectStore(obstore.store.LocalStore(path)),
    "fsspec": lambda path, url: FsspecStore.from_url(path.as_uri(), {"auto_mkdir": True}),
    "s3fs": lambda path, url: on_s3(url),
    "icechunk": lambda path, url: session().store,
}


@pytest.fixture(params=STORES)
def store(request, tmp_path, s3_url):
    return STORES[request.param](tmp_path, s3_url)


@pytest.mark.filterwarnings("ignore:Object at 0")  # obstore leaves empty folders.
def test_what_either_library_writes_the_other_reads(store):
    theirs = zarr.create_group(store)
    theirs.create_array("0/theirs", data=VALUES, chunks=(2, 2), shards=(4, 4))
    group = hyperslab.open(store)
    np.testing.assert_array_equal(group["0/theirs"][...], VALUES)
    assert group["0/theirs"][5, 3] == 43

    ours = group.create("ours", data=VALUES, chunks=(4, 3), attrs={"a": 1})
    ours[1, 1] = group["0/theirs"][1, 1] = -1
    assert ours.append(VALUES[:1]) == range(6, 7)
    ours.resize((7, 2))
    assert theirs["ours"][:].tolist() == [[0, 1], [8, -1], *VALUES[2:, :2].tolist(), [0, 1]]
    assert (theirs["0/theirs"][1, :3].tolist(), theirs["ours"].attrs["a"]) == ([8, -1, 10], 1)
    assert (list(group), list(group["0"])) == (["0", "ours"], ["theirs"])
    assert hyperslab.verify(store) == hyperslab.Report(14, (), ())
    for place in StorePath(store, "0/theirs"), theirs["0/theirs"]:
        assert hyperslab.open(place).shards == (4, 4)

    group.create("ours", 2, "u1", overwrite=True)
    del group["0"]
    assert (list(theirs), theirs["ours"][:].tolist()) == (["ours"], [0, 0])


def test_a_copy_goes_into_a_store_and_out_but_never_onto_itself(store, tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    hyperslab.create_group(source / "a").create("g/x", data=VALUES, chunks=(1, 1))
    hyperslab.copy(source / "a", store)
    hyperslab.copy(source / "a", store, overwrite=True)
    with pytest.raises(ValueError, match="is the source"):
        hyperslab.copy(store, store, overwrite=True)
    hyperslab.copy(store, source / "b")
    assert hyperslab.diff(source / "a", source / "b") == []
    np.testing.assert_array_equal(zarr.open(store)["g/x"][:], VALUES)


@pytest.mark.parametrize("make", [MemoryStore, lambda: session().store])
def test_a_dataset_is_appended_to_with_no_ledger(make):
    async def keys():
        return [key async for key in store.list()]

    def fail(block):
        raise ZeroDivisionError

    store, whole = make(), xr.Dataset({"a": (("t", "x"), VALUES)}, {"t": np.arange(6)})
    first, second = whole.isel(t=slice(1)), whole.isel(t=slice(1, None)).chunk(t=1)
    hyperslab.to_zarr(first, store, "t", encoding={"a": {"chunks": (2, 8)}})
    failing = second.copy(data={"a": second.a.data.map_blocks(fail, meta=VALUES)})
    with pytest.raises(ZeroDivisionError):
        hyperslab.to_zarr(failing, store, "t")
    xr.testing.assert_identical(xr.open_zarr(store, consolidated=False), first)
    outcomes = [hyperslab.to_zarr(second, store, "t").was_already_there for _ in range(2)]
    assert outcomes == [False, True]
    xr.testing.assert_identical(xr.open_zarr(store, consolidated=False), whole)
    xr.testing.assert_identical(xr.open_dataset(store, engine="hyperslab"), whole)
    assert [key for key in sync(keys()) if "hyperslab" in key] == []


def test_a_listing_is_followed_past_its_first_page():
    store = MemoryStore()
    hyperslab.create(store, data=np.arange(200), chunks=1)
    assert hyperslab.verify(store).chunks == 200


def test_icechunk_keeps_both_snapshots(tmp_path):
    repository = icechunk.Repository.create(icechunk.local_filesystem_storage(str(tmp_path)))
    first = repository.writable_session("main")
    hyperslab.create_group(first.store).create("a", data=VALUES, chunks=(4, 4))
    before = first.commit("write")
    second = repository.writable_session("main")
    array = hyperslab.open(second.store)["a"]
    array[2:5, 3] = -1
    array.append(VALUES[:1])
    assert hyperslab.open(repository.readonly_session("main").store)["a"].shape == (6, 8)
    after = second.commit("change")

    changed = np.concatenate([VALUES, VALUES[:1]])
    changed[2:5, 3] = -1
    for snapshot, wanted in (before, VALUES), (after, changed):
        store = repository.readonly_session(snapshot_id=snapshot).store
        array = hyperslab.open(store)["a"]
        for reader in array, pickle.loads(pickle.dumps(array)), zarr.open(store, mode="r")["a"]:
            np.testing.assert_array_equal(reader[...], wanted)
        with pytest.raises(PermissionError):
            array[0] = 0


def test_icechunk_takes_an_array_at_its_root_and_refuses_zarr_v2():
    store = session().store
    assert hyperslab.create(store, data=VALUES).zarr_format == 3
    np.testing.assert_array_equal(zarr.open(store)[:], VALUES)
    with pytest.raises(OSError, match="IcechunkStore"):
        hyperslab.create(session().store, data=VALUES, zarr_format=2)


def test_a_zip_store_opens_itself(tmp_path):
    with ZipStore(tmp_path / "a.zip", mode="w") as store:
        hyperslab.create(store, data=VALUES, chunks=(4, 4), zarr_format=3)
    array = hyperslab.open(ZipStore(tmp_path / "a.zip", mode="r"))
    np.testing.assert_array_equal(array[...], VALUES)


def test_a_window_of_a_shard_is_fetched_by_ranges(tmp_path):
    values = np.arange(1 << 18, dtype="i4")
    hyperslab.create(tmp_path, data=values, chunks=1 << 10, shards=-1, compressor="none")
    array = hyperslab.open(LocalStore(tmp_path), threads=3)
    before = array.engine_stats()["bytes_read"]
    assert array[5000] == 5000
    assert array.engine_stats()["bytes_read"] - before == 4096 + 256 * 16 + 4


class Hooked(WrapperStore):
    """Awaits `hook` when it has fetched the chunk `0`, and before it answers."""

    hook = None

    async def get(self, key, prototype, byte_range=None):
        found = await super().get(key, prototype, byte_range)
        if key == "0" and self.hook:
            await self.hook()
        return found


@pytest.fixture
def hooked():
    store = Hooked(MemoryStore())
    return store, hyperslab.create(store, data=np.zeros(32, "i4"), retry_seconds=0)


def test_threads_that_share_a_handle_and_a_chunk_lose_nothing(hooked):
    store, array = hooked
    store.hook = lambda: asyncio.sleep(0.002)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda at: array.__setitem__(at, at + 1), range(32)))
    assert array[:].tolist() == list(range(1, 33))


@pytest.mark.parametrize(
    ("raised", "wanted"),
    [
        (KeyError, OSError),
        (FileNotFoundError, OSError),
        (asyncio.CancelledError, OSError),
        (PermissionError, PermissionError),
        (TimeoutError, ConnectionError),
    ],
)
def test_an_exception_of_the_store_is_never_taken_for_an_absent_chunk(hooked, raised, wanted):
    async def fail():
        raise raised("out of order")

    store, array = hooked
    store.hook = fail
    with pytest.raises(wanted, match=f"Hooked.*/0: {raised.__name__}: .?out of order") as caught:
        array[0]
    assert caught.type is wanted


def test_ctrl_c_leaves_a_store_that_never_answers(hooked):
    async def stall():
        store.hook = None
        os.kill(os.getpid(), signal.SIGINT)
        await asyncio.to_thread(released.wait)

    (store, array), released = hooked, threading.Event()
    store.hook = stall
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            array[0]
        assert array[0] == 0
    finally:
        signal.signal(signal.SIGINT, previous)
        released.set()


def test_no_event_loop_waits_for_itself():
    store = MemoryStore()
    array = hyperslab.create(store, data=VALUES)

    async def call(blocking):
        return blocking()

    assert asyncio.run(call(lambda: array[0, 1])) == asyncio.run(array.read((0, 1))) == 1
    assert sync(array.read((0, 1))) == sync(asyncio.to_thread(lambda: array[0, 1])) == 1
    for blocking in [
        lambda: array[0],
        lambda: array.oindex[0],
        lambda: array.append(VALUES),
        lambda: hyperslab.open(store),
        array.refresh,
    ]:
        with pytest.raises(RuntimeError, match=r"asyncio\.to_thread"):
            sync(call(blocking))


def test_a_pickle_has_its_own_copy_of_a_store_and_none_outlives_its_handles():
    store = MemoryStore()
    array = hyperslab.create(store, data=[1])
    one, other = (pickle.loads(pickle.dumps(array)) for _ in range(2))
    one[0] = 2
    assert (array[0], one[0], other[0]) == (1, 2, 1)
    gone = weakref.ref(store)
    del store, array
    # The threads that passed the last request on hold it until they take the next.
    assert one[0] == one[0] == 2
    gc.collect()
    assert gone() is None


def test_forks_and_the_exit_do_not_hang(script):
    output = script("""
        import logging, os, threading, hyperslab, zarr
        logging.disable()  # asyncio tells of the requests that are left in zarr-python's loop.
        array = hyperslab.create(zarr.storage.MemoryStore(), data=range(64), chunks=1)
        if not (child := os.fork()):
            os._exit(int(array[7]))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)

        def read(array):
            try:
                while True:
                    array[:]
                    started.set()
            except (OSError, RuntimeError):
                pass

        started = threading.Event()
        threading.Thread(target=read, args=[array], daemon=True).start()
        started.wait()
    """)
    assert output == "7"


def test_a_finalizer_at_the_exit_is_refused_and_does_not_hang(script):
    output = script("""
        import os, hyperslab, zarr

        class Late:
            array = hyperslab.create(zarr.storage.MemoryStore(), data=[1])

            def __del__(self, write=os.write):
                try:
                    self.array[0]
                except RuntimeError as error:
                    write(1, str(error).encode())

        late = Late()
    """)
    assert "the interpreter is shutting down" in output


def npy(values):
    file = io.BytesIO()
    np.save(file, values)
    return file


def test_bytes_and_streams_open_as_single_files(tmp_path):
    content = npy(VALUES).getvalue()
    reading, writing = os.pipe()
    os.write(writing, content)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        for source in content, bytearray(content), memoryview(content), npy(VALUES), pipe:
            array = pickle.loads(pickle.dumps(hyperslab.open(source)))
            np.testing.assert_array_equal(array[...], VALUES)
    assert repr(array) == "<hyperslab.Array <320 bytes> shape=(6, 8) dtype=<i4>"
    with pytest.raises(PermissionError):
        array[0] = 1
    assert hyperslab.open(save({"x": VALUES}))["x"][1, 1] == 9
    np.save(tmp_path / "a.npy", VALUES)
    assert hyperslab.open(bytes(tmp_path / "a.npy")).shape == (6, 8)
    with pytest.raises(TypeError, match="give a path"):
        hyperslab.open(7)
    for write in hyperslab.save, lambda dest, data: hyperslab.create(dest, data=data):
        with pytest.raises(TypeError, match="can only be read"):
            write(io.BytesIO(), VALUES)


def test_a_seekable_file_is_read_only_where_it_must_be(tmp_path):
    class Counting(io.FileIO):
        total = 0

        def read(self, size):
            self.total += len(piece := super().read(min(size, 1000)))
            return piece

    values = np.arange(1 << 20, dtype="i4")
    (tmp_path / "a").write_bytes(save({"x": values}))
    with Counting(tmp_path / "a") as file:
        array = hyperslab.open(file)["x"]
        assert array[-2:].tolist() == values[-2:].tolist()
        assert file.total < values.nbytes / 8
        with pytest.raises(TypeError, match="its path or its bytes"):
            pickle.dumps(array)
    with pytest.raises(OSError, match="closed file"):
        array[500_000]
    with (tmp_path / "a").open() as text, pytest.raises(TypeError, match='"rb"'):
        hyperslab.open(text)
