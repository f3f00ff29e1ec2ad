"""Runs processes of the program in `integration/driver`, so that their work overlaps."""

import itertools
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

type Process = subprocess.Popen[bytes]
type Drivers = Path | Sequence[Path]
"""One build of the program, or several that take the jobs in turn."""


@contextmanager
def started(
    driver: Drivers, jobs: Iterable[Sequence[object]], **options: Any
) -> Iterator[list[Process]]:
    """Starts a process for each job, and lets them all begin once all are ready."""
    drivers = itertools.cycle([driver] if isinstance(driver, Path) else driver)
    with ExitStack() as stack:
        processes = []
        for job in jobs:
            command = [str(next(drivers)), *map(str, job)]
            pipe = subprocess.PIPE
            process = subprocess.Popen(command, stdin=pipe, stdout=pipe, **options)
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        for process in processes:
            assert process.stdout and process.stdout.readline() == b"ready\n"
        for process in processes:
            assert process.stdin
            process.stdin.close()
        yield processes


def finish(process: Process) -> list[int]:
    """Waits for a process to succeed, and returns the numbers that it printed."""
    assert process.stdout
    printed = process.stdout.read()
    assert process.wait() == 0
    return [int(line) for line in printed.split()]


def run(driver: Drivers, jobs: Iterable[Sequence[object]], **options: Any) -> list[list[int]]:
    """Runs the jobs at once, and returns what each printed. The last number is its conflicts."""
    with started(driver, jobs, **options) as processes:
        return [finish(process) for process in processes]


def peak_bytes(command: Sequence[object]) -> int:
    """Runs a command, and returns the most memory that it had at once."""
    # A child's peak starts at its parent's size, so a small process stands between.
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    words = [sys.executable, "-c", script, *map(str, command)]
    printed = subprocess.check_output(words, stdin=subprocess.DEVNULL)
    return int(printed.split()[-1]) * (1 if sys.platform == "darwin" else 1024)
