"""Input that claims or inflates to too much is refused by a program with 1 GiB of address space."""

import gzip
import itertools
import json
import os
import resource
import struct

import fsspec
import numcodecs
import numpy as np
import pytest
from archives import deflated, zipped

from harness import proxy

MIB = 1 << 20
GIB = 1 << 30
VLEN = {"dtype": "|O", "filters": [{"id": "vlen-bytes"}]}


@pytest.fixture
def capped(hyperslab):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (GIB, GIB))

    return lambda *arguments, status=0: hyperslab(*arguments, status=status, preexec_fn=cap)


@pytest.fixture
def refusal(capped):
    """The message with which a read of the source fails, without the source's path."""

    def read(source, *options):
        done = capped("cat", "--format", "raw", *options, source, status=1)
        return done.stderr.decode().replace(str(source), "")

    return read


def zarray(**changes):
    plain = {"zarr_format": 2, "shape": [4], "chunks": [4], "dtype": "|u1", "order": "C"}
    return json.dumps(plain | changes)


def array(folder, chunk=None, **changes):
    (folder / ".zarray").write_text(zarray(**changes))
    if chunk is not None:
        (folder / "0").write_bytes(chunk)
    return folder


def npy(shape, descr="'|u1'"):
    header = f"{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}\n".encode()
    return b"\x93NUMPY\x02\x00" + struct.pack("<I", len(header)) + header


def safetensors(header):
    return struct.pack("<Q", len(header)) + header.encode()


def bomb(codec):
    """At most 1 MiB that decodes to about 1 GiB or more, or to 16 MiB if it states its size."""
    if codec == "zlib":
        return b"\x78\x9c" + deflated(b"", 990)
    piece = bytes(numcodecs.get_codec({"id": codec}).encode(bytes(16 * MIB)))
    return piece if codec in ("lz4", "blosc") else piece * min(160, MIB // len(piece))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"shape": [2**64]}, "limit of 2^63 - 1"),
        ({"shape": [1] * 65, "chunks": [1] * 65}, "limit of 64"),
        ({"shape": [4, 4], "chunks": [2**40, 2**40]}, "overflows"),
        ({"chunks": [2**31 + 1], "compressor": {"id": "zlib"}}, "limit of 2 GiB"),
        ({"chunks": [2**40], **VLEN}, "limit of 2 GiB"),
        ({"chunks": [2**50]}, "has 4 bytes"),
        ({"dtype": f"|S{2**40}"}, "limit of 256 MiB"),
        ({"dtype": [["a", "<f8", [2**40, 2**40]]]}, "too many items"),
        ({"dtype": f"<U{2**26}", "fill_value": "a"}, "limit of 1 MiB"),
        ({"dtype": f"|V{2**28}"}, "has 4 bytes"),
    ],
)
def test_huge_claims_in_metadata(refusal, tmp_path, changes, words):
    assert words in refusal(array(tmp_path, b"abcd", **changes))


@pytest.mark.parametrize("codec", ["zlib", "gzip", "zstd", "bz2", "lzma", "lz4", "blosc"])
def test_a_chunk_that_inflates_past_its_size(refusal, tmp_path, codec):
    message = refusal(array(tmp_path, bomb(codec), compressor={"id": codec}))
    assert "decodes to more than the 4 bytes" in message or f"to {16 * MIB} bytes" in message


@pytest.mark.parametrize("codec", ["zlib", "gzip", "zstd", "bz2", "lzma", "lz4", "blosc"])
def test_a_chunk_far_smaller_than_claimed(refusal, tmp_path, codec):
    chunk = bytes(numcodecs.get_codec({"id": codec}).encode(b"abcd"))
    message = refusal(array(tmp_path, chunk, chunks=[2 * GIB - 100], compressor={"id": codec}))
    assert "decodes to 4 bytes" in message


@pytest.mark.parametrize("codec", ["gzip", "zstd", "lz4", "blosc"])
def test_variable_length_items_that_inflate(refusal, tmp_path, codec):
    message = refusal(array(tmp_path, bomb(codec), compressor={"id": codec}, **VLEN))
    assert "counts 0 items" in message or "not enough memory" in message


@pytest.mark.parametrize(
    ("compressor", "chunk", "words"),
    [
        (None, struct.pack("<II", 2**32 - 1, 0), "counts 4294967295 items"),
        (None, struct.pack("<II", 4, 2**32 - 1), "truncated in item 0"),
        ({"id": "lz4"}, struct.pack("<I", 2**31 - 1) + bytes(99), "cut short"),
        (
            {"id": "blosc"},
            struct.pack("<4B4I", 2, 1, 0x90, 1, 2**31 - 1, 2**31 - 1, 99, 20).ljust(99),
            "too short to hold",
        ),
        (
            {"id": "blosc"},
            struct.pack("<4B4I", 2, 1, 0x90, 1, 2**31 - 1, 2**31 - 1, 40_000, 20).ljust(40_000),
            "not enough memory",
        ),
    ],
    ids=["count", "length", "lz4", "short-blosc", "long-blosc"],
)
def test_huge_claims_of_variable_length(refusal, tmp_path, compressor, chunk, words):
    assert words in refusal(array(tmp_path, chunk, compressor=compressor, **VLEN))


FILES = {
    "shape.npy": (lambda: npy((2**40,)), "truncated"),
    "overflow.npy": (lambda: npy((2**40, 2**40)), "overflow"),
    "header.npy": (lambda: b"\x93NUMPY\x02\x00\xff\xff\xff\xff{", "limit"),
    "nested.npy": (lambda: npy((1,), "[" * 100_000), "limit of 128"),
    "header.safetensors": (lambda: struct.pack("<Q", 2**60) + b"{}", "limit is 100 MB"),
    "nested.safetensors": (lambda: safetensors('{"a":' + "[" * 100_000), "malformed JSON"),
    "shape.idx": (lambda: b"\0\0\x08\x02" + b"\x7f\xff\xff\xff" * 2, "truncated"),
    "shape.idx.gz": (lambda: gzip.compress(b"\0\0\x08\x01\x7f\xff\xff\xff"), "truncated"),
    "bomb.idx.gz": (lambda: gzip.compress(b"\0\0\x08\x01\0\0\0\x04") + bomb("gzip"), "more than"),
    "chunk.zip": (
        lambda: zipped({".zarray": zarray()}, "0", deflated(b"", 1500), 4),
        "does not inflate to its size",
    ),
    "honest-chunk.zip": (
        lambda: zipped({".zarray": zarray()}, "0", deflated(b"", 1500), 1500 * MIB),
        "the metadata implies 4",
    ),
    "document.zip": (lambda: zipped({}, ".zarray", deflated(b"", 1500), 1500 * MIB), "limit"),
}


@pytest.mark.parametrize("name", FILES)
def test_single_files(refusal, tmp_path, name):
    content, words = FILES[name]
    (tmp_path / name).write_bytes(content())
    assert words in refusal(tmp_path / name)


def test_an_npz_member_that_inflates_past_its_size(capped, tmp_path):
    path = tmp_path / "bomb.npz"
    path.write_bytes(zipped({}, "a.npy", deflated(npy((4,)), 990), len(npy((4,))) + 4))
    assert b"more than" in capped("cat", "--format", "raw", path, "a", status=1).stderr


@pytest.mark.parametrize("name", [".zarray", ".zattrs", ".zmetadata"])
def test_deep_or_long_documents(refusal, tmp_path, name):
    if name == ".zattrs":
        array(tmp_path)
    (tmp_path / name).write_text('{"a":' * 1_000_000)
    assert "limit of 128" in refusal(tmp_path)
    with (tmp_path / name).open("wb") as file:
        file.truncate(8 * GIB)
    assert "limit of 268435456" in refusal(tmp_path)


@pytest.mark.parametrize("item", ["0,", "0.5,", '{"":0},', "[[0]],", '"a",'])
def test_a_document_that_outgrows_memory_as_it_is_parsed(refusal, tmp_path, item):
    (array(tmp_path) / ".zattrs").write_text(f'{{"a": [{item * (100 * MIB // len(item))}0]}}')
    assert "too large for the memory" in refusal(tmp_path)


def test_a_string_that_outgrows_memory_as_it_is_parsed(refusal, tmp_path):
    (array(tmp_path) / ".zattrs").write_text(f'{{"a": "{"x" * 200 * MIB}\\n"}}')
    assert "too large for the memory" in refusal(tmp_path)


@pytest.mark.parametrize("side", [10**6, 2**62], ids=["10^12", "past-64-bits"])
def test_a_vast_sparse_array_serves_a_window(capped, tmp_path, side):
    array(tmp_path, shape=[side, side], chunks=[1, 1], dtype="<i2", fill_value=-1)
    (tmp_path / f"{side - 1}.5").write_bytes(struct.pack("<h", 300))
    assert json.loads(capped("info", "--json", tmp_path).stdout)["shape"] == [side, side]
    window = capped("cat", "--format", "raw", "--select=-2:,4:7", tmp_path).stdout
    assert np.frombuffer(window, "<i2").tolist() == [-1, -1, -1, -1, 300, -1]


def test_a_view_of_a_vast_empty_array_takes_a_few_requests(hyperslab, s3_folder, tmp_path):
    with fsspec.open(f"{s3_folder.url}/.zarray", "w") as document:
        document.write(zarray(shape=[10**6, 10**6], chunks=[1000, 1000]))
    with proxy.flaky(s3_folder.endpoint) as server:
        numbers = itertools.count()
        server.draw = lambda _kind: "error" if next(numbers) >= 30 else None
        view = ["view", "-o", "retry_seconds=0", "--out", tmp_path / "a.png", s3_folder.url]
        hyperslab(*view, env={**os.environ, "AWS_ENDPOINT_URL": server.url})
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_a_stride_over_a_huge_raw_chunk_on_http(capped, refusal, http_folder):
    array(http_folder.path, shape=[2**50], chunks=[2**50], fill_value=7)
    select = f"--select=::{2**26}"
    assert capped("cat", "--format", "raw", select, http_folder.url).stdout == b"\7" * 2**24
    (http_folder.path / "0").write_bytes(bytes(10_000))
    assert "has 10000 bytes" in refusal(http_folder.url, select)
