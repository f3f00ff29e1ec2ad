"""zarr-python, and the tools that are built on it, with the codec pipeline on."""

import asyncio
import os
import pickle
import subprocess
import sys
import tempfile
import textwrap
import warnings
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from unittest import mock

import anndata
import dask.array as da
import numpy as np
import obstore.store
import pandas as pd
import pytest
import s3fs
import scipy.sparse
import xarray as xr
import zarr
from distributed import Client
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from numpy.testing import assert_array_equal
from ome_zarr.writer import write_image
from zarr.buffer.cpu import NDBuffer
from zarr.core.codec_pipeline import BatchedCodecPipeline
from zarr.storage import FsspecStore, LocalStore, MemoryStore, ObjectStore
from zarr.testing import strategies as zst

from hyperslab._store_urls import url_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
ON = {"codec_pipeline.path": "hyperslab.CodecPipeline"}


@contextmanager
def engine_only():
    """The pipeline is on, and fails if it hands over. So what works was the engine's work."""
    refuse = mock.Mock(side_effect=AssertionError("zarr-python's own pipeline was used"))
    with zarr.config.set(ON), mock.patch.multiple(BatchedCodecPipeline, read=refuse, write=refuse):
        yield


@pytest.fixture(params=[2, 3])
def zarr_format(request):
    return request.param


def test_the_fallback_is_noticed():
    with engine_only(), pytest.raises(AssertionError, match="own pipeline"):
        zarr.create_array(MemoryStore(), data=np.arange(3))


def test_importing_needs_neither_zarr_nor_xarray(script):
    source = """
        import sys
        sys.modules.update(zarr=None, xarray=None, dask=None, pandas=None)
        from hyperslab import *
        print(open_dataset.__name__)
    """
    assert script(source) == "open_dataset"


def both_ways(tmp_path, write, read):
    """What each pipeline reads of what each has written. The first is zarr-python's alone."""
    theirs, ours = tmp_path / "theirs.zarr", tmp_path / "ours.zarr"
    write(theirs)
    with engine_only():
        write(ours)
        through_ours = [read(theirs), read(ours)]
    files = [
        {p.relative_to(root) for p in root.rglob("*") if p.is_file()} for root in (theirs, ours)
    ]
    assert files[0] == files[1]
    return read(theirs), read(ours), *through_ours


def test_xarray_gives_the_same(tmp_path, zarr_format, weather):
    encoding = {"packed": {"dtype": "i2", "scale_factor": 0.25, "_FillValue": -999}}
    encoding["time"] = {"units": "hours since 2026-01-01"}
    if zarr_format == 3:
        encoding["t2m"] = {"chunks": (1, 2, 3), "shards": (2, 4, 6)}

    def write(path):
        weather.isel(time=slice(3)).to_zarr(path, zarr_format=zarr_format, encoding=encoding)
        weather.isel(time=slice(3, None)).to_zarr(path, append_dim="time")

    for found in both_ways(tmp_path, write, lambda path: xr.open_zarr(path).load()):
        xr.testing.assert_identical(found, weather)


def test_dask_gives_the_same(tmp_path, zarr_format):
    values = np.arange(600.0).reshape(20, 30)
    results = both_ways(
        tmp_path,
        lambda path: da.to_zarr(da.from_array(values, (7, 8)), path, zarr_format=zarr_format),
        lambda path: pickle.loads(pickle.dumps(da.from_zarr(path)))[::3, [9, 1]].compute(),
    )
    for found in results:
        assert_array_equal(found, values[::3, [9, 1]], strict=True)


def test_anndata_gives_the_same(tmp_path):
    counts = scipy.sparse.random(40, 30, 0.2, "csr", np.float32, rng=0)
    cells = pd.DataFrame({"kind": pd.Categorical(list("abcd") * 10), "size": np.arange(40)})
    cells.index = [f"cell é{number}" for number in range(40)]
    data = anndata.AnnData(counts, cells, obsm={"pca": np.eye(40, 3)}, uns={"note": "text", "n": 3})

    def read(path):
        rows = anndata.io.sparse_dataset(zarr.open_group(path, mode="r")["X"])
        return anndata.read_zarr(path), rows[5:17], rows[[30, 2, 11]]

    for whole, sliced, listed in both_ways(tmp_path, data.write_zarr, read):
        assert_array_equal(whole.X.toarray(), counts.toarray(), strict=True)
        assert_array_equal(sliced.toarray(), counts[5:17].toarray())
        assert_array_equal(listed.toarray(), counts[[30, 2, 11]].toarray())
        assert_array_equal(whole.obsm["pca"], data.obsm["pca"])
        pd.testing.assert_frame_equal(whole.obs, data.obs)
        assert whole.uns == data.uns


def test_ome_zarr_gives_the_same(tmp_path):
    image = np.random.default_rng(0).integers(1, 4000, (2, 40, 56), np.uint16)

    def write(path):
        group = zarr.open_group(path, mode="w")
        write_image(
            image, group, axes="cyx", scale_factors=[2], storage_options={"chunks": (1, 16, 16)}
        )

    def read(path):
        return {name: array[...] for name, array in zarr.open_group(path, mode="r").arrays()}

    wanted, *others = both_ways(tmp_path, write, read)
    assert [level.shape for _, level in sorted(wanted.items())] == [(2, 40, 56), (2, 20, 28)]
    assert_array_equal(wanted[min(wanted)], image)
    for found in others:
        np.testing.assert_equal(found, wanted)


def selections(data, shape):
    """A kind of indexing, and a key for it."""
    kinds = ["basic", *(["orthogonal", "points", "mask"] if shape and 0 not in shape else [])]
    match data.draw(st.sampled_from(kinds)):
        case "basic":
            return lambda array: array, data.draw(zst.basic_indices(shape=shape))
        case "orthogonal":
            return lambda array: array.oindex, data.draw(zst.orthogonal_indices(shape=shape))[0]
        case "points":
            return lambda array: array.vindex, data.draw(npst.integer_array_indices(shape))
    return lambda array: array.vindex, data.draw(npst.arrays(bool, shape))


@pytest.mark.parametrize("kind", ["arrays", "sharded_arrays"])
def test_zarr_pythons_own_strategies_give_the_same(tmp_path, kind):
    engine_runs = []

    @settings(
        max_examples=int(os.environ.get("HYPERSLAB_EXAMPLES", "60")),
        derandomize=True,
        database=None,
        phases=[Phase.generate],
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.data())
    def check(data):
        plain = {"attrs": st.none(), "paths": st.just(""), "array_names": st.just("a")}
        theirs = data.draw(zst.arrays(**plain) if kind == "arrays" else zst.sharded_arrays())
        store = LocalStore(tempfile.mkdtemp(dir=tmp_path))
        # The engine has only regular grids.
        is_regular = "rectilinear" not in str(theirs.metadata.to_dict().get("chunk_grid"))
        with engine_only() if is_regular else zarr.config.set(ON):
            ours = zarr.Array.from_dict(zarr.storage.StorePath(store), theirs.metadata.to_dict())
        view, key = selections(data, theirs.shape)
        before, wanted = theirs[...], view(theirs)[key]
        # Of repeated indices, any may win. So each value depends on its position alone.
        changed = data.draw(zst.numpy_arrays(shapes=st.just(theirs.shape), dtype=theirs.dtype))
        theirs[...] = changed
        values = view(theirs)[key]
        theirs[...] = before
        view(theirs)[key] = values
        with engine_only() if is_regular else zarr.config.set(ON):
            ours[...] = before
            assert_array_equal(view(ours)[key], wanted, strict=True)
            view(ours)[key] = values
            after = ours[...]
        assert_array_equal(after, theirs[...], strict=True)
        plainly = zarr.Array.from_dict(ours.store_path, theirs.metadata.to_dict())
        assert_array_equal(plainly[...], after, strict=True)
        engine_runs.append(is_regular)

    with zarr.config.set({"array.rectilinear_chunks": True}):
        check()
    assert sum(engine_runs) > len(engine_runs) / 2


def test_neighbouring_points_are_no_block(tmp_path):
    with engine_only():
        array = zarr.create_array(tmp_path, shape=(3, 3), dtype="i4", chunks=(2, 2))
        array.vindex[[0, 1, 2], [0, 1, 2]] = [1, 2, 3]
        assert array.vindex[[0, 1], [0, 1]].tolist() == [1, 2]
    assert_array_equal(zarr.open_array(tmp_path)[...], np.diag([1, 2, 3]))


@pytest.mark.parametrize("shards", [None, (4, 6)])
def test_strings_and_blocks(tmp_path, shards):
    words = np.array([f"é{n}" * (n % 3) for n in range(35)], np.dtypes.StringDType()).reshape(5, 7)
    with engine_only():
        array = zarr.create_array(tmp_path, shape=(5, 7), dtype=str, chunks=(2, 3), shards=shards)
        array[...] = words
        array.oindex[[4, 0], 2] = words[[4, 0], 2] = ["new", "newer"]
        array[3, 3] = words[3, 3] = "one"
        assert_array_equal(array.vindex[[0, 4, 3], [2, 2, 3]], ["newer", "new", "one"])
        assert_array_equal(array.blocks[1, 1], words[4:, 6:] if shards else words[2:4, 3:6])
    assert_array_equal(zarr.open_array(tmp_path)[...], words)


def test_values_are_decoded_into_zarr_pythons_buffer(tmp_path, script):
    source = """
        import sys, zarr
        zarr.config.set({"codec_pipeline.path": "hyperslab.CodecPipeline"})
        array = zarr.create(1 << 27, chunks=1 << 20, dtype="u1", fill_value=7, store=sys.argv[1])
        array[5:9] = 1
        array[:9]
        def peak():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) << 10
        before = peak()
        values = array[...]
        print(round((peak() - before) / values.nbytes), values[3:11].tolist(), values[-1])
    """
    assert script(source, tmp_path) == "1 [7, 7, 1, 1, 1, 1, 7, 7] 7"


def test_a_callers_buffer_may_have_any_layout(tmp_path):
    values = np.arange(24, dtype="i2").reshape(4, 6)
    memory = np.zeros(25, "i2")
    with engine_only():
        array = zarr.create_array(tmp_path, data=values, chunks=(3, 4))
        for out in memory[1:].reshape(4, 6), np.zeros((6, 4), ">i2").T, np.zeros((4, 6), "i2"):
            array.get_basic_selection(out=NDBuffer.from_numpy_array(out))
            assert_array_equal(out, values)


def test_a_stale_shape_erases_nothing_and_a_resize_is_followed(tmp_path):
    with engine_only():
        stale = zarr.create_array(tmp_path, shape=3, dtype="i4", chunks=(4,), shards=(8,))
        grown = zarr.open_array(tmp_path)
        grown.append(np.arange(4, 101, dtype="i4"))
        stale[:] = [1, 2, 3]
        assert_array_equal(grown[:], np.arange(1, 101))
    assert_array_equal(zarr.open_array(tmp_path)[:], np.arange(1, 101))


def test_zarr_pythons_settings_hold(tmp_path):
    def chunks():
        return sorted(path.name for path in (tmp_path / "c").iterdir())

    with engine_only():
        array = zarr.create_array(tmp_path, shape=6, dtype="i4", chunks=(2,))
        array[:] = [0, 0, 1, 0, 0, 0]
        assert chunks() == ["1"]
        array.with_config({"write_empty_chunks": True})[4] = 0
        assert chunks() == ["1", "2"]
    with zarr.config.set(ON):
        with pytest.raises(zarr.errors.ChunkNotFoundError):
            array.with_config({"read_missing_chunks": False})[:]
        with pytest.raises(ValueError, match="read-only"):
            zarr.open_array(tmp_path, mode="r")[0] = 5
        assert chunks() == ["1", "2"]
        # A delete could undo another writer's write.
        array[2:4] = 0
        assert (chunks(), array[:].tolist()) == (["1", "2"], [0] * 6)
        with zarr.config.set({"hyperslab.single_writer": True}):
            array[:] = 0
        assert not (tmp_path / "c").exists() or chunks() == []
        with (
            zarr.config.set({"hyperslab.nonsense": 1}),
            pytest.raises(ValueError, match="nonsense"),
        ):
            array[:]


def test_a_damaged_chunk_is_an_error(tmp_path):
    with engine_only():
        array = zarr.create_array(tmp_path, data=np.arange(1, 7), chunks=(3,))
        (tmp_path / "c/1").write_bytes(b"damaged")
        with pytest.raises(OSError, match="c/1"):
            array[:]


class Reversing(LocalStore):
    """A subclass, whose bytes the engine would misread."""

    async def set(self, key, value):
        await super().set(key, value.from_bytes(value.to_bytes()[::-1]))

    async def get(self, key, prototype=None, byte_range=None):
        value = await super().get(key, prototype)
        return value and value.from_bytes(value.to_bytes()[::-1])


@pytest.mark.parametrize("reason", ["MemoryStore", "Reversing", "ACL", "rectilinear"])
def test_the_rest_is_handed_over_with_one_warning_if_a_write_is_unsafe(tmp_path, s3_url, reason):
    store = {
        "MemoryStore": MemoryStore,
        "Reversing": lambda: Reversing(tmp_path),
        "ACL": lambda: FsspecStore.from_url(s3_url, {"s3_additional_kwargs": {"ACL": "private"}}),
        "rectilinear": lambda: LocalStore(tmp_path),
    }[reason]()
    chunks = [[2, 4]] if reason == "rectilinear" else (4,)
    with zarr.config.set({**ON, "array.rectilinear_chunks": True}):
        with warnings.catch_warnings(record=True, action="always") as seen:
            array = zarr.create_array(store, shape=6, dtype="i4", chunks=chunks)
            array[:] = np.arange(6)
            assert (array[1:3].tolist(), seen) == ([1, 2], [])
            array[1] = 7
            array[5] = 9
        assert [reason in str(warning.message) for warning in seen] == [True]
        assert array[:].tolist() == [0, 7, 2, 3, 4, 9]


@pytest.mark.parametrize("kind", ["obstore", "provider", "s3fs"])
def test_a_store_lends_its_own_credentials(s3_url, monkeypatch, kind):
    key, secret, endpoint = (
        os.environ[f"AWS_{name}"] for name in ["ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "ENDPOINT_URL"]
    )
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    keys = {"access_key_id": key, "secret_access_key": secret}
    provider = mock.Mock(
        return_value={**keys, "expires_at": datetime.now(UTC) + timedelta(1)}, spec=["__call__"]
    )
    if kind == "s3fs":
        store = FsspecStore.from_url(
            s3_url, {"key": key, "secret": secret, "endpoint_url": endpoint}
        )
    else:
        more = keys if kind == "obstore" else {"credential_provider": provider}
        http = {"allow_http": True}
        store = ObjectStore(
            obstore.store.from_url(s3_url, endpoint=endpoint, client_options=http, **more)
        )
    with engine_only():
        array = zarr.create_array(store, name="a b/c", shape=6, dtype="i4", chunks=(4,))
        array[1:5] = [1, 2, 3, 4]
        calls = provider.call_count
        assert (array[:].tolist(), provider.call_count) == ([0, 1, 2, 3, 4, 0], calls)
    assert zarr.open_array(store, path="a b/c")[:].tolist() == [0, 1, 2, 3, 4, 0]


def test_an_endpoint_at_aws_is_kept_if_s3fs_was_given_it():
    endpoint = "https://s3.eu-west-1.amazonaws.com"
    # With this for a client, nothing connects.
    client = mock.Mock(meta=mock.Mock(endpoint_url=endpoint, region_name="eu-west-1"))
    for settings_of_fs, wanted in [
        ({"endpoint_url": endpoint}, endpoint),
        ({"client_kwargs": {"endpoint_url": endpoint}}, endpoint),
        ({}, None),
    ]:
        fs = s3fs.S3FileSystem(
            anon=True, asynchronous=True, skip_instance_cache=True, **settings_of_fs
        )
        fs.set_session = mock.AsyncMock(return_value=client)
        url, options = asyncio.run(url_of(FsspecStore(fs, path="bucket/a")))
        assert (url("b"), options["endpoint"]) == ("s3://bucket/a/b", wanted)


def test_files_are_reached_through_obstore_fsspec_and_http(served):
    path, url = served
    path.mkdir()
    with engine_only():
        array = zarr.create_array(
            ObjectStore(obstore.store.LocalStore(path)), name="a b", shape=4, dtype="i4"
        )
        array[1] = 1
        zarr.open_array(FsspecStore.from_url(f"file://{path}"), path="a b")[2] = 2
        over_http = obstore.store.HTTPStore(url, client_options={"allow_http": True})
        for store in (
            ObjectStore(over_http, read_only=True),
            FsspecStore.from_url(url, read_only=True),
        ):
            assert zarr.open_array(store, path="a b", mode="r")[:].tolist() == [0, 1, 2, 0]


def test_it_runs_in_the_callers_own_event_loop(tmp_path):
    async def write_and_read():
        array = await zarr.api.asynchronous.create_array(tmp_path, shape=20, dtype="i4")
        await asyncio.gather(*(array.setitem(n, n + 1) for n in range(20)))
        return await array.getitem(...)

    with engine_only():
        assert_array_equal(asyncio.run(write_and_read()), np.arange(1, 21))


WORKER = """
    import sys, zarr
    worker, arrays = int(sys.argv[1]), [zarr.open_array(url) for url in sys.argv[2:]]
    print(flush=True)
    input()
    for array in arrays:
        for row in range(worker, 40, 4):
            array[row] = row + 1
"""


def test_four_processes_share_chunks_and_shards_and_lose_nothing(tmp_path, s3_url):
    layouts = {
        "chunks": {"chunks": (20, 3), "zarr_format": 2},
        "shards": {"chunks": (5, 3), "shards": (20, 6)},
    }
    urls = {f"{root}/{name}": it for root in (tmp_path, s3_url) for name, it in layouts.items()}
    arrays = [zarr.create_array(url, shape=(40, 5), dtype="i4", **it) for url, it in urls.items()]
    command = [sys.executable, "-W", "error::RuntimeWarning", "-c", textwrap.dedent(WORKER)]
    environment = {**os.environ, "ZARR_CODEC_PIPELINE__PATH": "hyperslab.CodecPipeline"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": environment}
    workers = [subprocess.Popen([*command, str(n), *urls], **pipes) for n in range(4)]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        worker.stdin.write(b"\n")
        worker.stdin.flush()
    for worker in workers:
        worker.communicate()
    assert [worker.returncode for worker in workers] == [0] * 4
    for array in arrays:
        assert_array_equal(array[...], np.repeat(np.arange(1, 41), 5).reshape(40, 5))


def test_the_variable_turns_it_on_in_dasks_worker_processes(tmp_path, monkeypatch):
    def refuse_the_default():
        refuse = mock.Mock(side_effect=AssertionError("zarr-python's own pipeline was used"))
        BatchedCodecPipeline.read = BatchedCodecPipeline.write = refuse

    def double_rows(start):
        # Opened in the worker, since a pickled array would bring the client's pipeline along.
        array = zarr.open_array(tmp_path)
        array[start::4] = 2 * array[start::4]

    values = np.arange(1, 41).reshape(8, 5)
    array = zarr.create_array(tmp_path, data=values, chunks=(4, 3))
    monkeypatch.setenv("ZARR_CODEC_PIPELINE__PATH", "hyperslab.CodecPipeline")
    with Client(n_workers=2, processes=True, host="127.0.0.1", dashboard_address=None) as client:
        client.run(refuse_the_default)
        client.gather(client.map(double_rows, range(4)))
    assert_array_equal(array[...], 2 * values)
