"""The Python side of the benchmark. Usage: python -m benchmark.runners.python PEER < JOB"""

import json
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmark.checksum import as_buffer, checksum, listing
from benchmark.runners import tasks
from benchmark.runners.peers import PEERS, Job, Peer, Values


def workload(peer: Peer, job: Job) -> Callable[[Any], Any]:
    """The function that is timed. It returns the outputs, which are then checksummed."""
    if job["action"] == "task":
        return partial(tasks.plan(job), peer)
    regions = [tuple(slice(*axis) for axis in region) for region in job["regions"]]
    if job["action"] == "write":
        values = np.empty(job["shape"], "<u2")
        for copy in values.reshape(job["copies"], -1):
            with Path(job["input"]).open("rb") as file:
                file.readinto(copy)

    def read(array: Any) -> list[Values]:
        if len(regions) == 1:
            return [peer.read(array, regions[0])]
        # The threads share one queue, since a future for each region would be timed too.
        queue, outputs = enumerate(regions), {}

        def lane(_: int) -> None:
            for number, region in queue:
                outputs[number] = peer.read(array, region)

        with ThreadPoolExecutor(job["at_once"]) as pool:
            list(pool.map(lane, range(job["at_once"])))
        return [outputs[number] for number in range(len(regions))]

    def write(array: Any) -> list[bytes]:
        peer.write(array, values)
        return []

    def describe(group: Any) -> list[bytes]:
        return listing(peer.shapes(group))

    def rechunk(pair: tuple[Any, str]) -> list[bytes]:
        peer.rechunk(*pair)
        return []

    actions: dict[str, Callable[[Any], Any]] = {
        "read": read,
        "write": write,
        "rechunk": rechunk,
        "point": peer.point,
    }
    return actions.get(job["action"], describe)


def resident_bytes(measure: str) -> int | None:
    """Known on Linux only. `getrusage` would count the memory of the parent process as well."""
    if sys.platform != "linux":
        return None
    return int(Path("/proc/self/status").read_text().split(f"{measure}:")[1].split()[0]) * 1024


def forget_peak() -> None:
    """Drawing a task's indices may take more memory than the work."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def main() -> None:
    job = json.load(sys.stdin)
    peer = PEERS[sys.argv[1]](job)
    work, patience = workload(peer, job), job["patience"]
    for place in job["places"]:
        handle = (peer.open(job["source"]), place) if "source" in job else peer.open(place)
        forget_peak()
        before = resident_bytes("VmRSS")
        start, cpu_start = time.perf_counter(), time.process_time()
        outputs = work(handle)
        seconds, cpu = time.perf_counter() - start, time.process_time() - cpu_start

        sample = {"seconds": seconds, "cpu": cpu, "peak": resident_bytes("VmHWM"), "before": before}
        sample["crc"] = checksum(map(as_buffer, outputs) if job["action"] == "task" else outputs)
        del outputs
        print(json.dumps(sample), flush=True)
        patience -= seconds
        if patience < 0:
            break


if __name__ == "__main__":
    main()
