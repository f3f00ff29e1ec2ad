import pickle
import subprocess
import sys
from pathlib import Path

import dask.array as da
import numpy as np
from dask.base import tokenize

import hyperslab

EXAMPLE = Path(__file__).parents[2] / "examples/dask_cluster.py"


def test_four_processes_write_misaligned_blocks_to_s3_and_lose_nothing(s3_url):
    output = subprocess.check_output([sys.executable, EXAMPLE, s3_url], text=True)
    assert "4 worker processes" in output and "0 values lost" in output
    stored = hyperslab.open(s3_url)[...]
    np.testing.assert_array_equal(stored.ravel(), np.arange(1, stored.size + 1))


def test_threads_store_and_load_misaligned_blocks(create):
    values = np.arange(600.0).reshape(20, 30)
    array = create(values.shape, "f8", chunks=(8, 8))
    da.store(da.from_array(values, chunks=(3, 7)), array, lock=False)
    for chunks in "auto", (7, 11):
        lazy = da.from_array(array, chunks=chunks)
        np.testing.assert_array_equal(lazy[::-2, [5, 1]].compute(), values[::-2, [5, 1]])


def test_a_token_is_shared_only_by_what_has_the_same_values(tmp_path):
    group = hyperslab.create_group(tmp_path)
    a, b = group.create("a", 2, "i4"), group.create("b", 2, "i4")
    assert tokenize(a) == tokenize(a) == tokenize(pickle.loads(pickle.dumps(a)))
    tokens = [tokenize(a), tokenize(b), tokenize(hyperslab.open(tmp_path)["a"])]
    for change in lambda: a.__setitem__(0, 1), lambda: a.append([1]), a.refresh:
        change()
        tokens.append(tokenize(a))
    assert len(set(tokens)) == len(tokens)
