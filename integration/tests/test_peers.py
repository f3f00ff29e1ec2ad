"""zarr-python 2, zarr-python 3 and TensorStore read exactly what hyperslab wrote."""

import os
import pickle
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from peer_cases import CASES, CHECKSUMS, SMALL_FLOATS, TIMES, assert_same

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


@pytest.fixture(scope="module", params=["disk", "s3"])
def readings(request, run_steps, zarr2_python, tmp_path_factory):
    """What each peer made of each case."""
    folder = tmp_path_factory.mktemp("peers")
    if request.param == "s3":
        folder = f"s3://{os.environ['HYPERSLAB_TEST_S3_BUCKET']}/{uuid.uuid4().hex}"
    models = tmp_path_factory.mktemp("models")
    run_steps(*(case.step(folder, models) for case in CASES))
    places = pickle.dumps([f"{folder}/{case.name}" for case in CASES])

    def read(peer):
        python = zarr2_python if peer == "zarr2" else sys.executable
        command = [python, Path(__file__).with_name("peer_reader.py"), peer.rstrip("23")]
        return pickle.loads(subprocess.check_output(command, input=places))

    with ThreadPoolExecutor() as pool:
        return dict(zip(UNSUPPORTED, pool.map(read, UNSUPPORTED), strict=True))


@pytest.mark.parametrize("peer", UNSUPPORTED)
def test_a_peer_reads_every_case_that_it_supports(readings, peer, subtests):
    for case, reading in zip(CASES, readings[peer], strict=True):
        with subtests.test(case.name):
            if case.features & UNSUPPORTED[peer]:
                with pytest.raises(AssertionError):
                    check(case, reading)
            else:
                check(case, reading)


def check(case, reading):
    assert not isinstance(reading, str), reading
    values, stored_type = reading
    expected = case.values if case.expected is None else case.expected
    assert_same(values, expected)
    if expected.dtype.kind != "O":
        assert np.dtype(stored_type) == expected.dtype
