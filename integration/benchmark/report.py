"""Prints results as Markdown tables, which are aligned so that they read well in a terminal too."""

import os
import platform
import subprocess
import tomllib
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from benchmark.builds import NATIVE, RELEASED_COMMIT
from benchmark.contestants import BINDING, FLOOR, HYPERSLAB, RELEASED
from benchmark.measure import Entry, Result, Settings
from benchmark.rows import BINDING_LIMIT, GROWTH_LIMIT, MEMORY_LIMIT
from benchmark.stores import STORES
from benchmark.workloads import WORKLOADS, whole
from harness import programs
from harness.work import ROOT

ENTRY_COLUMNS = ["seconds", "CPU seconds", "peak MiB", "MiB beyond data"]
RELEASE_COLUMNS = [
    "seconds",
    "the release's",
    "change",
    "of the median",
    "of CPU seconds",
    "peak MiB",
    "the release's",
]
MISSED = " (missed)"


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def seconds(entry: Entry | None) -> str:
    return f"{entry.best.seconds:.3f}" if entry else ""


def mebibytes(count: int | None) -> str:
    return "" if count is None else str(count >> 20)


def cells(entry: Entry | None, result: Result) -> list[str]:
    """The values of `ENTRY_COLUMNS`."""
    if not entry:
        return [""] * len(ENTRY_COLUMNS)
    peak, beyond = mebibytes(entry.peak), mebibytes(entry.beyond)
    row, is_ours = result.row, entry.contestant is HYPERSLAB
    if is_ours and row.peak:
        peak += f" of {row.peak >> 20}{MISSED if (entry.peak or 0) > row.peak else ''}"
    elif is_ours and WORKLOADS[row.workload].regions is whole:
        beyond += MISSED if (entry.beyond or 0) > MEMORY_LIMIT else ""
    return [
        seconds(entry),
        f"{entry.best.cpu:.3f}",
        peak,
        "" if entry.contestant is FLOOR else beyond,
    ]


def title(result: Result) -> list[str]:
    row = result.row
    return [STORES[row.store].label, WORKLOADS[row.workload].label, f"`{row.data}`"]


def growth_of(ratio: float | None) -> str:
    return f"{1 / ratio - 1:+.0%}" if ratio else ""


def verdict(result: Result) -> list[str]:
    """The ratio and its target; for growth, the change in time per byte and its limit."""
    ratio, row = result.ratio, result.row
    missed = MISSED if ratio and ratio < row.target else ""
    if row.grown_from:
        return [growth_of(ratio), f"{GROWTH_LIMIT - 1:+.0%}{missed}"]
    return [f"{ratio:.2f}×", f"{row.target:.1f}×{missed}"] if ratio else ["", ""]


def from_python(result: Result) -> list[str]:
    """The seconds from Rust and from Python, their difference and its limit, if both ran."""
    rust, python = result.entry(HYPERSLAB), result.entry(BINDING)
    if not rust or not python:
        return []
    ratio = python.best.seconds / rust.best.seconds
    limit = f"{BINDING_LIMIT - 1:+.0%}{MISSED if ratio > BINDING_LIMIT else ''}"
    return [seconds(rust), seconds(python), f"{ratio - 1:+.0%}", limit]


def since_release(result: Result) -> list[str]:
    """The values of `RELEASE_COLUMNS`, if both builds ran."""
    now, then = result.entry(HYPERSLAB), result.entry(RELEASED)
    if not now or not then:
        return []
    ratios = [
        now.best.seconds / then.best.seconds,
        now.median_seconds / then.median_seconds,
        now.best.cpu / then.best.cpu,
    ]
    changes = [f"{ratio - 1:+.0%}" for ratio in ratios]
    return [seconds(now), seconds(then), *changes, mebibytes(now.peak), mebibytes(then.peak)]


def details(result: Result) -> str:
    """Every contestant of one row, the fastest first."""
    entries = sorted(result.entries, key=lambda entry: entry.best.seconds)
    rows = [
        [
            entry.contestant.label + (f", {entry.data.name}" if result.row.grown_from else ""),
            *cells(entry, result),
        ]
        for entry in entries
    ]
    heading = result.row.name
    if result.ratio:
        heading += ": {}, target {}".format(*verdict(result))
    if compared := since_release(result):
        heading += f"; {compared[2]} in time since the release"
    return f"{heading}\n\n{table(['', *ENTRY_COLUMNS], rows)}\n"


def summary(results: Sequence[Result]) -> str:
    """hyperslab against the fastest peer on each row, then itself: grown, from Python, released."""
    races, growth = [], []
    for result in results:
        rival = result.fastest_rival
        ours = [*title(result), *cells(result.entry(HYPERSLAB), result)]
        if result.row.grown_from:
            base = [f"`{result.row.grown_from}`", seconds(rival), *verdict(result)]
            floor = [seconds(result.entry(FLOOR)), growth_of(result.floor_ratio)]
            growth.append([*ours, *base, *floor])
        else:
            peer = [rival.contestant.label if rival else "", *cells(rival, result)[:3]]
            races.append([*ours, seconds(result.entry(FLOOR)), *peer, *verdict(result)])
    bound = [[*title(result), *times] for result in results if (times := from_python(result))]
    since = [[*title(result), *times] for result in results if (times := since_release(result))]
    columns = ["store", "workload", "data", *ENTRY_COLUMNS]
    peer = ["fastest peer", *(f"its {column}" for column in ENTRY_COLUMNS[:3])]
    base = ["grown from", "its seconds", "time per byte", "limit"]
    tables = [
        ([*columns, "floor", *peer, "ratio", "target"], races),
        ([*columns, *base, "floor", "its time per byte"], growth),
        ([*columns[:3], "seconds from Rust", "from Python", "difference", "limit"], bound),
        ([*columns[:3], *RELEASE_COLUMNS], since),
    ]
    return "\n\n".join(table(header, rows) for header, rows in tables if rows)


def markdown(results: Sequence[Result], more: Sequence[str], settings: Settings) -> str:
    """The summary, `more` tables, every contestant's seconds, and what they were measured with."""
    races = [result for result in results if not result.row.grown_from]
    contestants = [each for each in settings.contestants if any(r.entry(each) for r in races)]
    everyone = table(
        ["store", "workload", "data", *(each.label for each in contestants)],
        [[*title(race), *(seconds(race.entry(each)) for each in contestants)] for race in races],
    )
    method = f"The best of {settings.rounds} interleaved rounds of up to {settings.repeats} repeats"
    paragraphs = [
        summary(results),
        *more,
        "Seconds of every contestant:",
        everyone,
        f"{method}, from the page cache, on {hardware()}.",
        f"Versions: {', '.join(versions(results))}.",
    ]
    return "\n\n".join(paragraphs) + "\n"


def hardware() -> str:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    processor = _setting("/proc/cpuinfo", "model name\t: ", "\n") or platform.machine()
    huge_pages = _setting("/sys/kernel/mm/transparent_hugepage/enabled", "[", "]") or "never"
    return (
        f"{os.cpu_count()} cores of {processor} with {memory:.0f} GiB, "
        f"{platform.system()} {platform.release().partition('-')[0]}, huge pages `{huge_pages}`"
    )


def versions(results: Sequence[Result]) -> list[str]:
    ours = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]
    crates = tomllib.loads(NATIVE.with_suffix(".lock").read_text())["package"]
    packages = {
        "zarr-python": "zarr",
        "obstore": "obstore",
        "TensorStore": "tensorstore",
        "zarrs-python": "zarrs",
        "Dask": "dask",
        "NumPy": "numpy",
        "safetensors": "safetensors",
    }
    found = [
        f"hyperslab {ours['version']}",
        *(f"zarrs {crate['version']}" for crate in crates if crate["name"] == "zarrs"),
        *(f"{label} {version(package)}" for label, package in packages.items()),
        f"Python {platform.python_version()}",
        f"Rust {_word(1, 'rustc', '--version')}",
    ]
    if any(result.entry(RELEASED) for result in results):
        found.insert(1, f"its release at {RELEASED_COMMIT[:7]}")
    stores = {result.row.store for result in results}
    if "s3" in stores:
        found.append(f"MinIO {_word(2, programs.minio(), '--version')}")
    if "nginx" in stores:
        found.append(_word(2, programs.nginx(), "-v").replace("/", " "))
    return found


def _setting(file: str, before: str, after: str) -> str:
    text = Path(file).read_text() if Path(file).exists() else ""
    return text.partition(before)[2].partition(after)[0]


def _word(index: int, *command: str | Path) -> str:
    return subprocess.check_output(command, stderr=subprocess.STDOUT, text=True).split()[index]
