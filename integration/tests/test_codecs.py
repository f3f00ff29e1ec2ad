"""pcodec both ways, what imagecodecs writes for TIFF, and the spelling of a copy's metadata."""

import io
import json

import imagecodecs.numcodecs
import imagecodecs.zarr
import numcodecs
import numpy as np
import pytest
import tensorstore
import zarr
from zarr.codecs.numcodecs import PCodec

pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning")


@pytest.fixture
def read(hyperslab):
    return lambda *source: np.load(io.BytesIO(hyperslab("cat", "-f", "npy", *source).stdout))


def pcodec(zarr_format, **settings):
    if zarr_format == 2:
        return {"zarr_format": 2, "compressors": numcodecs.PCodec(**settings)}
    return {"serializer": PCodec(**settings), "compressors": None}


def one_chunk(folder, values, chunk, **members):
    shape, dtype = values.shape, values.dtype.str
    plain = {"zarr_format": 2, "shape": shape, "chunks": shape, "dtype": dtype, "order": "C"}
    folder.mkdir(exist_ok=True)
    (folder / ".zarray").write_text(json.dumps(plain | members))
    (folder / ".".join("0" * values.ndim)).write_bytes(chunk)
    return folder


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_pcodec_both_ways(hyperslab, read, tmp_path, zarr_format):
    values = np.arange(16, dtype="<f4").reshape(4, 4) / 3
    zarr.create_array(tmp_path / "a", data=values, **pcodec(zarr_format, level=8))
    np.testing.assert_array_equal(read(tmp_path / "a"), values, strict=True)
    hyperslab("copy", tmp_path / "a", tmp_path / "b", "--zarr-format", 5 - zarr_format)
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "b")[...], values, strict=True)

    types = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "M8[s]"]
    arrays = {f"a{n}": (np.arange(9000) % 120).astype(dtype) for n, dtype in enumerate(types)}
    np.savez(tmp_path / "all.npz", **arrays)
    options = "--compressor", "pcodec:2", "--zarr-format", zarr_format
    hyperslab("copy", tmp_path / "all.npz", tmp_path / "all", *options)
    hyperslab("diff", tmp_path / "all.npz", tmp_path / "all")
    for name, values in arrays.items():
        ours = zarr.open_array(tmp_path / "all" / name)
        assert "pcodec" in json.dumps(ours.metadata.to_dict(), default=str)
        np.testing.assert_array_equal(ours[...], values, strict=True)


@pytest.mark.parametrize(
    "settings",
    [
        {"level": 0, "mode_spec": "classic", "delta_spec": "no_op"},
        {"delta_encoding_order": 2, "equal_pages_up_to": 300},
        {"level": 12, "delta_spec": "try_lookback"},
    ],
)
def test_pcodec_obeys_its_settings_in_shards(hyperslab, read, tmp_path, settings):
    values = np.random.default_rng(0).integers(0, 99, 2000).cumsum() * 3
    layout = {"chunks": (500,), "shards": (2000,), **pcodec(3, **settings)}
    zarr.create_array(tmp_path / "a", data=values, **layout)
    np.testing.assert_array_equal(read(tmp_path / "a"), values)
    hyperslab("copy", tmp_path / "a", tmp_path / "b", "--chunks", 2000, "--shards", "none")
    assert (tmp_path / "b/c/0").read_bytes() == numcodecs.PCodec(**settings).encode(values)


@pytest.mark.parametrize("dtype", ["|u1", "<i2", ">u2", "<f4", ">i8"])
def test_the_codecs_of_tiff(hyperslab, read, tmp_path, dtype):
    # Enough noise for LZW to fill its table and start over.
    values = np.random.default_rng(0).integers(0, 200, (60, 70, 3)).astype(dtype)
    delta = imagecodecs.numcodecs.Delta(shape=values.shape, dtype=dtype, axis=-2)
    for codec in imagecodecs.numcodecs.Lzw(), imagecodecs.numcodecs.Zstd():
        members = {"filters": [delta.get_config()], "compressor": codec.get_config()}
        chunk = codec.encode(delta.encode(values))
        source = one_chunk(tmp_path / codec.codec_id, values, chunk, **members)
        np.testing.assert_array_equal(read(source), values)
        hyperslab("copy", source, source.with_suffix(".v3"), "--zarr-format", 3)
        np.testing.assert_array_equal(zarr.open_array(source.with_suffix(".v3"))[...], values)

    codecs = {"filters": imagecodecs.zarr.Delta(axis=1), "compressors": imagecodecs.zarr.Lzw()}
    zarr.create_array(tmp_path / "v3", data=values, chunks=(32, 32, 3), **codecs)
    np.testing.assert_array_equal(read(tmp_path / "v3"), values)


def test_json2_is_read_and_becomes_vlen_utf8(hyperslab, tmp_path):
    codec, values = numcodecs.JSON(), np.array(["a", "bé"], object)
    members = {"filters": [codec.get_config()], "compressor": {"id": "zlib"}, "fill_value": 0}
    source = one_chunk(
        tmp_path / "a", values, numcodecs.Zlib().encode(codec.encode(values)), **members
    )
    assert json.loads(hyperslab("cat", "-f", "json", source).stdout) == ["a", "bé"]
    hyperslab("copy", source, tmp_path / "b", "--chunks", 1)
    assert zarr.open_array(tmp_path / "b")[...].tolist() == ["a", "bé"]


def test_the_command_points_to_python_for_a_codec_that_it_lacks(hyperslab, tmp_path):
    codec, values = imagecodecs.numcodecs.Jpeg2k(reversible=True), np.eye(8, dtype="<u2")
    source = one_chunk(tmp_path / "a", values, codec.encode(values), compressor=codec.get_config())
    for command in ["cat", source], ["copy", source, tmp_path / "b", "--compressor", "none"]:
        message = hyperslab(*command, status=1).stderr.decode()
        assert '"imagecodecs_jpeg2k" is not supported' in message
        assert "in Python, with `hyperslab.copy(" in message
    hyperslab("copy", source, tmp_path / "b")
    assert json.loads((tmp_path / "b/.zarray").read_text())["compressor"] == codec.get_config()


def with_tensorstore(driver, path):
    kvstore = {"driver": "file", "path": str(path)}
    if path.suffix == ".zip":
        kvstore = {"driver": "zip", "base": kvstore}
    return tensorstore.open({"driver": driver, "kvstore": kvstore}).result().read().result()


@pytest.mark.parametrize("name", ["copy.zarr", "copy.zip"])
@pytest.mark.parametrize(("dtype", "fill"), [("|u1", 0.0), ("<f4", "0"), ("<i4", ["7"])])
def test_a_copy_has_the_portable_spelling(hyperslab, tmp_path, dtype, fill, name):
    values, loose = np.array([1, 2], dtype), {"id": "zlib", "level": "4", "vendor": 1}
    chunk = numcodecs.Zlib(4).encode(values)
    source = one_chunk(tmp_path / "a", values, chunk, shape=[3], fill_value=fill, compressor=loose)
    hyperslab("copy", source, tmp_path / name)
    store = zarr.storage.ZipStore(tmp_path / name) if name == "copy.zip" else tmp_path / name
    expected = [1, 2, 7 if dtype == "<i4" else 0]
    assert zarr.open_array(store, mode="r")[...].tolist() == expected
    assert with_tensorstore("zarr", tmp_path / name).tolist() == expected


def test_a_copy_in_v3_is_respelled_and_keeps_what_is_unknown(hyperslab, tmp_path):
    zarr.create_array(tmp_path / "a", shape=(2,), dtype="u1")
    optional = {"name": "cog", "must_understand": False}
    loose = {"fill_value": 3.0, "chunk_key_encoding": "default", "cog": optional}
    plain = json.loads((tmp_path / "a/zarr.json").read_text())
    for name, codecs in ("known", ["bytes", "crc32c"]), ("optional", ["bytes", optional]):
        (tmp_path / "a/zarr.json").write_text(json.dumps(plain | loose | {"codecs": codecs}))
        hyperslab("copy", tmp_path / "a", tmp_path / name)
        copy = json.loads((tmp_path / name / "zarr.json").read_text())
        assert (repr(copy["fill_value"]), copy["cog"]) == ("3", optional)
    assert copy["codecs"] == ["bytes", optional]
    assert with_tensorstore("zarr3", tmp_path / "known").tolist() == [3, 3]
