"""References, and stores as people really have them."""

import json
import pickle
import shutil

import h5py
import numpy as np
import pytest
import xarray as xr
from kerchunk.hdf import SingleHdf5ToZarr

import hyperslab

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

DATASET = xr.Dataset({"a": ("x", np.array([1, 2], "<i4"))}, {"x": [10, 20]})


def opened(source, **arguments):
    return xr.open_dataset(source, engine="hyperslab", **arguments)


def test_references_reach_what_the_refusal_offers(tmp_path):
    path, references = tmp_path / "day.nc", tmp_path / "day.json"
    with h5py.File(path, "w") as file:
        file["a"], file["x"] = DATASET["a"].values, DATASET["x"].values
        file["x"].make_scale("x")
        file["a"].dims[0].attach_scale(file["x"])
    references.write_text(json.dumps(SingleHdf5ToZarr(str(path), inline_threshold=0).translate()))
    with pytest.raises(Exception, match="kerchunk"):
        hyperslab.open(path)
    with pytest.raises(PermissionError, match=f'targets="{tmp_path}"'):
        hyperslab.open(references)["a"][:]

    options = {"targets": str(tmp_path), "target.timeout_seconds": 5}
    dataset = pickle.loads(pickle.dumps(opened(references, storage_options=options)))
    xr.testing.assert_equal(dataset, DATASET)
    hyperslab.copy(hyperslab.open(references, **options), tmp_path / "day.zarr")
    xr.testing.assert_equal(xr.open_zarr(tmp_path / "day.zarr"), DATASET)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_zipped_folder_is_looked_through(tmp_path, zarr_format):
    DATASET.to_zarr(tmp_path / "top/d.zarr", zarr_format=zarr_format)
    (tmp_path / "top/__MACOSX").mkdir()
    (tmp_path / "top/__MACOSX/._d.zarr").write_bytes(b"\0\5\26\7")
    archive = shutil.make_archive(tmp_path / "d.zarr", "zip", tmp_path / "top")
    for group in None, "d.zarr":
        xr.testing.assert_identical(opened(archive, group=group), DATASET)
    root = hyperslab.open(archive)
    assert list(root) == ["d.zarr"]
    assert root["a"][:].tolist() == root["d.zarr/a"][:].tolist() == [1, 2]


def test_a_root_need_not_be_a_group(tmp_path):
    DATASET.to_zarr(tmp_path / "d.zarr/g", zarr_format=2)
    dataset = pickle.loads(pickle.dumps(opened(tmp_path / "d.zarr", group="g")))
    xr.testing.assert_identical(dataset, DATASET)
    assert hyperslab.open(tmp_path / "d.zarr", node="g/a")[:].tolist() == [1, 2]
    with pytest.raises(FileNotFoundError):
        opened(tmp_path / "d.zarr", group="h")
