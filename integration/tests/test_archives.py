"""Zips as other programs write and read them: Deflate64, huge members, and headers with sizes."""

import io
import json
import struct
import zipfile
import zlib

import numpy as np
import pytest
import zarr
from archives import MIB, deflated, zipped

from harness import crew, s3

DEFLATE64 = 9


def npy_header(dtype, shape):
    file, header = io.BytesIO(), {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue()


def deflate64(start, distance, length):
    """`start` as it is, then one match. Deflate has neither such a length nor such a distance."""
    assert distance in range(32769, 49153)
    # A last block with the fixed codes. Codes go highest bit first, and numbers lowest bit first.
    bits = "110" + "11000101" + f"{length - 3:016b}"[::-1]
    bits += "11110" + f"{distance - 32769:014b}"[::-1] + "0000000"
    match = int(bits[::-1], 2).to_bytes(7, "little")
    return struct.pack("<BHH", 0, len(start), len(start) ^ 0xFFFF) + start + match


@pytest.mark.parametrize("name", ["a.npz", "a.zip"])
def test_deflate64(hyperslab, http_folder, name):
    period = np.append([1, 2], np.random.default_rng(0).integers(0, 1 << 30, 9998)).astype("<i4")
    values = np.tile(period, 2)
    if name == "a.npz":
        others, member, header = {}, "a.npy", npy_header("<i4", values.shape)
    else:
        grid = {"zarr_format": 2, "shape": values.shape, "chunks": values.shape, "order": "C"}
        others, member, header = {"a/.zarray": json.dumps(grid | {"dtype": "<i4"})}, "a/0", b""
    content = header + values.tobytes()
    stream = deflate64(header + period.tobytes(), period.nbytes, period.nbytes)
    path, facts = http_folder.path / name, (len(content), zlib.crc32(content), DEFLATE64)
    path.write_bytes(zipped(others, member, stream, *facts))
    for source in path, f"{http_folder.url}/{name}":
        assert hyperslab("cat", "-f", "raw", source, "a").stdout == values.tobytes()
        assert json.loads(hyperslab("cat", "-f", "json", "-s", ":2", source, "a").stdout) == [1, 2]
    for damaged, words in (
        (stream[:-5], b"inflate to its size"),
        (stream.replace(b"\1\0\0\0\2", bytes(5)), b"CRC-32"),
    ):
        path.write_bytes(zipped(others, member, damaged, *facts))
        assert words in hyperslab("cat", "-f", "raw", path, "a", status=1).stderr


def test_a_member_over_2_gib_is_read_and_copied_in_little_memory(binary, hyperslab, tmp_path):
    first_row = b"\1\2" + bytes(MIB - 2)
    start = npy_header("|u1", (2049, MIB)) + first_row
    crc, zeros = zlib.crc32(start), bytes(MIB)
    for _ in range(2048):
        crc = zlib.crc32(zeros, crc)
    source, dest = tmp_path / "a.npz", tmp_path / "a.zarr"
    source.write_bytes(zipped({}, "a.npy", deflated(start, 2048), len(start) + 2048 * MIB, crc))

    assert hyperslab("cat", "-f", "raw", "-s", "::2048, :3", source, "a").stdout == b"\1\2\0\0\0\0"
    peak = crew.peak_bytes([binary, "copy", "--memory=64MiB", "-o", "fsync=false", source, dest])
    print(f"2049 MiB were copied in {peak >> 20} MiB")
    assert peak < 128 * MIB
    copy = zarr.open_array(dest / "a")
    assert (copy.shape, copy.nchunks_initialized) == ((2049, MIB), copy.nchunks)
    assert copy[::2048, :3].tolist() == [[1, 2, 0], [0, 0, 0]]


def front_to_back(content):
    """The members as Java's `ZipInputStream` finds them: by their local headers alone."""
    file, members = io.BytesIO(content), {}
    while file.read(4) == b"PK\3\4":
        flags, method, crc, stored, size, *lengths = struct.unpack("<2xHH4xIIIHH", file.read(26))
        name, _, data = map(file.read, (*lengths, size))
        has_descriptor = flags & 8
        assert (has_descriptor, method, stored, crc) == (0, 0, size, zlib.crc32(data))
        members[name.decode("utf-8" if flags & 0x800 else "cp437")] = data
    return members


@pytest.mark.parametrize("ending", [".npz", ".zip"])
def test_an_export_reads_from_front_to_back(hyperslab, tmp_path, s3_folder, ending):
    group, local = zarr.create_group(tmp_path / "source"), tmp_path / f"a{ending}"
    group.create_array("größe", data=np.array([1, 2], "<i4"))
    # More than is written at once, and than waits in memory for an upload.
    layout = {"chunks": (MIB,), "shards": (10 * MIB,), "compressors": None}
    group.create_array("large", data=np.arange(10 * MIB, dtype="<i4"), **layout)
    for dest in local, s3_folder.url + ending:
        hyperslab("copy", tmp_path / "source", dest)
    content, key = local.read_bytes(), s3_folder.prefix + ending
    uploaded = s3.client(s3_folder.endpoint).get_object(Bucket=s3_folder.bucket, Key=key)
    assert uploaded["Body"].read() == content
    members = front_to_back(content)
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        assert members == {name: archive.read(name) for name in archive.namelist()}
    small = "größe.npy" if ending == ".npz" else "größe/c/0"
    assert small in members
    hyperslab("diff", tmp_path / "source/large", local / "large")
