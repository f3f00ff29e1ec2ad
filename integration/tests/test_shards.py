"""What shards cost on real stores, in requests and in memory."""

import numpy as np
import pytest
import zarr

from harness import crew


@pytest.mark.parametrize("index_location", ["end", "start"])
def test_a_window_on_s3_costs_two_requests_the_next_one_and_a_whole_shard_one(
    driver, s3_folder, index_location
):
    values = np.random.default_rng(0).integers(2**32, size=(2048, 960), dtype="u4")
    shards = {"shape": (2048, 960), "index_location": index_location}
    zarr.create_array(s3_folder.url, data=values, chunks=(256, 240), shards=shards)
    job = ("count", s3_folder.url, "10:20,10:20", "1100:1200,500:600", ":")
    assert crew.run(driver, [job]) == [[2, 1, 1, 0]]


def test_a_large_shard_is_written_from_a_stream_in_little_memory(driver, writable):
    mebibytes = 2048
    peak = crew.peak_bytes([driver, "stream", writable, mebibytes])
    print(f"{mebibytes} MiB were written in {peak >> 20} MiB")
    assert peak < 256 << 20
    array = zarr.open_array(writable, mode="r+")
    assert array.shards == array.shape == (mebibytes, 2**18)
    for row in 0, 5, 6, mebibytes - 1:
        assert (array[row] == row).all()
    # Its folder is kept for a while after the tests.
    array.resize((0, 0))
