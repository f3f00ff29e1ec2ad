"""Times hyperslab against other Zarr libraries, and checks that all give the same values."""

import argparse
import shlex
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from benchmark import chart, report
from benchmark.builds import Builds
from benchmark.contestants import CONTESTANTS, Contestant
from benchmark.data import data_sets
from benchmark.measure import Result, Settings, enter, measure
from benchmark.rows import ROWS, Row
from harness import servers


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def command_line() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="integration/bench", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", default=["*"], metavar="ROW", help="a pattern, such as 'disk/read/*'")
    add("-c", "--contestants", default="*", metavar="NAMES", help="patterns, joined by commas")
    add("--rounds", type=count, metavar="N", help="processes for each contestant (default 3)")
    add("--repeats", type=count, metavar="N", help="most timings in a process (default 3)")
    add("--tiny", action="store_true", help="tiny data and debug builds: only shows that it runs")
    add("--under", default="", metavar="COMMAND", help="run hyperslab under this, such as perf")
    add("--markdown", type=Path, metavar="FILE", help="write the tables, versions and hardware")
    add("--svg", type=Path, metavar="FILE", help="write a bar chart of the ratios")
    add("--list", action="store_true", help="list the chosen rows with their contestants")
    add("--prepare", action="store_true", help="build and generate what they need, and stop")
    return parser


def choose[T: (Row, Contestant)](items: Sequence[T], patterns: Sequence[str]) -> list[T]:
    for pattern in patterns:
        if not any(fnmatchcase(item.name, pattern) for item in items):
            command_line().error(f"nothing matches {pattern!r}; --list shows the names")
    return [item for item in items if any(fnmatchcase(item.name, each) for each in patterns)]


def main() -> None:
    options = command_line().parse_args()
    usual = 1 if options.tiny else 3
    settings = Settings(
        builds=Builds(release=not options.tiny),
        data_sets=data_sets(tiny=options.tiny),
        contestants=choose(CONTESTANTS, options.contestants.split(",")),
        rounds=options.rounds or usual,
        repeats=options.repeats or usual,
        wrapper=shlex.split(options.under),
    )
    rows = choose(ROWS, options.rows)
    results = [Result(row, entries) for row in rows if (entries := enter(row, settings))]
    if not results:
        command_line().error("none of these contestants can run these rows")
    if options.list:
        for result in results:
            print(f"{result.row.name:32}", *(entry.contestant.name for entry in result.entries))
        return

    for entry in (entry for result in results for entry in result.entries):
        entry.contestant.command(settings.builds)
        entry.data.path()
    if options.prepare:
        return

    with servers.run_folder() as folder:
        servers.shield(folder)
        for result in results:
            measure(result, settings)
            print(report.details(result), flush=True)
    if len(results) > 1:
        print(report.summary(results))
    if options.markdown:
        options.markdown.write_text(report.markdown(results, settings), encoding="utf-8")
    if options.svg:
        options.svg.write_text(chart.svg(results), encoding="utf-8")


main()
