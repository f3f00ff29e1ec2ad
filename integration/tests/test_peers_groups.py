"""zarr-python and xarray agree with hyperslab on names, attributes and consolidated metadata."""

import io
import json
from urllib.parse import quote

import numpy as np
import pytest
import xarray
import zarr
from peer_cases import assert_same, create, slab

NAMES = ["a b", "50%", "a%20b", "a#b", "a+b", "a?b=c&d", "größe", "温度/[x]~"]


def values_of(name):
    return np.arange(3, dtype="<i4") + 10 * np.int32(NAMES.index(name))


def read_npy(hyperslab, *arguments):
    return np.load(io.BytesIO(hyperslab("cat", "--format=npy", *arguments).stdout))


def test_zarr_python_finds_odd_names(run_steps, writable):
    root = f"{writable}/x y+é"
    steps = [create(root, values_of(name), name, chunks=[2]) for name in NAMES]
    run_steps({"do": "create_group", "at": root}, *steps)
    group = zarr.open_group(root, mode="r", zarr_format=2)
    members = group.members(max_depth=None)
    assert {name for name, node in members if isinstance(node, zarr.Array)} == set(NAMES)
    for name in NAMES:
        assert_same(group[name][...], values_of(name))


def write_odd_names(root):
    group = zarr.create_group(root, zarr_format=2)
    for name in NAMES:
        group.create_array(name, data=values_of(name), chunks=(2,))


def test_hyperslab_finds_odd_names(hyperslab, writable):
    write_odd_names(writable)
    for name in NAMES:
        assert_same(read_npy(hyperslab, writable, name), values_of(name))
        assert_same(read_npy(hyperslab, f"{writable}/{name}"), values_of(name))


def test_hyperslab_finds_odd_names_on_nginx(hyperslab, http_folder):
    write_odd_names(http_folder.path)
    for name in NAMES:
        assert_same(read_npy(hyperslab, http_folder.url, name), values_of(name))
        assert_same(read_npy(hyperslab, f"{http_folder.url}/{quote(name)}"), values_of(name))


@pytest.mark.filterwarnings("error")
def test_xarray_opens_a_dataset_that_was_changed_after_consolidation(run_steps, writable):
    hours, latitudes = np.arange(3) * 6, np.array([-45.0, 0.0, 45.0])
    # Each starts with the value that a careless fill value would mask.
    variables = {
        "count": np.arange(9, dtype="i4").reshape(3, 3),
        "level": np.arange(9, dtype="u1").reshape(3, 3),
        "rain": np.array([[0, 1.5, np.nan]] * 3, "f4"),
        "wet": np.arange(9).reshape(3, 3) % 2 == 1,
        "code": np.array([["", "ab", "é"]] * 3, "U2"),
        "tag": np.array([[b"", b"ab", b"c"]] * 3, "S2"),
        "note": np.array([["", "fog", "é"]] * 3, object),
    }
    clock = {"units": "hours since 2024-01-01", "calendar": "proleptic_gregorian"}
    facts = {"title": "Wetter ☔", "big": 2**70, "tenth": 0.1, "none": None, "list": [0, False, ""]}
    grid = {"dimensions": ["time", "lat"], "chunks": [2, 2]}

    def change(action, name="", **fields):
        return {"do": action, "at": f"{writable}/{name}", **fields}

    run_steps(
        change("create_group"),
        change("update_group", attributes=json.dumps(facts)),
        create(writable, hours[:1], "time", dimensions=["time"], attributes=clock),
        create(
            writable, latitudes, "lat", dimensions=["lat"], attributes={"units": "degrees_north"}
        ),
        create(writable, latitudes, "doomed", dimensions=["lat"]),
        *(create(writable, values[:1], name, **grid) for name, values in variables.items()),
        change("consolidate"),
        change("append", "time", values=slab(hours[1:])),
        *(change("append", name, values=slab(values[1:])) for name, values in variables.items()),
        change("resize", "count", shape=[5, 3]),
        change("resize", "count", shape=[3, 3]),
        change("write", "count", select="2, 1:", values=slab(np.array([0, -1], "i4"))),
        change("update_array", "rain", attributes=json.dumps({"units": "mm", "limit": np.inf})),
        change("update_group", attributes=json.dumps({"history": "appended"})),
        change("delete", path="doomed"),
        create(writable, np.array(0), "member", dimensions=[]),
    )
    variables["count"][2, 1:] = [0, -1]

    expected = xarray.Dataset(
        {"member": 0, **{name: (("time", "lat"), values) for name, values in variables.items()}},
        {
            "time": np.datetime64("2024-01-01", "ns") + hours.astype("m8[h]"),
            "lat": ("lat", latitudes, {"units": "degrees_north"}),
        },
        {**facts, "history": "appended"},
    )
    expected["rain"].attrs = {"units": "mm", "limit": np.inf}
    found = xarray.open_zarr(writable, consolidated=True, chunks=None).load()
    xarray.testing.assert_identical(found, expected)
    for name in variables.keys() - {"note"}:
        assert found[name].dtype == expected[name].dtype


@pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning")
@pytest.mark.parametrize("by_hyperslab", [False, True])
def test_zarr_python_reads_nested_inline_metadata(run_steps, hyperslab, writable, by_hyperslab):
    root = zarr.create_group(writable, zarr_format=3, attributes={"kept": 1})
    root.create_array("a/doomed", shape=2, dtype="i4")
    root.create_array("a/b/log", data=np.arange(2, dtype="i4"), chunks=(2,))
    for path in "a", "":
        if by_hyperslab:
            hyperslab("consolidate", f"{writable}/{path}")
        else:
            zarr.consolidate_metadata(writable, path=path)

    run_steps(
        {"do": "append", "at": f"{writable}/a/b/log", "values": slab(np.arange(2, 5, dtype="i4"))},
        {"do": "delete", "at": f"{writable}/a", "path": "doomed"},
        {"do": "create_group", "at": f"{writable}/a/empty"},
        create(writable, np.arange(3), "a.b/c/new", dimensions=["x"]),
        {"do": "update_group", "at": f"{writable}/a", "attributes": json.dumps({"inner": 2})},
        {"do": "update_group", "at": writable, "attributes": json.dumps({"outer": 3})},
    )

    def members(path, consolidated):
        fresh = {"use_listings_cache": False} if writable.startswith("s3:") else None
        group = zarr.open_group(
            writable, path=path, mode="r", use_consolidated=consolidated, storage_options=fresh
        )
        return {
            name: (dict(node.attrs), node[...].tolist() if isinstance(node, zarr.Array) else None)
            for name, node in [("", group), *group.members(max_depth=None)]
        }

    assert members("", True) == {
        "": ({"kept": 1, "outer": 3}, None),
        "a": ({"inner": 2}, None),
        "a/b": ({}, None),
        "a/b/log": ({}, [0, 1, 2, 3, 4]),
        "a/empty": ({}, None),
        "a.b": ({}, None),
        "a.b/c": ({}, None),
        "a.b/c/new": ({}, [0, 1, 2]),
    }
    for path in "a", "":
        assert members(path, True) == members(path, False)
    hyperslab("verify", writable)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_xarray_masks_what_was_never_written(run_steps, writable, zarr_format):
    zarr.create_group(writable, zarr_format=zarr_format)
    packing = {"_FillValue": -32767, "scale_factor": 0.5, "add_offset": 280}
    run_steps(
        create(writable, np.array([2], "i2"), "t", dimensions=["x"], attributes=packing),
        {"do": "resize", "at": f"{writable}/t", "shape": [2]},
    )
    found = xarray.open_zarr(writable, consolidated=False, chunks=None).t
    np.testing.assert_array_equal(found, [281, np.nan])
