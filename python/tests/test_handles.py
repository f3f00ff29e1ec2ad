"""Opening and creating, attributes, shapes, errors and pickling."""

import json
import math
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files

import numpy as np
import pytest
from safetensors.numpy import save_file

import hyperslab

VALUES = np.arange(12, dtype="i2").reshape(3, 4)


def copied(handle):
    return pickle.loads(pickle.dumps(handle))


def test_the_public_names_and_their_types():
    def public(thing):
        return " ".join(name for name in dir(thing) if not name.startswith("_"))

    assert public(hyperslab) == (
        "Appended Array BufferedWriter CodecPipeline Dataset Difference Group LabeledArray "
        "PendingAppend Report Statistics copy create create_group diff open open_dataset save "
        "to_zarr verify"
    )
    assert public(hyperslab.Array) == (
        "append attrs buffered chunks codecs dimension_names dtype engine_stats fill_value grow_to "
        "itemsize nbytes ndim oindex order path read read_many refresh reserve resize shape shards "
        "size statistics vindex write zarr_format"
    )
    assert public(hyperslab.Group) == (
        "attrs consolidate create create_group engine_stats get grow_to items keys path refresh "
        "tree values zarr_format"
    )
    assert all((files(hyperslab) / name).is_file() for name in ["py.typed", "_native.pyi"])


def test_an_array_is_stored_as_described(tmp_path):
    described = {"chunks": (2, 3), "compressor": "zstd:4", "fill_value": -1, "attrs": {"a": 1}}
    hyperslab.create(tmp_path, (3, 4), "i2", dimension_names=["y", "x"], **described)
    array = hyperslab.open(tmp_path)
    assert (array.shape, array.chunks, array.dtype, array.fill_value) == ((3, 4), (2, 3), "i2", -1)
    assert (array.ndim, array.size, len(array), array.dimension_names) == (2, 12, 3, ("y", "x"))
    assert array.attrs == {"a": 1, "_ARRAY_DIMENSIONS": ["y", "x"]}
    assert json.loads((tmp_path / ".zarray").read_text())["compressor"] == {
        "id": "zstd",
        "level": 4,
    }
    assert np.asarray(array).tolist() == [row.tolist() for row in array] == [[-1] * 4] * 3


def test_what_exists_is_kept_unless_overwritten(tmp_path):
    hyperslab.create(tmp_path, 2, "f4")[0] = 1
    with pytest.raises(FileExistsError):
        hyperslab.create(tmp_path, 2, "f4")
    assert hyperslab.create(tmp_path, 2, "f4", exist_ok=True)[0] == 1
    assert math.isnan(hyperslab.create(tmp_path, 2, "f4", overwrite=True)[0])
    assert hyperslab.create(tmp_path, 2, "f4", fill_value=None, overwrite=True).fill_value is None


def test_groups_on_every_store(s3_url, served):
    path, url = served
    for place in s3_url, path:
        group = hyperslab.create_group(place)
        group.create("a/b", (3, 4), "i2", chunks=(2, 2))[...] = VALUES
        group.create_group("c").attrs["x"] = 1
        group.consolidate()
    for place in s3_url, path, path.as_uri(), url:
        group = copied(hyperslab.open(place))
        assert list(group) == ["a", "c"] and "a/b" in group and "b" not in group
        assert group["c"].attrs == {"x": 1}
        for array in group["a/b"], group["a"]["b"], *group["a"].values():
            np.testing.assert_array_equal(copied(array), VALUES)


def test_single_files_open_and_pickle(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(VALUES.astype(">i2")))
    np.savez_compressed(tmp_path / "a.npz", x=VALUES)
    save_file({"/odd/../name": VALUES, "x": VALUES}, tmp_path / "a.safetensors")
    tensors = hyperslab.open(tmp_path / "a.safetensors")
    for array in [
        hyperslab.open(tmp_path / "a.npy"),
        hyperslab.open(tmp_path / "a.npz")["x"],
        tensors["x"],
        tensors["/odd/../name"],
    ]:
        np.testing.assert_array_equal(copied(array)[1:, ::-1], VALUES[1:, ::-1], strict=True)
        with pytest.raises(PermissionError):
            array[0] = 1


def test_the_names_in_an_npz_are_listed_without_reading_a_member(tmp_path):
    np.savez(tmp_path / "a.npz", y=VALUES, x=VALUES, **{"g/z": VALUES})
    group = hyperslab.open(tmp_path / "a.npz")
    (tmp_path / "a.npz").write_bytes(b"")
    assert (list(group), list(group.keys()), len(group)) == (["g", "x", "y"], ["g", "x", "y"], 3)
    assert list(group["g"]) == ["z"]


def test_attributes_are_exact_and_keep_other_writers(tmp_path):
    given = {"big": -(10**40), "inf": -math.inf, "list": [0.1, -0.0, None], "\x1b": "é\ud800\x7f"}
    one = hyperslab.create(tmp_path, 1, "u1", attrs=given)
    other = hyperslab.open(tmp_path)
    one.attrs.update(nan=math.nan, gone=1, numpy=np.arange(2, dtype="f4"))
    other.attrs["other"] = np.int64(2)
    del one.attrs["gone"]
    one.attrs["list"].append("changes only a copy")
    wanted = repr({**given, "nan": math.nan, "numpy": [0.0, 1.0], "other": 2})
    assert repr(one.attrs) == repr(json.loads((tmp_path / ".zattrs").read_text())) == wanted
    with pytest.raises(TypeError, match="JSON"):
        one.attrs["time"] = np.datetime64(1, "ns")


def test_appends_from_many_threads_all_survive(tmp_path):
    array = hyperslab.create(tmp_path, (2, 0), "i4", chunks=(2, 5), fsync=False)
    with ThreadPoolExecutor(4) as pool:
        claimed = list(pool.map(lambda n: array.append([[n], [-n]], axis=-1), range(40)))
    assert array.shape == (2, 40)
    assert array[0, [rows.start for rows in claimed]].tolist() == list(range(40))
    with pytest.raises(ValueError, match="does not fit"):
        array.append([[1]], axis=1)


def test_resizing_and_growth_by_others(tmp_path):
    array = hyperslab.create(tmp_path, 4, "i4", chunks=3, fill_value=-1)
    array[:] = 1
    array.resize(2)
    stale = [hyperslab.open(tmp_path) for _ in range(5)]
    array.resize(7)
    stale[0][3:4] = 3
    stale[1][4] = 4
    stale[2][[5]] = 5
    stale[3][..., 6:] = 6
    assert stale[4].shape == (2,)
    stale[4].refresh()
    assert stale[4][:].tolist() == [1, 1, -1, 3, 4, 5, 6]


def test_errors_are_built_in_exceptions(tmp_path):
    path = tmp_path / "a"
    hyperslab.create(path, 4, "i4", chunks=2)[:2] = 1
    with pytest.raises(FileNotFoundError, match="nothing"):
        hyperslab.open(tmp_path / "nothing")
    with pytest.raises(ValueError, match="unknown option"):
        hyperslab.open(path, colour="red")
    with pytest.raises(ValueError):
        hyperslab.create(tmp_path / "b", -1, "i4")
    with pytest.raises(TypeError, match="`str` or `bytes`"):
        hyperslab.create(tmp_path / "b", 1, object)
    with pytest.raises(NotImplementedError, match="scheme"):
        hyperslab.open("nothing://a")
    with pytest.raises(PermissionError):
        hyperslab.open(path, read_only=True)[0] = 1
    with pytest.raises(OSError, match="a/1"):
        hyperslab.open(path, strict=True)[3]
    (path / "0").write_bytes(b"damaged")
    with pytest.raises(OSError, match="a/0"):
        hyperslab.open(path)[0]


def test_a_pickle_of_a_relative_path_works_from_elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    array = hyperslab.create("a.zarr", 2, "i4", fill_value=5)
    monkeypatch.chdir(tmp_path.parent)
    assert copied(array)[:].tolist() == [5, 5]


def test_copies_do_no_io_until_used_and_then_share_one_opening(tmp_path):
    array = hyperslab.create(tmp_path, 2, "i4", fill_value=5, attrs={"long": "x" * 10_000})
    assert len(array.attrs) == 1 and len(pickle.dumps(array)) < 1000
    assert copied(array)[0] == 5
    (tmp_path / ".zarray").unlink()
    assert copied(array)[0] == 5
    shutil.rmtree(tmp_path)
    array._origin.metadata_stamp = "never seen"
    assert copied(array).shape == (2,)
    with pytest.raises(FileNotFoundError):
        copied(array)[0]


def test_copies_are_never_given_stale_metadata(tmp_path):
    group = hyperslab.create_group(tmp_path)
    array = group.create("a", 1, "i4", fill_value=1)
    group.consolidate()
    assert copied(array)[0] == 1
    array.append([2])
    assert copied(array)[:].tolist() == [1, 2]
    assert copied(group.create("a", 2, "f4", fill_value=3, overwrite=True))[0] == 3
    with pytest.raises(TypeError, match="replaced"):
        copied(array)[0]


def test_secrets_stay_out_of_sight(s3_url, served, monkeypatch):
    secret = "hyperslab-secret"
    path, url = served
    hyperslab.create(path, 1, "u1")
    array = hyperslab.open(f"{url}?key={secret}", **{"header.X-Key": secret})
    assert secret not in repr([array, array.__dask_tokenize__(), vars(array)])

    array = hyperslab.create(s3_url, 1, "u1")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", secret)
    with pytest.raises(PermissionError):
        copied(array)[0]  # The pickle holds no keys from the environment.
