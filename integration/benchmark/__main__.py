"""Times hyperslab against other Zarr libraries, and checks that all give the same values."""

import argparse
import shlex
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from benchmark import chart, report, service
from benchmark.builds import Builds
from benchmark.contestants import CONTESTANTS, HYPERSLAB, Contestant
from benchmark.data import data_sets
from benchmark.measure import Result, Settings, enter, measure
from benchmark.rows import ROWS, Row
from benchmark.service import SERVICE_ROWS, ServiceRow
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
    add("--markdown", type=Path, metavar="FILE", help="write tables for users, without targets")
    add("--svg", type=Path, metavar="FILE", help="write a bar chart of the ratios")
    add("--list", action="store_true", help="list the chosen rows with their contestants")
    add("--prepare", action="store_true", help="build and generate what they need, and stop")
    return parser


def choose[T: Row | ServiceRow | Contestant](
    items: Sequence[T], patterns: Sequence[str]
) -> list[T]:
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
    every_row: list[Row | ServiceRow] = [*ROWS, *SERVICE_ROWS]
    chosen = choose(every_row, options.rows)
    rows = [row for row in ROWS if row in chosen]
    services = [row for row in SERVICE_ROWS if row in chosen and HYPERSLAB in settings.contestants]
    results = [Result(row, entries) for row in rows if (entries := enter(row, settings))]
    if not results and not services:
        command_line().error("none of these contestants can run these rows")
    if options.list:
        for result in results:
            print(f"{result.row.name:32}", *(entry.contestant.name for entry in result.entries))
        for row in services:
            print(f"{row.name:32}", HYPERSLAB.name)
        return

    for entry in (entry for result in results for entry in result.entries):
        entry.contestant.command(settings.builds)
        entry.data.path()
    for row in services:
        service.prepare(row, settings)
    if options.prepare:
        return

    with servers.run_folder() as folder:
        servers.shield(folder)
        for result in results:
            measure(result, settings)
            print(report.details(result), flush=True)
        in_service = service.measure(services, settings)
    if len(results) > 1:
        print(report.summary(results), end="\n\n")
    print(*service.report(in_service, limits=True))
    if options.markdown:
        page = report.markdown(results, service.report(in_service, limits=False), settings)
        options.markdown.write_text(page, encoding="utf-8")
    if options.svg and results:
        options.svg.write_text(chart.svg(results), encoding="utf-8")


main()
