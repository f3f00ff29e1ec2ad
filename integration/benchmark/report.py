"""Prints results as Markdown tables, which are aligned so that they read well in a terminal too."""

import os
import platform
import subprocess
import tomllib
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from statistics import median

from benchmark.builds import NATIVE
from benchmark.contestants import BINDING, FLOOR, HYPERSLAB, RELEASED, ours
from benchmark.measure import Entry, Result, Settings
from benchmark.rows import BINDING_LIMIT, GROWTH_LIMIT, MEMORY_LIMIT, Row
from benchmark.stores import STORES
from benchmark.workloads import WORKLOADS, whole
from harness import programs, released
from harness.work import INTEGRATION, ROOT

TITLE_COLUMNS = ["store", "workload", "data"]
ENTRY_COLUMNS = ["seconds", "CPU seconds", "peak MiB", "MiB beyond data"]
BINDING_COLUMNS = ["seconds from Rust", "from Python", "difference"]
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
    return f"{entry.best.seconds:.{3 if entry.best.seconds >= 0.01 else 4}f}" if entry else ""


def mebibytes(count: int | None) -> str:
    return "" if count is None else str(count >> 20)


def cells(entry: Entry | None, result: Result) -> list[str]:
    """The values of `ENTRY_COLUMNS`."""
    if not entry:
        return [""] * len(ENTRY_COLUMNS)
    peak, beyond = mebibytes(entry.peak), mebibytes(entry.beyond)
    row, is_ours = result.row, entry.contestant is ours(result.row)
    excess = MISSED if (entry.beyond or 0) > MEMORY_LIMIT else ""
    if is_ours and row.peak:
        peak += f" of {row.peak >> 20}{MISSED if (entry.peak or 0) > row.peak else ''}"
    elif is_ours and row.suite == "memory":
        beyond += f" of {MEMORY_LIMIT >> 20}{excess}"
    elif is_ours and row.suite == "engine" and WORKLOADS[row.workload].regions is whole:
        beyond += excess
    return [
        seconds(entry),
        f"{entry.best.cpu:.3f}",
        peak,
        "" if entry.contestant is FLOOR else beyond,
    ]


def title(result: Result) -> list[str]:
    row = result.row
    caller = {"engine": "", "pipeline": ", zarr-python"}.get(row.suite, ", Python")
    return [
        STORES[row.store].label + caller,
        WORKLOADS[row.workload].label + times(row),
        f"`{row.data}`",
    ]


def times(row: Row) -> str:
    return f" × {row.scale}" if row.scale > 1 else ""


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


def per_call(result: Result) -> list[str]:
    """The microseconds of a call, at the median of the rounds, and their limit, if it has one."""
    entry, limit = result.ours, result.row.microseconds
    if not entry or not limit:
        return []
    each = median(entry.round_seconds) / entry.expected.outputs * 1e6
    return [f"{each:.1f}", f"{limit:g}{MISSED if each > limit else ''}"]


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
            entry.contestant.label
            + (f", {entry.data.name}{times(entry.row)}" if result.row.grown_from else ""),
            *cells(entry, result),
        ]
        for entry in entries
    ]
    heading = result.row.name
    if result.ratio:
        heading += ": {}, target {}".format(*verdict(result))
    if call := per_call(result):
        heading += ": {} µs a call, limit {}".format(*call)
    if compared := since_release(result):
        heading += f"; {compared[2]} in time since the release"
    return f"{heading}\n\n{table(['', *ENTRY_COLUMNS], rows)}\n"


def section(
    results: Sequence[Result], columns: Sequence[str], values: Callable[[Result], list[str]]
) -> list[str]:
    """A table of the results that have values, if any has."""
    rows = [[*title(result), *found] for result in results if (found := values(result))]
    return [table([*TITLE_COLUMNS, *columns], rows)] if rows else []


def summary(results: Sequence[Result]) -> str:
    """For the terminal: every figure of hyperslab's, with its target or limit."""

    def race(result: Result) -> list[str]:
        rival = result.fastest_rival
        peer = [rival.contestant.label if rival else "", *cells(rival, result)[:3]]
        return [*cells(result.ours, result), seconds(result.entry(FLOOR)), *peer, *verdict(result)]

    def growth(result: Result) -> list[str]:
        base = [f"`{result.row.grown_from}`", seconds(result.fastest_rival), *verdict(result)]
        floor = [seconds(result.entry(FLOOR)), growth_of(result.floor_ratio)]
        return [*cells(result.ours, result), *base, *floor]

    races = [result for result in results if not result.row.grown_from]
    grown = [result for result in results if result.row.grown_from]
    peer = ["fastest peer", *(f"its {column}" for column in ENTRY_COLUMNS[:3])]
    base = ["grown from", "its seconds", "time per byte", "limit"]
    tables = [
        *section(races, [*ENTRY_COLUMNS, "floor", *peer, "ratio", "target"], race),
        *section(grown, [*ENTRY_COLUMNS, *base, "floor", "its time per byte"], growth),
        *section(results, ["µs a call", "limit"], per_call),
        *section(results, [*BINDING_COLUMNS, "limit"], from_python),
        *section(results, RELEASE_COLUMNS, since_release),
    ]
    return "\n\n".join(tables)


def markdown(results: Sequence[Result], more: Sequence[str], settings: Settings) -> str:
    """For users: narrow tables without targets, `more` tables, and what they were measured with."""

    def own(result: Result) -> list[str]:
        return [seconds(result.ours), mebibytes(result.ours.beyond if result.ours else None)]

    def race(result: Result) -> list[str]:
        rival, ratio = result.fastest_rival, result.ratio
        peer = [rival.contestant.label if rival else "", seconds(rival)]
        return [*own(result), *peer, f"{ratio:.2f}×" if ratio else ""]

    def growth(result: Result) -> list[str]:
        return [*own(result), seconds(result.fastest_rival), growth_of(result.ratio)]

    races = [result for result in results if not result.row.grown_from]
    grown = [result for result in results if result.row.grown_from]
    own_columns = ["seconds", "MiB beyond data"]
    race_columns = [*own_columns, "fastest peer", "its seconds", "ratio"]
    paragraphs = [
        *section([each for each in races if each.row.suite == "engine"], race_columns, race),
        *section([each for each in races if each.row.suite != "engine"], race_columns, race),
        *section(grown, [*own_columns, "seconds at a tenth", "time per byte"], growth),
        *section(results, ["µs a call"], lambda result: per_call(result)[:1]),
        *section(results, BINDING_COLUMNS, lambda result: from_python(result)[:3]),
        *section(results, RELEASE_COLUMNS[:3], lambda result: since_release(result)[:3]),
        *more,
        f"Seconds are the best of {settings.rounds} interleaved rounds of up to {settings.repeats} "
        "repeats. A ratio is the median, over the rounds, of the fastest peer's best time in a "
        "round over hyperslab's in that round, so it may differ from the quotient of the seconds.",
        f"Measured from the page cache, on {hardware()}.",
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
        found.insert(1, f"its release at {released.COMMIT[:7]}")
    if any(entry.contestant.name == "zarr2" for result in results for entry in result.entries):
        pins = (INTEGRATION / "requirements/zarr2.txt").read_text().splitlines()
        found += [pin.replace("zarr==", "zarr-python ") for pin in pins if pin.startswith("zarr==")]
    stores = {result.row.store for result in results}
    if "s3" in stores:
        found.append(f"MinIO {_word(2, programs.minio(), '--version')}")
    if stores & {"nginx", "https"}:
        found.append(_word(2, programs.nginx(), "-v").replace("/", " "))
    return found


def _setting(file: str, before: str, after: str) -> str:
    text = Path(file).read_text() if Path(file).exists() else ""
    return text.partition(before)[2].partition(after)[0]


def _word(index: int, *command: str | Path) -> str:
    return subprocess.check_output(command, stderr=subprocess.STDOUT, text=True).split()[index]
