"""Saving, copying, verifying, comparing and statistics."""

import json
import threading

import numpy as np
import pytest
import safetensors
import zarr
from numcodecs import Zstd

import hyperslab

VALUES = np.arange(24, dtype="f4").reshape(4, 6)


@pytest.fixture
def group(tmp_path):
    group = hyperslab.create_group(tmp_path / "source", fsync=False)
    group.create("t", data=VALUES, chunks=(1, 3), dimension_names=["time", "lat"])
    group.create("u", data=-VALUES, dimension_names=["time", "lat"])
    group.create("lat", data=np.arange(40.0, 46), dimension_names=["lat"])
    return group


def test_saved_files_are_read_by_their_own_libraries(tmp_path, s3_url):
    arrays = {"big": VALUES.astype(">f4").T, "scalar": np.int8(3), "list": [[True], [False]]}
    hyperslab.save(tmp_path / "a.npy", arrays["big"])
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), VALUES.T, strict=True)
    for ending in "npz", "safetensors", "zip":
        hyperslab.save(tmp_path / f"a.{ending}", arrays, attrs={"format": "pt"})
    tensors = safetensors.safe_open(tmp_path / "a.safetensors", "np")
    zipped = zarr.open(zarr.storage.ZipStore(tmp_path / "a.zip"), mode="r")
    assert tensors.metadata() == dict(zipped.attrs) == {"format": "pt"}
    with np.load(tmp_path / "a.npz") as archive:
        for name, values in arrays.items():
            for found in archive[name], tensors.get_tensor(name), zipped[name][...]:
                assert found.tolist() == np.asarray(values).tolist()

    hyperslab.save(f"{s3_url}.npz", ["é", ""])
    assert hyperslab.open(f"{s3_url}.npz")["arr_0"][:].tolist() == ["é", ""]


def test_a_save_replaces_nothing_unasked(tmp_path):
    hyperslab.save(tmp_path / "a.npy", [1])
    with pytest.raises(FileExistsError, match="pass `overwrite=True`"):
        hyperslab.save(tmp_path / "a.npy", [2])
    with pytest.raises(TypeError, match="cannot store"):
        hyperslab.save(tmp_path / "a.npy", [None], overwrite=True)
    with pytest.raises(ValueError, match=r"must end in \.npy"):
        hyperslab.save(tmp_path / "a.txt", [2])
    assert np.load(tmp_path / "a.npy").tolist() == [1]
    hyperslab.save(tmp_path / "a.npy", [3], overwrite=True)
    assert np.load(tmp_path / "a.npy").tolist() == [3]


def test_a_copy_takes_new_chunks_shards_and_codecs(group, tmp_path, s3_url):
    chunks, shards = {"time": -1, "lat": 2}, {"lat": 4}
    hyperslab.copy(group, s3_url, chunks=chunks, shards=shards, compressor=Zstd(7), memory="1MiB")
    array = hyperslab.open(s3_url)["t"]
    assert (array.chunks, array.shards, array.codecs[-1]["level"]) == ((4, 2), (4, 4), 7)
    hyperslab.copy(s3_url, tmp_path / "b", shards="none", zarr_format=2, chunks=(2, 2))
    array = zarr.open(tmp_path / "b")["t"]
    assert (array.chunks, array.metadata.zarr_format) == ((2, 2), 2)
    np.testing.assert_array_equal(array[:], VALUES)
    hyperslab.copy(group["t"], tmp_path / "t.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "t.npy"), VALUES)


@pytest.mark.parametrize(
    ("select", "wanted"),
    [
        (np.s_[-1, 1::2], VALUES[-1, 1::2]),
        (np.s_[..., [4, 0]], VALUES[:, [4, 0]]),
        ({"lat": np.int64(2), "time": slice(3)}, VALUES[:3, 2]),
        ("time=1:3", VALUES[1:3]),
    ],
)
def test_a_copy_selects_by_position(group, tmp_path, select, wanted):
    hyperslab.copy(group["t"], tmp_path / "b", select=select)
    np.testing.assert_array_equal(hyperslab.open(tmp_path / "b")[...], wanted, strict=True)


@pytest.mark.parametrize("where", ["lat=41..43", {"lat": slice(40.5, 43), "time": slice(None)}])
def test_a_copy_selects_variables_and_labels(group, tmp_path, where):
    hyperslab.copy(group, tmp_path / "b", where=where, select={"time": 0}, variables="u")
    found = {name: array[...].tolist() for name, array in hyperslab.open(tmp_path / "b").items()}
    assert found == {"lat": [41, 42, 43], "u": [-1, -2, -3]}


def test_a_copy_is_shared_resumed_and_guarded(group, tmp_path):
    dest = tmp_path / "b"
    hyperslab.copy(group, dest, part=(1, 2))
    assert hyperslab.diff(group, dest)
    with pytest.raises(FileExistsError):
        hyperslab.copy(group, dest)
    hyperslab.copy(group, dest, resume=True)
    assert hyperslab.diff(group, dest) == []
    with pytest.raises(PermissionError):
        hyperslab.copy(group, dest, overwrite=True, dest_options={"read_only": True})
    with pytest.raises(TypeError, match="give strict to `open`"):
        hyperslab.copy(group, dest, source_options={"strict": True})
    for bad in {"zarr_format": 4}, {"memory": "much"}, {"part": (3, 2)}, {"colour": "red"}:
        with pytest.raises(ValueError):
            hyperslab.copy(group, tmp_path / "c", **bad)
    with pytest.raises(IndexError, match="cannot select"):
        hyperslab.copy(group["t"], tmp_path / "c", select=[True, False, True, True])
    with pytest.raises(TypeError, match="`progress` is a function"):
        hyperslab.copy(group, tmp_path / "c", progress=True)
    assert not (tmp_path / "c").exists()
    hyperslab.copy(tmp_path / "source/lat", dest, overwrite=True, source_options={"mode": "r"})
    assert hyperslab.open(dest).shape == (6,)


@pytest.mark.parametrize("name", ["copy", "verify", "diff"])
def test_progress_is_told_on_the_callers_thread_and_may_stop_the_work(group, tmp_path, name):
    def run(progress, dest):
        more = {"copy": [tmp_path / dest], "verify": [], "diff": [group["u"]]}[name]
        getattr(hyperslab, name)(group["t"], *more, progress=progress)

    seen = []
    run(lambda *counts: seen.append((*counts, threading.get_ident())), "b")
    assert seen == sorted(seen) and seen[-1] == (96, 96, threading.get_ident())
    with pytest.raises(ZeroDivisionError):
        run(lambda *_: 1 / 0, "c")


def test_verify_reports_damage_with_pythons_remedies(group, tmp_path):
    path = tmp_path / "source"
    group.consolidate()
    assert hyperslab.verify(path) and hyperslab.verify(group) == hyperslab.Report(10, (), ())
    (path / "t/1.0").write_bytes(b"damaged")
    (path / "u/.zattrs").write_text(json.dumps({"_ARRAY_DIMENSIONS": ["time", "lat"], "a": 1}))
    report = hyperslab.verify(path)
    assert not report and len(report.errors) == 2
    assert "call the group's `consolidate()`" in report.errors[0] and "t/1.0" in report.errors[1]
    (path / ".zmetadata").write_text("{")
    assert "t/1.0" in str(report := hyperslab.verify(path)) and ".zmetadata" in str(report)
    with pytest.raises(FileNotFoundError):
        hyperslab.verify(tmp_path / "nothing")


def test_diff_names_what_differs(group, tmp_path):
    hyperslab.copy(group, tmp_path / "b", zarr_format=3, chunks=(3, 3))
    hyperslab.open(tmp_path / "b")["u"][2, 1] = -13.25
    [difference] = hyperslab.diff(group, tmp_path / "b", mode="r")
    assert difference.path == "u" and "[2, 1]" in str(difference)
    assert hyperslab.diff(group, tmp_path / "b", tolerance=0.25) == []
    with pytest.raises(ValueError, match="tolerance"):
        hyperslab.diff(group, group, tolerance=np.nan)


def test_statistics_are_of_decoded_values(create):
    packing = {"attrs": {"scale_factor": 0.5}, "fill_value": -1, "dimension_names": ["y", "x"]}
    array = create(data=np.array([[2, -1, 4], [6, 8, -1]], "i2"), chunks=(1, 2), **packing)
    assert array.statistics() == hyperslab.Statistics(4, 2, 1.0, 4.0, 2.5)
    assert array.statistics({"x": [2, 0], "y": 1}) == hyperslab.Statistics(1, 1, 3.0, 3.0, 3.0)
    assert array.statistics((0, 1)) == hyperslab.Statistics(0, 1, None, None, None)
    assert array.statistics(np.s_[:0]) == hyperslab.Statistics(0, 0, None, None, None)
    assert int(create(data=[2**62 + 1, 0]).statistics().max) == 2**62 + 1
    days = np.array(["2024-01-01", "NaT", "2024-01-03"], "M8[D]")
    found = create(data=days).statistics()
    assert (found.min, found.mean, found.max) == (days[0], np.datetime64("2024-01-02"), days[2])
