"""The service rows. They have no rivals: each holds hyperslab to fixed limits."""

import json
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmark.data import ArrayData
from benchmark.measure import TIMEOUT_SECONDS, Settings, load_into_page_cache
from benchmark.report import MISSED, table
from benchmark.rows import MEMORY_LIMIT
from benchmark.workloads import WINDOW
from harness import servers

CLIENTS = 256
SERVER_MIB = 256
TIMER_LIMIT_MS = 20
TIMER_COPIES = 4
"""Four copies of the volume make 1 GiB."""

COLUMNS = ["row", "samples", "errors", "p50 ms", "p99 ms", "peak MiB", "limit"]


@dataclass(frozen=True)
class ServiceRow:
    name: str
    data: str
    measure: Callable[[ArrayData, Settings], list[str]]
    """Gives the values of `COLUMNS` after the first."""


def load(data: ArrayData, settings: Settings) -> list[str]:
    """Clients read random windows from the example server."""
    port = servers.free_port()
    options = [f"--memory={SERVER_MIB}", f"--listen={servers.HOST}:{port}"]
    command: list[str | Path] = [settings.builds.server, data.path(), *options]
    with servers.process(command, stdout=subprocess.PIPE) as server:
        if not server.stdout or not server.stdout.readline():
            sys.exit("the example server did not start")
        job = {"action": "load", "port": port, "shape": data.shape, "window": WINDOW, "copies": 1}
        clients, seconds = (CLIENTS, 20) if settings.builds.release else (8, 1)
        job |= {"clients": clients, "seconds": seconds}
        cells, _ = run(job, data, settings)
        peak = peak_mib(server.pid)
    limit = SERVER_MIB + (MEMORY_LIMIT >> 20)
    return [*cells, str(peak or ""), f"peak {limit} MiB{MISSED if peak and peak >= limit else ''}"]


def timer(data: ArrayData, settings: Settings) -> list[str]:
    """How long a sleep of 1 ms takes on the caller's runtime during one large read."""
    job = {"action": "timer", "place": str(data.path()), "copies": TIMER_COPIES}
    cells, p99 = run({**job, "rows": TIMER_COPIES * data.field.shape[0]}, data, settings)
    return [*cells, "", f"p99 {TIMER_LIMIT_MS} ms{MISSED if p99 > TIMER_LIMIT_MS else ''}"]


def run(job: dict[str, Any], data: ArrayData, settings: Settings) -> tuple[list[str], float]:
    """The cells up to p99, and that value. An error or a wrong value ends the program."""
    load_into_page_cache(data.path())
    text = json.dumps({**job, "input": str(data.field.file(data.folder))})
    outcome = json.loads(
        subprocess.check_output(
            [settings.builds.hyperslab], input=text, text=True, timeout=TIMEOUT_SECONDS
        )
    )
    delays, errors = outcome["delays"], outcome["errors"]
    if errors:
        sys.exit(f"{job['action']}: {len(errors)} errors, such as: {errors[0]}")
    p50, p99 = np.percentile(delays, [50, 99]) * 1000
    return [str(len(delays)), str(len(errors)), f"{p50:.1f}", f"{p99:.1f}"], p99


def peak_mib(process: int) -> int | None:
    """Known on Linux only."""
    status = Path(f"/proc/{process}/status")
    if not status.exists():
        return None
    return int(status.read_text().partition("VmHWM:")[2].split()[0]) >> 10


SERVICE_ROWS = [
    ServiceRow("service/clients/volume_lz4", "volume_lz4", load),
    ServiceRow("service/timer/data_x10", "data_x10", timer),
]


def prepare(row: ServiceRow, settings: Settings) -> ArrayData:
    """Builds and generates what the row needs."""
    data = settings.data_sets[row.data]
    assert isinstance(data, ArrayData)
    _ = settings.builds.hyperslab, settings.builds.server, data.path()
    return data


def measure(rows: list[ServiceRow], settings: Settings) -> list[list[str]]:
    return [[f"`{row.name}`", *row.measure(prepare(row, settings), settings)] for row in rows]


def report(lines: list[list[str]], *, limits: bool) -> list[str]:
    """A table, if there are any lines."""
    end = None if limits else -1
    return [table(COLUMNS[:end], [line[:end] for line in lines])] if lines else []
