"""Uses every function, member and keyword of the Python package of release 0.1.0.

Run it in an empty folder under integration/with-servers.
"""

import asyncio
import json
import os
import pickle
import shutil
import socket
import uuid
from collections.abc import Mapping, MutableMapping
from contextlib import contextmanager
from pathlib import Path

import dask.array as da
import ml_dtypes
import numpy as np
import xarray
from dask.base import tokenize

import hyperslab
from hyperslab import Array, Group

GRID = np.arange(12, dtype="i4").reshape(3, 4)


@contextmanager
def raises(kind):
    caught = []
    try:
        yield caught
    except kind as error:
        caught.append(error)
    assert caught, f"no {kind.__name__} was raised"


def same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


def document(path):
    return json.loads(Path(path).read_text())


def creation():
    keywords = {
        "shape": (3, 4),
        "dtype": "int32",
        "chunks": (2, 3),
        "compressor": "zstd:3",
        "fill_value": -1,
        "dimension_names": ["y", "x"],
        "attrs": {"units": "K"},
    }
    group = hyperslab.create_group(source="created", exist_ok=False, fsync=False)
    for folder, create in [
        ("lone", lambda **more: hyperslab.create(source="lone", **keywords, **more)),
        ("created/a/b", lambda **more: group.create(path="a/b", **keywords, **more)),
    ]:
        array = create()
        assert isinstance(array, Array)
        assert (array.shape, array.chunks, array.ndim, array.size) == ((3, 4), (2, 3), 2, 12)
        assert (array.dtype, array.fill_value, len(array)) == (np.dtype("<i4"), -1, 3)
        assert (array.dimension_names, array.attrs["units"]) == (("y", "x"), "K")
        assert "shape=(3, 4)" in repr(array)
        stored = document(f"{folder}/.zarray")
        assert (stored["zarr_format"], stored["compressor"]["level"]) == (2, 3)
        array[0] = 5
        with raises(FileExistsError):
            create()
        assert create(exist_ok=True)[0, 0] == 5
        assert create(overwrite=True)[0, 0] == -1

    plain = hyperslab.create(Path("plain"), 5, float)
    assert np.isnan(plain.fill_value) and plain.dimension_names is None
    assert document("plain/.zarray")["compressor"]["id"] == "blosc"
    assert group.create("unfilled", 5, "u1", chunks=2, fill_value=None).fill_value is None


def indexing():
    array = hyperslab.create("indexed", GRID.shape, GRID.dtype, chunks=(2, 3))
    array[...] = GRID
    for key in 1, np.s_[-1, ::-2], np.s_[..., None, 1:3], np.s_[[0, 2], [1, 3]], GRID > 6:
        same(array[key], GRID[key])
    same(array.oindex[[0, 2], [1, 3]], GRID[np.ix_([0, 2], [1, 3])])
    same(np.asarray(array), GRID)
    same(np.asarray(array, dtype="f8"), GRID.astype("f8"))
    assert [row.tolist() for row in array] == GRID.tolist()
    assert array[0].flags.writeable

    async def awaited():
        await array.write(key=np.s_[0, :2], values=[20, 21])
        await array.oindex.write(key=([1], [0, 3]), values=30)
        assert (await array.read(key=np.s_[0, :3])).tolist() == [20, 21, 2]
        assert (await array.oindex.read(key=([1], [0, 3]))).tolist() == [[30, 30]]
        return await array.read()

    array.oindex[[2], [True, False, False, True]] = 40
    array[[0, 1], [3, 1]] = [50, 51]
    assert asyncio.run(awaited()).tolist() == [[20, 21, 2, 50], [30, 51, 6, 30], [40, 9, 10, 40]]


def growth():
    array = hyperslab.create("grown", (0, 2), "i2", chunks=(2, 2))
    other = hyperslab.open("grown")
    assert array.append([[1, 2], [3, 4]]) == range(2)
    assert array.append(values=[[5], [6]], axis=-1) == range(2, 3)
    assert other.shape == (0, 2)
    other.refresh()
    assert other[:].tolist() == [[1, 2, 5], [3, 4, 6]]
    array.resize(shape=(1, 2))
    array.resize((2, 2))
    assert array[:].tolist() == [[1, 2], [0, 0]]

    half_full = hyperslab.create("failing", 1, "u1", chunks=2)
    Path("failing/0").write_text("damaged")
    with raises(OSError) as caught:
        half_full.append([7])
    assert caught[0].reserved_rows == range(1, 2)


def types():
    group = hyperslab.create_group("types")
    numbers = [*"?bhiqBHIQefdFD", "M8[D]", "m8[s]", "S3", "U2"]
    cases = [np.arange(3).astype(dtype) for dtype in numbers] + [
        np.array([b"abc"], "V3"),
        np.array([(1, (0.5, 2))], [("id", "u2"), ("at", "f4", 2)]),
        np.array([1.5, -2], ml_dtypes.bfloat16),
        np.array([1.5, -2], ml_dtypes.float8_e4m3fn),
    ]
    for number, values in enumerate(cases):
        group.create(str(number), values.shape, values.dtype)[...] = values
        found = hyperslab.open(f"types/{number}")[...]
        assert (found.dtype, found.tobytes()) == (values.dtype, values.tobytes())
    for kind, values, dtype in (str, ["", "ø"], np.dtypes.StringDType()), (bytes, [b"a"], object):
        array = group.create(kind.__name__, len(values), kind)
        array[:] = values
        assert (array[:].dtype, array[:].tolist()) == (dtype, values)
    assert group.create("big", 1, ">i4").dtype == "<i4"

    byte, single = group.create("byte", 1, "u1"), group.create("single", 1, "f4")
    byte[0], single[0] = 7.0, 0.1
    assert (byte[0], single[0]) == (7, np.float32(0.1))
    for array, value in (byte, 256), (byte, 1.5), (single, np.array([0.1])):
        with raises(ValueError):
            array[:] = value


def groups():
    root = hyperslab.create_group("tree")
    assert isinstance(root, Group) and isinstance(root, Mapping) and root and not len(root)
    root.create_group(path="surface").create("t2m", 2, "u1")[:] = [1, 2]
    root.create("time", 2, "i8")
    assert isinstance(root.create_group("surface", exist_ok=True), Group)
    with raises(FileExistsError):
        root.create_group("surface")
    assert sorted(root) == sorted(root.keys()) == ["surface", "time"]
    assert {name: type(node) for name, node in root.items()} == {"surface": Group, "time": Array}
    assert {type(node) for node in root.values()} == {Group, Array}
    assert "surface/t2m" in root and "wind" not in root and root.get("wind") is None
    assert root["surface/t2m"][:].tolist() == [1, 2] and "tree" in repr(root)

    for node in root, root["time"]:
        assert isinstance(node.attrs, MutableMapping)
        node.attrs["old"] = np.int8(1)
        node.attrs.update({"big": 10**30}, limit=float("inf"))
        del node.attrs["old"]
        assert dict(node.attrs) == {"big": 10**30, "limit": float("inf")}
    root.consolidate()
    assert document("tree/.zmetadata")["metadata"]["time/.zattrs"]["big"] == 10**30
    hyperslab.create_group("tree", exist_ok=True).attrs["new"] = 1
    assert "new" not in root.attrs
    root.refresh()
    assert root.attrs["new"] == 1

    Path("tree/time/.zattrs").write_text("{}")
    assert len(hyperslab.open("tree")["time"].attrs) == 2
    assert len(hyperslab.open(source="tree", consolidated=False)["time"].attrs) == 0


def files():
    np.save("grid.npy", GRID)
    np.savez_compressed("grid.npz", grid=GRID)
    header = b'{"grid": {"dtype": "I32", "shape": [3, 4], "data_offsets": [0, 48]}}'
    Path("grid.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + GRID.data)
    hyperslab.create_group("zipped").create("grid", GRID.shape, GRID.dtype)[:] = GRID
    shutil.make_archive("grid", "zip", "zipped")
    same(hyperslab.open("grid.npy")[:], GRID)
    for name in "grid.npz", "grid.safetensors", "grid.zip":
        same(hyperslab.open(name)["grid"][:], GRID)


def stores():
    name, env = uuid.uuid4().hex, os.environ
    url = f"s3://{env['HYPERSLAB_TEST_S3_PUBLIC_BUCKET']}/{name}"
    hyperslab.create(
        url,
        GRID.shape,
        GRID.dtype,
        endpoint=env["HYPERSLAB_TEST_S3_ENDPOINT"],
        region=env["AWS_REGION"],
        access_key_id=env["AWS_ACCESS_KEY_ID"],
        secret_access_key=env["AWS_SECRET_ACCESS_KEY"],
        requester_pays=False,
        virtual_hosted=False,
        sign_payload=True,
    )[:] = GRID
    public = hyperslab.open(url, anonymous=True, session_token="unused", profile=None)
    same(public[:], GRID)
    with raises(PermissionError):
        public[0] = 1

    folder = Path(env["HYPERSLAB_TEST_HTTP_DIR"], name)
    options = {"fsync": False, "single_writer": True, "skip_fill_chunks": True}
    hyperslab.create(folder, 2, "u1", chunks=1, **options)[:] = [0, 3]
    assert not (folder / "0").exists()
    options = {"retry_seconds": 30, "timeout_seconds": 30.5, "hedge": False, "header.X-Test": "1"}
    url = f"{env['HYPERSLAB_TEST_HTTP_URL']}/{name}"
    assert hyperslab.open(url, forbidden_as_absent=True, **options)[:].tolist() == [0, 3]
    with raises(OSError):
        hyperslab.open(folder.as_uri(), strict=True)[:]
    with raises(PermissionError):
        hyperslab.open(folder, read_only=True)[0] = 1


def errors():
    group = hyperslab.create_group("errors")
    array = group.create("a", 2, "u1")
    group.create("unknown", 1, "u1")[0] = 1
    changed = document("errors/unknown/.zarray") | {"compressor": {"id": "unknown"}}
    Path("errors/unknown/.zarray").write_text(json.dumps(changed))
    # A port that is bound but not listening refuses connections.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/a"
        for kind, call in [
            (FileNotFoundError, lambda: hyperslab.open("absent")),
            (KeyError, lambda: group["absent"]),
            (IndexError, lambda: array[2]),
            (ValueError, lambda: hyperslab.open("errors", no_such_option=1)),
            (TypeError, lambda: array.append(["text"])),
            (NotImplementedError, lambda: group["unknown"][:]),
            (MemoryError, lambda: group.create("vast", 2**40, "u1")[:]),
            (ConnectionError, lambda: hyperslab.open(url, retry_seconds=0)),
        ]:
            with raises(kind):
                call()


def with_dask():
    group = hyperslab.create_group("dask")
    array = group.create("a", GRID.shape, GRID.dtype, chunks=(2, 3))
    da.store(da.from_array(GRID, chunks=(1, 2)), array, lock=False)
    same(da.from_array(array, chunks=array.chunks).compute(), GRID)
    twin = pickle.loads(pickle.dumps(array))
    assert tokenize(twin) == tokenize(array)
    same(twin[:], GRID)
    same(pickle.loads(pickle.dumps(group))["a"][:], GRID)


def with_xarray():
    inner = hyperslab.create_group("dataset").create_group("inner")
    attrs = {"scale_factor": 0.5, "coordinates": "time"}
    inner.create("t", (3, 4), "i4", chunks=(2, 4), dimension_names=["y", "x"], attrs=attrs)[:] = (
        GRID
    )
    attrs = {"units": "days since 2000-01-01"}
    inner.create("time", 3, "i8", dimension_names=["y"], attrs=attrs)[:] = [0, 1, 2]

    def load(**keywords):
        return xarray.open_dataset("dataset", engine="hyperslab", group="inner", **keywords)

    dataset = load(chunks={}, consolidated=False, storage_options={"strict": True})
    assert dataset.t.chunks == ((2, 1), (4,)) and dataset.t.encoding["chunks"] == (2, 4)
    same(dataset.t.values, GRID / 2)
    assert dataset.coords["time"].values[2] == np.datetime64("2000-01-03")
    same(asyncio.run(load().load_async()).t.values, GRID / 2)
    raw = load(
        mask_and_scale=False,
        decode_times=False,
        concat_characters=False,
        decode_coords=False,
        use_cftime=None,
        decode_timedelta=False,
    )
    same(raw.t.values, GRID)
    assert raw.data_vars["time"].values.tolist() == [0, 1, 2]
    assert list(load(drop_variables="t").variables) == ["time"]
    same(xarray.open_datatree("dataset", engine="hyperslab")["inner/t"].values, GRID / 2)
    assert sorted(xarray.open_groups("dataset", engine="hyperslab")) == ["/", "/inner"]


assert {"Array", "Group", "create", "create_group", "open"} <= set(hyperslab.__all__)
creation()
indexing()
growth()
types()
groups()
files()
stores()
errors()
with_dask()
with_xarray()
print("all of 0.1.0 works")
