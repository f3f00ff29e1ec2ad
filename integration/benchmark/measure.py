"""Measures one row: interleaves its contestants, each in a fresh process, and checks the results.

A runner reads its job as JSON from standard input. For each of the job's `places` it opens the
array there, times the work and prints a `Sample`, until the work has taken `patience` seconds.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from math import inf
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmark.builds import Builds
from benchmark.checksum import checksum
from benchmark.contestants import BINDING, FLOOR, RELEASED, Contestant, ours
from benchmark.data import REFERENCES, ArrayData, Data
from benchmark.rows import Row
from benchmark.runners.peers import TensorStore
from benchmark.stores import STORES, Site
from benchmark.workloads import WORKLOADS, Expected, Workload
from harness.work import WORK

PATIENCE_SECONDS = 1.5
TIMEOUT_SECONDS = 600
FSYNC_REQUESTS = 16
TINY_SCALE = 0.02
"""The share of its indices that a task draws on tiny data."""
HOPELESS = 2.0
"""A peer this many times slower than the fastest sits out the row's later rounds."""


@dataclass(frozen=True)
class Settings:
    builds: Builds
    data_sets: dict[str, Data]
    contestants: Sequence[Contestant]
    rounds: int
    repeats: int
    wrapper: Sequence[str]
    """A command that hyperslab's runner runs under, such as a profiler."""


@dataclass(frozen=True)
class Sample:
    seconds: float
    cpu: float
    peak: int | None
    """The most bytes that the process has had resident."""
    crc: int
    before: int | None = None
    """The bytes that it had resident when the work began. Only Python's runner tells."""


@dataclass
class Entry:
    """A contestant on a row, or on its base, with its samples."""

    contestant: Contestant
    row: Row
    data: Data
    rounds: list[list[Sample]] = field(default_factory=list)
    expected: Expected = field(init=False)

    @property
    def samples(self) -> list[Sample]:
        return [sample for samples in self.rounds for sample in samples]

    @property
    def best(self) -> Sample:
        return min(self.samples, key=lambda sample: sample.seconds)

    @property
    def round_seconds(self) -> list[float]:
        """The best time of each round that it ran."""
        return [min(sample.seconds for sample in samples) for samples in self.rounds]

    @property
    def median_seconds(self) -> float:
        return median(sample.seconds for sample in self.samples)

    @property
    def peak(self) -> int | None:
        return max((sample.peak for sample in self.samples if sample.peak), default=None)

    @property
    def beyond(self) -> int | None:
        """Peak memory beyond the output or input, and on Python's rows beyond what was there."""
        peak = self.peak
        if peak and self.row.suite != "engine":
            peak = max((sample.peak or 0) - (sample.before or 0) for sample in self.samples)
        return peak and max(peak - self.expected.payload, 0)


@dataclass(frozen=True)
class Result:
    row: Row
    entries: list[Entry]

    def entry(self, contestant: Contestant) -> Entry | None:
        return next((entry for entry in self.entries if entry.contestant is contestant), None)

    @property
    def ours(self) -> Entry | None:
        return self.entry(ours(self.row))

    @property
    def rivals(self) -> list[Entry]:
        others = [entry for entry in self.entries if entry is not self.ours]
        if self.row.grown_from:
            return [entry for entry in others if entry.contestant is ours(self.row)]
        return [entry for entry in others if entry.contestant not in (FLOOR, BINDING, RELEASED)]

    @property
    def fastest_rival(self) -> Entry | None:
        return min(self.rivals, key=lambda entry: entry.best.seconds, default=None)

    @property
    def ratio(self) -> float | None:
        """The fastest rival's time over hyperslab's, for as many bytes: the rounds' median."""
        return self._ratio(self.ours, self.rivals)

    @property
    def floor_ratio(self) -> float | None:
        """On a row of growth, the same ratio for the floor against itself."""
        floors = [entry for entry in self.entries if entry.contestant is FLOOR]
        return self._ratio(self.entry(FLOOR), floors[1:])

    def _ratio(self, entry: Entry | None, rivals: list[Entry]) -> float | None:
        if not entry or not rivals:
            return None
        scale = entry.expected.payload / rivals[0].expected.payload if self.row.grown_from else 1
        rounds = zip_longest(*(rival.round_seconds for rival in rivals), fillvalue=inf)
        pairs = zip(rounds, entry.round_seconds, strict=True)
        return scale * median(min(theirs) / seconds for theirs, seconds in pairs)


def enter(row: Row, settings: Settings) -> list[Entry]:
    """The chosen contestants that can run the row."""
    able = [
        each for each in settings.contestants if each.can_run(row, settings.data_sets[row.data])
    ]
    pairs = [(each, row) for each in able]
    if row.grown_from:
        chosen = [each for each in (ours(row), FLOOR) if each in able]
        pairs = [(each, size) for each in chosen for size in (row, row.base) if ours(row) in able]
        if pairs and RELEASED in able:
            pairs.append((RELEASED, row))
    return [Entry(each, size, settings.data_sets[size.data]) for each, size in pairs]


def measure(result: Result, settings: Settings) -> None:
    """Fills the entries with samples. A wrong checksum ends the program."""
    # Writes go beside the data, since the system's temporary folder may be in memory.
    with (
        tempfile.TemporaryDirectory(prefix="scratch-", dir=WORK) as scratch,
        STORES[result.row.store].start(Path(scratch), settings.builds) as site,
    ):
        sizes = {entry.row: entry.data for entry in result.entries}
        heats = {row: Heat(row, data, site, settings) for row, data in sizes.items()}
        for entry in result.entries:
            entry.expected = heats[entry.row].expected
        running = result.entries
        for _ in range(settings.rounds):
            for entry in running:
                entry.rounds.append(heats[entry.row].run(entry.contestant))
            if fastest := result.fastest_rival:
                limit = HOPELESS * fastest.best.seconds
                running = [e for e in running if e not in result.rivals or e.best.seconds <= limit]
            # Nobody always follows the same contestant.
            running = running[::-1]


class Heat:
    """One workload on one data set in a running store."""

    def __init__(self, row: Row, data: Data, site: Site, settings: Settings) -> None:
        self.row, self.data, self.site, self.settings = row, data, site, settings
        self.workload: Workload = WORKLOADS[row.workload]
        self.job: dict[str, Any] = {
            **self.workload.describe(data),
            "requests": FSYNC_REQUESTS if self.workload.fsync else STORES[row.store].requests,
            # A virtual machine is slow to hand out gigabytes the first time.
            "patience": PATIENCE_SECONDS * (4 if row.grown_from else 1),
            "scale": row.scale * (1 if settings.builds.release else TINY_SCALE),
        }
        self.expected = self.workload.expected(data, self.job)
        if self.workload.action != "write":
            load_into_page_cache(data.path())
            self.source = site.publish(data.path())
            if data.format == "references":
                self.source += f"/{REFERENCES}"

    def run(self, contestant: Contestant) -> list[Sample]:
        if self.workload.action == "write":
            return self._write(contestant)
        if self.workload.is_copy:
            return self._copy(contestant)
        if self.job["writes"]:
            return self._edit(contestant)
        samples = self._spawn(contestant, [self.source] * self.settings.repeats)
        # The floor leaves chunks in their stored order, and checks only their sizes.
        if contestant is not FLOOR:
            self._check(contestant, {sample.crc for sample in samples})
        return samples

    def _write(self, contestant: Contestant) -> list[Sample]:
        """Each repeat fills a new, empty array. The first is read back."""
        folders = [self.site.scratch / uuid.uuid4().hex for _ in range(self.settings.repeats)]
        metadata = "zarr.json" if self.data.zarr_format == 3 else ".zarray"
        for folder in folders:
            folder.mkdir()
            shutil.copy(self.data.path() / metadata, folder)
        places = list(map(self.site.publish, folders))
        if self.workload.fsync:
            os.sync()
        samples = self._spawn(contestant, places)
        reader = TensorStore(self.job)
        self._check(contestant, {checksum([reader.read(reader.open(places[0]), ())])})
        empty_files(folders)
        return samples

    def _edit(self, contestant: Contestant) -> list[Sample]:
        """Each process changes a copy of its own, so none finds the values already there."""
        folder = shutil.copytree(self.data.path(), self.site.scratch / uuid.uuid4().hex)
        samples = self._spawn(contestant, [self.site.publish(folder)] * self.settings.repeats)
        self._check(contestant, {sample.crc for sample in samples})
        empty_files([folder])
        return samples

    def _copy(self, contestant: Contestant) -> list[Sample]:
        """Each repeat makes a new array or file. The first is read back."""
        exports = self.workload.action == "export"
        with tempfile.TemporaryDirectory(dir=self.site.scratch) as folder:
            extension = "npy" if exports else "zarr"
            places = [f"{folder}/{n}.{extension}" for n in range(self.settings.repeats)]
            samples = self._spawn(contestant, places)
            if exports:
                values = np.load(places[0], mmap_mode="r")
            else:
                reader = TensorStore(self.job)
                array = reader.open(places[0])
                if list(array.chunk_layout.read_chunk.shape) != self.job["chunks"]:
                    sys.exit(f"{self.row.name}: {contestant.name} wrote other chunks")
                values = reader.read(array, ())
            self._check(contestant, {checksum([values])})
        return samples

    def _spawn(self, contestant: Contestant, places: list[str]) -> list[Sample]:
        job = {**self.job, "places": places}
        if contestant is FLOOR and isinstance(self.data, ArrayData):
            job |= self.workload.describe_for_floor(self.data)
            job["places"] = list(map(self.site.unsigned, places))
        wrapper = self.settings.wrapper if contestant is ours(self.row) else []
        # zarrs' sync API has one request in flight for each of Rayon's threads.
        threads = {"RAYON_NUM_THREADS": str(job["requests"])} if job["requests"] else {}
        done = subprocess.run(
            [*wrapper, *contestant.command(self.settings.builds)],
            input=json.dumps(job).encode(),
            stdout=subprocess.PIPE,
            env={**os.environ, **self.site.variables, **threads},
            timeout=TIMEOUT_SECONDS,
            check=False,
        )
        if done.returncode != 0:
            sys.exit(f"{self.row.name}: {contestant.name} failed with status {done.returncode}")
        return [Sample(**json.loads(line)) for line in done.stdout.splitlines()]

    def _check(self, contestant: Contestant, checksums: set[int]) -> None:
        crc = self.expected.crc
        if checksums != {crc}:
            sys.exit(
                f"{self.row.name}: {contestant.name} gave wrong values: "
                f"the checksum is {crc}, not {sorted(checksums - {crc})}"
            )


def empty_files(folders: list[Path]) -> None:
    """Deleting waits for the row's end: ext4 is slow to create files just after many have gone."""
    for file in (file for folder in folders for file in folder.rglob("*") if file.is_file()):
        os.truncate(file, 0)


def load_into_page_cache(path: Path) -> None:
    for file in filter(Path.is_file, [path, *path.rglob("*")]):
        file.read_bytes()
