"""Creation's keywords, growth, names, fields, casting, modes, engines and remedies."""

import importlib.metadata
import inspect
import json
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numcodecs
import numpy as np
import pytest
import zarr
import zarr.codecs.numcodecs

import hyperslab

VALUES = np.arange(12, dtype="i2").reshape(3, 4)
RECORDS = np.array([(1, 0.5, (1, 2)), (2, 1.5, (3, 4))], [("a", "i4"), ("b", "f4"), ("c", "u1", 2)])


def test_data_gives_the_shape_and_the_type(create, tmp_path):
    np.testing.assert_array_equal(create(data=VALUES.astype(">i2"))[...], VALUES, strict=True)
    assert create(data=[1, 2], dtype="f4")[:].dtype == "f4"
    assert create((2, 2), data=[1, 2])[:].tolist() == [[1, 2], [1, 2]]
    assert create(data=2.5)[()] == 2.5
    assert create(data=np.array(["a", "bc"], object)).dtype == np.dtypes.StringDType()
    kept = hyperslab.create(tmp_path / "kept", data=[7])
    for error, bad in [
        (ValueError, {"data": [0.5], "dtype": "i4"}),
        (ValueError, {"data": [1, 2], "shape": 3}),
        (ValueError, {"data": np.ma.masked_equal([1, 2], 1)}),
        (ValueError, {"data": [1], "order": "K"}),
        (ValueError, {"data": [1], "dimension_separator": "-"}),
        (ValueError, {"data": [1], "chunks": (1, 1)}),
        (ValueError, {"data": [1], "chunks": -2}),
        (TypeError, {"data": [1], "compressor": 5}),
        (NotImplementedError, {"data": [1], "filters": [numcodecs.Pickle()]}),
        (ValueError, {"data": [1], "filters": [zarr.codecs.TransposeCodec(order=[0])]}),
        (TypeError, {"dtype": "i4"}),
    ]:
        with pytest.raises(error):
            hyperslab.create(tmp_path / "kept", overwrite=True, **bad)
    assert kept[0] == 7


@pytest.mark.parametrize(
    ("chunks", "wanted"),
    [((1, -1, 2), (1, 5, 2)), (-1, (1, 5, 6)), (2, (2, 2, 2)), ({"x": 3}, (1, 5, 3))],
)
def test_chunks_may_be_whole_axes_or_named(create, chunks, wanted):
    assert create((0, 5, 6), "u1", chunks=chunks, dimension_names=[*"tyx"]).chunks == wanted
    assert create((0, 10, 8), "u1", chunks=4, shards=-1).shards == (4, 12, 8)
    with pytest.raises(ValueError, match="`shards` takes lengths"):
        create((4, 4), "u1", chunks=2, shards="auto")


@pytest.mark.filterwarnings("ignore:Numcodecs codecs")
@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize(
    ("filters", "compressor", "wanted"),
    [
        (
            [numcodecs.Delta("<i2")],
            numcodecs.Zlib(2),
            [{"id": "delta"}, {"id": "zlib", "level": 2}],
        ),
        (
            [zarr.codecs.numcodecs.Shuffle()],
            zarr.codecs.BloscCodec(cname="zstd", clevel=2, shuffle="bitshuffle"),
            [{"elementsize": 2}, {"cname": "zstd", "clevel": 2, "shuffle": 2}],
        ),
        ("delta", zarr.codecs.ZstdCodec(level=4), [{"id": "delta"}, {"id": "zstd", "level": 4}]),
        ([{"id": "crc32"}], "none", [{"id": "crc32"}]),
        (None, None, [{"id": "blosc"}]),
    ],
)
def test_codecs_come_in_any_spelling(tmp_path, zarr_format, filters, compressor, wanted):
    given = {"data": VALUES, "zarr_format": zarr_format, "order": "F", "dimension_separator": "/"}
    array = hyperslab.create(tmp_path / "a", filters=filters, compressor=compressor, **given)
    assert all(w.items() <= own.items() for w, own in zip(wanted, array.codecs, strict=True))
    np.testing.assert_array_equal(zarr.open(tmp_path / "a")[:], VALUES)
    assert array.order == "F" and (tmp_path / "a" / "c/0/0"[6 - 2 * zarr_format :]).is_file()
    like = hyperslab.create(tmp_path / "b", filters=array.codecs, compressor="none", **given)
    assert like.codecs == array.codecs


def test_the_codec_of_strings_may_be_named(tmp_path):
    hyperslab.create(tmp_path, data=["é"], dtype=str, filters=[numcodecs.VLenUTF8()])
    assert json.loads((tmp_path / ".zarray").read_text())["filters"] == [{"id": "vlen-utf8"}]


def test_a_stale_handle_grows_and_reserves_without_erasing(tmp_path):
    array = hyperslab.create(tmp_path, (2, 0), "i4", fill_value=-1, dimension_names=["x", "time"])
    stale = [hyperslab.open(tmp_path) for _ in range(3)]
    assert array.append([[1, 2, 3], [4, 5, 6]], "time") == range(3)
    stale[0].grow_to((2, 1))
    stale[1].grow_to({"time": 4})
    stale[2].resize({"x": 1})
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(lambda _: array.reserve(2, "time"), range(4)))
    assert sorted(each.start for each in rows) == [4, 6, 8, 10] and {*map(len, rows)} == {2}
    assert array[:].tolist() == [[1, 2, 3] + [-1] * 9]
    with pytest.raises(ValueError, match=r"there are \('x', 'time'\)"):
        array.reserve(1, "t")
    with pytest.raises(ValueError):
        array.reserve(-1)


def test_an_index_may_name_dimensions(create):
    array = create(data=VALUES, dimension_names=["y", "x"])
    assert array[{"x": [0, 3], "y": [1, 2]}].tolist() == [[4, 7], [8, 11]]
    array[{"x": -1}] = 0
    assert array[{"y": 1}].tolist() == [4, 5, 6, 0]
    assert array.vindex[[0, 2], [1, 2]].tolist() == [1, 10]
    with pytest.raises(IndexError, match="no dimension is named 'z'"):
        array[{"z": 0}]
    with pytest.raises(IndexError, match="no `dimension_names`"):
        create(data=VALUES)[{"x": 0}]


def test_fields_of_records_are_read_and_assigned(create):
    array, wanted = create(data=RECORDS), RECORDS.copy()
    for key in "a", "c", ["b", "a"]:
        np.testing.assert_array_equal(array[key], RECORDS[key], strict=True)
    assert (array["b", 1], array[1:, "a", "b"].tolist()) == (1.5, [(2, 1.5)])
    array["a"], array["c", 1], array[["b", "a"], 0] = 7, [8, 9], (2.5, 3)
    wanted["a"], wanted["c"][1], wanted["b"][0] = [3, 7], [8, 9], 2.5
    with pytest.raises(ValueError, match="exactly"):
        array["a"] = 0.5
    with pytest.raises(IndexError, match="no field is named 'z'"):
        array["z"]
    np.testing.assert_array_equal(array[:], wanted)


def test_assignment_can_opt_into_numpys_casts(tmp_path):
    group = hyperslab.create_group(tmp_path)
    floats, integers = group.create("f", 2, "f4"), group.create("i", 2, "i2")
    with pytest.raises(ValueError, match='casting="unsafe"'):
        floats[:] = np.array([0.1, 0.2])
    rounding = pickle.loads(pickle.dumps(hyperslab.open(tmp_path, casting="same_kind")))
    rounding["f"][:] = np.array([0.1, 0.2])
    rounding["f"].append([2**24 + 1])
    np.testing.assert_array_equal(rounding["f"][:], np.array([0.1, 0.2, 2**24], "f4"))
    for value in 1.5, np.array([1.5, 2]):
        with pytest.raises(TypeError, match="same_kind"):
            rounding["i"][:] = value
    unsafe = hyperslab.open(tmp_path, casting="unsafe")
    unsafe["i"][0], unsafe["i"][1:] = 1.9, np.array([-2.9])
    assert integers[:].tolist() == [1, -2]
    assert unsafe.create("g", data=np.array([2.5]), dtype="u1")[0] == 2
    with pytest.raises(ValueError, match="`casting` is one of"):
        hyperslab.open(tmp_path, casting="any")


def test_a_group_is_changed_and_drawn(tmp_path):
    group = hyperslab.create_group(tmp_path)
    group["a/b/c"], group["ab"] = VALUES, [1.0]
    group.create("a/\x1b", 1, "u1", dimension_names=["time"])
    group.consolidate()
    group["a"].grow_to("time", 5)
    assert repr(hyperslab.open(tmp_path).tree()).splitlines() == [
        "/",
        "├── a",
        r"│   ├── '\x1b' (5,) uint8",
        "│   └── b",
        "│       └── c (3, 4) int16",
        "└── ab (1,) float64",
    ]
    array = group["a"]["b/c"]
    assert (group.path, array.path, array.nbytes, array.itemsize) == ("", "a/b/c", 24, 2)
    with pytest.raises(FileExistsError):
        group["ab"] = [2.0]
    with pytest.raises(TypeError, match="no keyword `chunk`"):
        group.create("d", 1, "u1", chunk=1)
    del group["a"]
    assert list(group) == list(zarr.open_consolidated(tmp_path)) == ["ab"]
    with pytest.raises(KeyError):
        del group["a"]


def test_a_tree_names_a_type_that_numpy_lacks(tmp_path):
    header = b'{"w":{"dtype":"F4","shape":[4],"data_offsets":[0,2]}}'
    path = tmp_path / "a.safetensors"
    path.write_bytes(len(header).to_bytes(8, "little") + header + bytes(2))
    assert hyperslab.open(path).tree().splitlines() == ["/", "└── w (4,) float4_e2m1fn"]


def test_modes_never_replace_anything(tmp_path):
    for mode in "r", "r+":
        with pytest.raises(FileNotFoundError):
            hyperslab.open(tmp_path / "a", mode)
    hyperslab.open(tmp_path / "a", "w")["x"] = [1]
    hyperslab.open(tmp_path / "b", mode="a")["x"] = [2]
    hyperslab.open(tmp_path / "b/x", mode="a")[0] += 1
    for mode in "w", "w-", "x":
        with pytest.raises(FileExistsError):
            hyperslab.open(tmp_path / "a", mode)
    with pytest.raises(PermissionError, match="`read_only=True`"):
        del hyperslab.open(tmp_path / "a", mode="r")["x"]
    with pytest.raises(ValueError, match="`mode`"):
        hyperslab.open(tmp_path / "a", mode="rb")
    assert [hyperslab.open(tmp_path / name)["x"][0] for name in "ab"] == [1, 3]


def test_handles_with_the_same_options_share_a_cache(s3_url):
    writer = hyperslab.create(s3_url, data=VALUES)
    options = {"cache": "1MiB", "cache_seconds": np.inf}
    one, other = (hyperslab.open(s3_url, **options) for _ in range(2))
    assert one[0, 1] == 1
    before = one.engine_stats()
    assert pickle.loads(pickle.dumps(other))[1, 1] == other[1, 1] == 5
    assert one.engine_stats()["cache_hits"] == before["cache_hits"] + 2
    other[1, 1] = 6
    assert one[1, 1] == 6
    checking = hyperslab.open(s3_url, cache=1 << 20, cache_seconds=0)
    assert checking[1, 1] == 6
    writer[1, 1] = 7
    assert (one[1, 1], checking[1, 1]) == (6, 7)


def test_the_engines_limits_are_options(tmp_path, script):
    hyperslab.create(tmp_path, data=VALUES)
    array = hyperslab.open(tmp_path, max_read=8, memory="32MB", max_requests=2)
    assert array[0].nbytes == 8
    with pytest.raises(MemoryError, match="raise the option `max_read`"):
        array[:2]
    for name, value in [
        ("cache", "lots"),
        ("cache", True),
        ("cache", -1),
        ("cache_seconds", 5),
        ("memory", 0),
        ("threads", 0),
        ("threads", 1.5),
        ("max_requests", 0),
    ]:
        with pytest.raises(ValueError, match=f"`{name}`"):
            hyperslab.open(tmp_path, **{name: value})
    threads = """
        import sys, hyperslab, psutil
        hyperslab.open(sys.argv[1])
        before = psutil.Process().threads()
        handles = [hyperslab.open(sys.argv[1], threads=5) for _ in range(9)]
        print(len(psutil.Process().threads()) - len(before))
    """
    assert 5 <= int(script(threads, str(tmp_path))) < 45


def test_messages_name_pythons_remedies(tmp_path, served):
    path, url = served
    hyperslab.create_group(path)
    hyperslab.save(tmp_path / "a.npy", VALUES)
    hyperslab.create_group(tmp_path / "g")
    (tmp_path / "g/.zmetadata").write_text("{")
    for call, remedy in [
        (lambda: hyperslab.create(tmp_path / "b.npy", 1, "u1"), "with `hyperslab.save`"),
        (lambda: hyperslab.open(tmp_path / "a.npy").resize((1, 1)), "with `hyperslab.copy`"),
        (lambda: hyperslab.open(tmp_path / "g"), "`consolidated=False`"),
        (lambda: list(hyperslab.open(url)), "the group's `consolidate()`"),
        (lambda: hyperslab.open(path, cahce=1), "cache, cache_seconds, casting"),
    ]:
        with pytest.raises((OSError, ValueError, NotImplementedError)) as caught:
            call()
        assert remedy in str(caught.value)


def test_the_version_is_the_wheels():
    assert hyperslab.__version__ == importlib.metadata.version("hyperslab")


def test_dir_lists_what_needs_other_packages_and_help_works_without_them(monkeypatch):
    assert {"CodecPipeline", "open", "to_zarr"} <= set(dir(hyperslab))
    assert "to_zarr" in dict(inspect.getmembers(hyperslab))
    monkeypatch.delitem(sys.modules, "hyperslab._to_zarr")
    monkeypatch.setitem(sys.modules, "xarray", None)
    assert "to_zarr" not in dict(inspect.getmembers(hyperslab))
    with pytest.raises(AttributeError, match="needs xarray"):
        hyperslab.to_zarr(None, "unused")
