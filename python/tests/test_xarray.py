import asyncio
import pickle
import re

import numpy as np
import pytest
import xarray as xr

import hyperslab

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(params=[2, 3])
def zarr_format(request):
    return request.param


@pytest.fixture
def path(tmp_path, zarr_format):
    cube = np.random.default_rng(0).normal(size=(4, 5, 6))
    cube[0, 0, 0] = np.nan
    dataset = xr.Dataset(
        {
            "plain": (("time", "y", "x"), cube, {"units": "K", "limits": [np.nan, 2**70]}),
            "packed": (("time", "y", "x"), cube),
            "count": ("y", np.arange(5)),
            "flag": ("y", np.arange(5) > 2),
            "name": ("y", np.array(["", "a", "é", "bb", "c"], object)),
            "code": ("y", np.array([b"", b"a", b"bb", b"c", b"d"])),
            "wait": ("time", np.array([0, 1, "NaT", 3], "m8[h]").astype("m8[ns]")),
            "title": ((), "text"),
            "word": ((), np.array("text", object)),
            "empty": ("none", np.zeros(0)),
        },
        coords={
            "time": xr.date_range("2026-01-01", periods=4),
            "y": list("abcde"),
            "height": 2.0,
            "lon": (("y", "x"), cube[1]),
        },
        attrs={"history": "none", "nested": {"a": [1, None]}},
    )
    packing = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 1.0, "_FillValue": -999}
    encoding = {"plain": {"chunks": (3, 2, 4)}, "packed": packing}
    if zarr_format == 3:
        encoding["packed"] = {**packing, "chunks": (1, 2, 3), "shards": (2, 4, 6)}
    dataset.to_zarr(tmp_path / "a.zarr", zarr_format=zarr_format, encoding=encoding)
    dataset[["count"]].to_zarr(tmp_path / "a.zarr", group="inner/most", zarr_format=zarr_format)
    return tmp_path / "a.zarr"


@pytest.mark.parametrize(
    "arguments",
    [
        {"chunks": None},
        {"chunks": {}},
        {"group": "inner/most"},
        {"group": "/"},
        {"consolidated": False},
        {"decode_cf": False},
        {"mask_and_scale": False, "decode_times": False, "drop_variables": "plain"},
    ],
    ids=str,
)
def test_a_dataset_is_identical_to_open_zarrs(path, arguments):
    arguments = {"chunks": None, **arguments}
    ours = xr.open_dataset(path, engine="hyperslab", **arguments)
    theirs = xr.open_zarr(path, **arguments)
    for name, variable in theirs.variables.items():
        assert (ours[name].dtype, ours[name].chunks) == (variable.dtype, variable.chunks)
    xr.testing.assert_identical(pickle.loads(pickle.dumps(ours)), theirs)


@pytest.mark.parametrize("group", [None, "inner"])
def test_a_tree_is_identical(path, group):
    ours, theirs = (xr.open_datatree(path, engine=e, group=group) for e in ["hyperslab", "zarr"])
    xr.testing.assert_identical(ours, theirs)


def test_xarrays_writer_takes_an_encoding_as_its_argument(path, tmp_path):
    dataset = xr.open_dataset(path, engine="hyperslab", decode_coords=False)[["packed"]]
    dataset.to_zarr(tmp_path / "b.zarr", encoding={"packed": dataset.packed.encoding})
    written = xr.open_zarr(tmp_path / "b.zarr").packed
    np.testing.assert_array_equal(written, dataset.packed)
    assert written.encoding["dtype"] == "i2"


def test_lazy_selections_give_what_loaded_ones_do(path):
    lazy, loaded = xr.open_dataset(path, engine="hyperslab"), xr.open_zarr(path).load()
    points, sheet = xr.Variable("p", [4, 0, -1]), xr.Variable(("p", "q"), [[0, 1], [3, 2], [1, 1]])
    for selection in [
        {"time": -1, "y": 2, "x": 0},
        {"time": slice(None, None, -2), "y": [3, 0, 3], "x": [5, 1]},
        {"y": points, "x": points},
        {"time": sheet, "x": points},
        {"time": 1, "y": points, "x": sheet},
        {"y": []},
    ]:
        wanted = loaded.isel(selection)
        xr.testing.assert_identical(lazy.isel(selection).load(), wanted)
        xr.testing.assert_identical(asyncio.run(lazy.isel(selection).load_async()), wanted)
        xr.testing.assert_identical(lazy.isel(selection).transpose().load(), wanted.transpose())


def test_only_the_chunks_that_are_asked_for_are_read(path, zarr_format, served):
    key = {2: "plain/1.0.0", 3: "plain/c/1/0/0"}[zarr_format]
    (path / key).write_bytes(b"damaged")
    served[0].symlink_to(path)
    for source in path, served[1]:
        dataset = xr.open_dataset(source, engine="hyperslab", storage_options={"read_only": True})
        xr.testing.assert_identical(dataset.plain[:3], xr.open_zarr(path).plain[:3])
        with pytest.raises(OSError, match=re.escape(key)):
            dataset.plain.load()


def test_what_is_no_dataset_is_explained(tmp_path, zarr_format):
    group = hyperslab.create_group(tmp_path, zarr_format=zarr_format)
    group.create("named", 2, "i4", dimension_names=["x"])[:] = [0, 1]
    group.create("bare", 2, "i4")
    with pytest.raises(ValueError, match="drop_variables"):
        xr.open_dataset(tmp_path, engine="hyperslab")
    with pytest.raises(TypeError, match="is an array"):
        xr.open_dataset(tmp_path, engine="hyperslab", group="named")
    with pytest.raises(FileNotFoundError, match="nothing"):
        xr.open_dataset(tmp_path, engine="hyperslab", group="nothing")
    dataset = xr.open_dataset(tmp_path, engine="hyperslab", drop_variables=["bare"])
    xr.testing.assert_identical(dataset, xr.Dataset({"named": ("x", [0, 1])}))
