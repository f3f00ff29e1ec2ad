"""Four Dask worker processes write one array with no lock, in blocks that straddle its chunks.

    python examples/dask_cluster.py s3://bucket/demo.zarr [SCHEDULER]

The array must not exist yet. Without a scheduler's address, a cluster is started on loopback.
Keys and the endpoint come from the usual AWS_* variables, which the workers need too.
"""

import argparse
import sys

import dask.array as da
from distributed import Client

import hyperslab

SHAPE = (400, 500)
CHUNKS = (128, 128)
BLOCKS = (70, 90)


def main() -> int:
    parser = argparse.ArgumentParser(description="Writes an array from a Dask cluster.")
    parser.add_argument("url")
    parser.add_argument("scheduler", nargs="?")
    arguments = parser.parse_args()
    local = {
        "n_workers": 4,
        "threads_per_worker": 2,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }

    with Client(arguments.scheduler) if arguments.scheduler else Client(**local) as client:
        # No value is 0, which is what a lost write would read as.
        rows, columns = (da.arange(n, chunks=block) for n, block in zip(SHAPE, BLOCKS, strict=True))
        values = rows[:, None] * SHAPE[1] + columns + 1
        array = hyperslab.create(arguments.url, SHAPE, values.dtype, chunks=CHUNKS)

        da.store(values, array, lock=False)

        stored = da.from_array(array, chunks=array.chunks)
        lost = int((stored != values).sum().compute())
        workers = len(client.nthreads())
    print(f"{workers} worker processes wrote {values.npartitions} blocks: {lost} values lost")
    return int(lost > 0)


if __name__ == "__main__":
    sys.exit(main())
