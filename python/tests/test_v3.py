import pickle

import dask.array as da
import numpy as np
import pytest
import zarr

import hyperslab


def test_new_nodes_are_v2_unless_asked_and_children_take_their_groups_format(tmp_path):
    assert hyperslab.create(tmp_path / "a", 4, "i4").zarr_format == 2
    assert hyperslab.create(tmp_path / "b", 4, "i4", zarr_format=3).zarr_format == 3
    group = hyperslab.create_group(tmp_path / "g", zarr_format=3)
    array = group.create("x/y", 4, "i4", dimension_names=["n"], attrs={"units": "K"})
    array[:] = [1, 2, 3, 4]
    group.consolidate()
    assert (group["x"].zarr_format, array.zarr_format, array.shards) == (3, 3, None)
    theirs = zarr.open_consolidated(tmp_path / "g", mode="r", zarr_format=3)["x/y"]
    assert (theirs[:].tolist(), dict(theirs.attrs)) == ([1, 2, 3, 4], {"units": "K"})
    assert theirs.metadata.dimension_names == ("n",)


def test_shards_imply_v3(create):
    array = create((0, 6), "f4", chunks=(1, 3), shards=(4, 6))
    assert array.append(np.ones((5, 6), "f4")) == range(5)
    array[1, ::2] = 7
    copy = pickle.loads(pickle.dumps(array))
    assert (copy.zarr_format, copy.chunks, copy.shards) == (3, (1, 3), (4, 6))
    assert copy[:2].tolist() == [[1] * 6, [7, 1] * 3]


def test_what_cannot_be_sharded_says_what_would_fit(create, tmp_path):
    with pytest.raises(ValueError, match=r"shards of \[12\] would fit"):
        create(100, "i4", chunks=4, shards=10)
    with pytest.raises(ValueError, match="v3"):
        create(100, "i4", shards=10, zarr_format=2)
    with pytest.raises(ValueError, match="zarr_format"):
        create(100, "i4", zarr_format=4)
    with pytest.raises(ValueError, match="v3"):
        hyperslab.create_group(tmp_path / "g").create("a", 100, "i4", shards=10)


def test_dask_workers_share_a_shard_with_no_lock(s3_url):
    values = np.arange(900).reshape(30, 30)
    array = hyperslab.create(s3_url, values.shape, values.dtype, chunks=(4, 4), shards=(16, 32))
    da.store(da.from_array(values, chunks=(7, 5)), array, lock=False)
    np.testing.assert_array_equal(zarr.open_array(s3_url, mode="r")[:], values)
