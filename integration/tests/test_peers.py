"""zarr-python 2, zarr-python 3, TensorStore and zarrs read exactly what hyperslab wrote."""

import os
import pickle
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from peer_cases import CASES, CHECKSUMS, SMALL_FLOATS, TIMES, V3_CASES, assert_same

FILTERS = ["shuffle", "delta", "astype", "fixedscaleoffset", "quantize", "bitround", "packbits"]

# A peer must fail on a case that needs one of these, so the lists cannot go stale.
UNSUPPORTED = {
    # CRC-32C needs an extra package, and it gives a fill value of bytes as its base64 text.
    "zarr2": {*SMALL_FLOATS, "filter crc32c", "absent bytes"},
    "zarr3": {*SMALL_FLOATS, "record_subarray"},
    "tensorstore": {
        *TIMES,
        *["<U4", ">U4", "record_nested", "string", "bytes", "lz4", "lzma"],
        *(f"filter {name}" for name in [*FILTERS, *CHECKSUMS, "lz4"]),
    },
}

NOT_NUMBERS = {*TIMES, "|S5", "<U4", ">U4", "record", "record_nested", "string", "bytes"}
UNSUPPORTED_IN_V3 = {
    "zarr3": {*SMALL_FLOATS},
    "tensorstore": {
        *NOT_NUMBERS,
        *["zlib", "lz4", "bz2", "lzma"],
        *(f"filter {name}" for name in [*FILTERS, *CHECKSUMS, "zlib:1", "lz4"] if name != "crc32c"),
    },
    # Its pipeline for zarr-python takes only NumPy's numbers. In part of a chunk it swaps the
    # halves of a big-endian complex number, and it unpacks `fixedscaleoffset` in 32 bits.
    "zarrs": {
        *NOT_NUMBERS,
        *SMALL_FLOATS,
        *["|V6", "record_big", "edge >c8", "edge >c16", "lz4", "lzma"],
        *(f"filter {name}" for name in {*FILTERS, *CHECKSUMS, "lz4"} - {"shuffle", "crc32c"}),
    },
}


@pytest.fixture(scope="module")
def write_and_read(run_steps, zarr2_python, tmp_path_factory):
    """What each peer made of each case."""

    def run(folder, cases, peers):
        models = tmp_path_factory.mktemp("models")
        run_steps(*(case.step(folder, models) for case in cases))
        places = pickle.dumps([f"{folder}/{case.name}" for case in cases])

        def read(peer):
            python = zarr2_python if peer == "zarr2" else sys.executable
            command = [python, Path(__file__).with_name("peer_reader.py"), peer.rstrip("23")]
            return pickle.loads(subprocess.check_output(command, input=places))

        with ThreadPoolExecutor() as pool:
            return dict(zip(peers, pool.map(read, peers), strict=True))

    return run


@pytest.fixture(scope="module", params=["disk", "s3"])
def readings(request, write_and_read, tmp_path_factory):
    folder = tmp_path_factory.mktemp("peers")
    if request.param == "s3":
        folder = f"s3://{os.environ['HYPERSLAB_TEST_S3_BUCKET']}/{uuid.uuid4().hex}"
    return write_and_read(folder, CASES, UNSUPPORTED)


@pytest.fixture(scope="module")
def v3_readings(write_and_read, tmp_path_factory):
    return write_and_read(tmp_path_factory.mktemp("peers"), V3_CASES, UNSUPPORTED_IN_V3)


@pytest.mark.parametrize("peer", UNSUPPORTED)
def test_a_peer_reads_every_case_that_it_supports(readings, peer, subtests):
    check_all(CASES, readings[peer], UNSUPPORTED[peer], subtests)


@pytest.mark.parametrize("peer", UNSUPPORTED_IN_V3)
def test_a_peer_reads_every_v3_case_that_it_supports(v3_readings, peer, subtests):
    check_all(V3_CASES, v3_readings[peer], UNSUPPORTED_IN_V3[peer], subtests)


def check_all(cases, readings, unsupported, subtests):
    for case, reading in zip(cases, readings, strict=True):
        with subtests.test(case.name):
            if case.features & unsupported:
                with pytest.raises(AssertionError):
                    check(case, reading)
            else:
                check(case, reading)


def check(case, reading):
    assert not isinstance(reading, str), reading
    values, stored_type = reading
    expected = case.values if case.expected is None else case.expected
    assert_same(values, expected)
    # In v3 the byte order is no part of the type.
    if expected.dtype.kind != "O" and "v3" not in case.settings:
        assert np.dtype(stored_type) == expected.dtype
