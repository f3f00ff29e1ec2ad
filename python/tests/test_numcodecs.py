"""Codecs that hyperslab lacks run through numcodecs, unless they build objects."""

import asyncio
import json
import pickle

import blosc2
import imagecodecs.numcodecs
import imagecodecs.zarr
import numcodecs
import numpy as np
import pytest
import zarr
from numcodecs.abc import Codec

import hyperslab

IMAGE = np.arange(64, dtype="<u2").reshape(8, 8) * 1000


@pytest.fixture(autouse=True)
def register(monkeypatch):
    """Registers a class under an id, for one test."""
    return lambda name, kind: monkeypatch.setitem(numcodecs.registry.codec_registry, name, kind)


def stored(folder, compressor, chunk, dtype="|u1"):
    members = {"zarr_format": 2, "shape": [2], "chunks": [2], "dtype": dtype, "order": "C"}
    (folder / ".zarray").write_text(json.dumps(members | {"compressor": compressor}))
    (folder / "0").write_bytes(chunk)
    return hyperslab.open(folder)


class Blosc2(Codec):
    codec_id = "blosc2"

    def encode(self, buf):
        return blosc2.compress2(buf, typesize=buf.itemsize)

    def decode(self, buf, out=None):
        return blosc2.decompress2(bytes(buf))


@pytest.mark.parametrize(
    ("codec", "values"),
    [
        (imagecodecs.numcodecs.Jpeg2k(reversible=True), IMAGE),
        (Blosc2(), np.linspace(-4, 4, 256, dtype="<f2").reshape(16, 16)),
    ],
    ids=["jpeg2k", "blosc2"],
)
def test_a_registered_codec_is_read_written_and_copied_away(tmp_path, register, codec, values):
    register(codec.codec_id, type(codec))
    theirs = zarr.create_array(tmp_path / "a", data=values, compressors=codec, zarr_format=2)
    ours = hyperslab.open(tmp_path / "a")
    np.testing.assert_array_equal(ours[...], values, strict=True)
    np.testing.assert_array_equal(asyncio.run(ours.read(...)), values)
    hyperslab.copy(tmp_path / "a", tmp_path / "b", compressor="zstd")
    copy = zarr.open_array(tmp_path / "b")
    assert ([each.codec_id for each in copy.compressors], copy.filters) == (["zstd"], ())
    np.testing.assert_array_equal(copy[...], values)
    ours[1] = values[0]
    np.testing.assert_array_equal(theirs[...], values[[0, 0, *range(2, len(values))]])


@pytest.mark.parametrize("shards", [None, (8, 8)])
def test_in_v3_it_may_be_the_serializer(tmp_path, register, shards):
    register("imagecodecs_jpeg2k", imagecodecs.numcodecs.Jpeg2k)
    serializer = imagecodecs.zarr.Jpeg2k(reversible=True)
    settings = {"chunks": (4, 8), "shards": shards, "serializer": serializer}
    theirs = zarr.create_array(tmp_path, data=IMAGE, **settings)
    ours = hyperslab.open(tmp_path)
    np.testing.assert_array_equal(ours[...], IMAGE)
    ours[2:6] = 7
    np.testing.assert_array_equal(theirs[:, 0], [0, 8000, 7, 7, 7, 7, 48000, 56000])


def test_refusals_name_the_codec_and_the_remedy(tmp_path, register):
    array = stored(tmp_path, {"id": "blosc2"}, blosc2.compress2(b"abc"))
    with pytest.raises(NotImplementedError, match=r'"blosc2" is not supported.*register'):
        array[...]
    register("blosc2", Blosc2)
    with pytest.raises(OSError, match=r"blosc2: .*3 bytes, but at most 2"):
        array[...]
    with pytest.raises(OSError, match=r"0: blosc2: \w+Error"):
        stored(tmp_path, {"id": "blosc2"}, b"no frame" * 9)[...]


class Untouchable:
    def __init__(self, **_):
        pytest.fail("the codec was made")


@pytest.mark.parametrize("base", ["Pickle", "MsgPack", "JSON", "VLenUTF8", "VLenArray"])
def test_object_codecs_are_refused_under_any_id(tmp_path, register, base):
    original = getattr(numcodecs, base)
    register("harmless", type("Harmless", (Untouchable, original), {"codec_id": "harmless"}))
    register("alias", original)
    register("stack", type("Stack", (Untouchable, Blosc2), {}))
    names = original.codec_id, "harmless", "alias"
    wrapper = {"id": "stack", "codecs": [{"id": "alias"}]}
    for compressor in *({"id": name} for name in names), wrapper:
        with pytest.raises(NotImplementedError, match="builds Python objects"):
            stored(tmp_path, compressor, b"ab")[...]


def test_no_other_codec_may_unpickle_or_give_objects(tmp_path, register):
    class Loader(Blosc2):
        def decode(self, buf, out=None):
            return pickle.loads(buf)

    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    register("loader", Loader)
    with pytest.raises(NotImplementedError, match="builds Python objects"):
        stored(tmp_path, {"id": "loader"}, pickle.dumps(Payload()))[...]
    assert not (tmp_path / "ran").exists()
    with pytest.raises(NotImplementedError, match="gave Python objects"):
        stored(tmp_path, {"id": "loader"}, pickle.dumps([1, 2]))[...]
    with pytest.raises(NotImplementedError, match="loader"):
        stored(tmp_path, {"id": "loader"}, b"ab", dtype="|O")[...]
    assert pickle.loads(pickle.dumps(IMAGE.dtype)) == IMAGE.dtype


PREAMBLE = """
    import atexit, os, sys, threading, time
    import numcodecs.abc

    entered = threading.Event()

    class Slow(numcodecs.abc.Codec):
        codec_id = "slow"

        def encode(self, buf):
            return buf

        def decode(self, buf, out=None):
            entered.set()
            time.sleep(0.01)
            return buf

    def read_late():
        try:
            array[...]
        except OSError as error:
            print("shutting down" in str(error))

    def read_forever():
        while True:
            try:
                array[...]
            except OSError:
                return

    numcodecs.register_codec(Slow)
    atexit.register(read_late)
    import hyperslab

    layout = {"chunks": (1, 1 << 16), "compressor": '{"id": "slow"}'}
    array = hyperslab.create(sys.argv[1], (8, 1 << 16), "u1", **layout)
    array[...] = 1
    for _ in range(3):
        threading.Thread(target=read_forever, daemon=True).start()
    entered.wait()
"""


def test_the_interpreter_exits_while_codecs_run(script, tmp_path):
    assert script(PREAMBLE, tmp_path / "a") == "True"


def test_a_child_that_is_forked_while_codecs_run_reads_and_exits(script, tmp_path):
    fork = """
    if child := os.fork():
        print(os.waitpid(child, 0)[1])
    else:
        print(array[...].sum())
    """
    assert script(PREAMBLE + fork, tmp_path / "a").split() == [str(8 << 16), "True", "0", "True"]
