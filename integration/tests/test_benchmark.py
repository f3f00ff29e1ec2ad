"""The benchmark's times are worth something only if it notices wrong values."""

import shlex
import subprocess

import pytest

from benchmark.builds import Builds
from benchmark.contestants import CONTESTANTS, HYPERSLAB, Contestant
from benchmark.data import data_sets
from benchmark.measure import Entry, Result, Sample, Settings, measure
from benchmark.rows import ROWS
from harness.work import INTEGRATION

SAMPLE = '{"seconds": 1, "cpu": 1, "peak": 1, "crc": 0}'
NAMED_ROWS = {row.name: row for row in ROWS}
DATA = data_sets(tiny=True)


@pytest.mark.parametrize(
    "row", ["disk/read/volume_lz4", "disk/write/volume_lz4", "disk/write/shards"]
)
def test_a_runner_that_skips_the_work_fails_the_run(row: str) -> None:
    idler = shlex.join(["sh", "-c", f"echo '{SAMPLE}'"])
    command = [INTEGRATION / "bench", "--tiny", row, "-c", "hyperslab", "--under", idler]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert f"{row}: hyperslab gave wrong values" in done.stderr


@pytest.mark.parametrize("name", ["everyday/strings", "everyday/row-writes"])
def test_a_task_must_give_numpys_values(name: str) -> None:
    row = NAMED_ROWS[name]
    idler = Contestant("idler", "idler", lambda _: ["echo", SAMPLE], lambda *_: True)
    settings = Settings(Builds(release=False), DATA, [idler], rounds=1, repeats=1, wrapper=[])
    with pytest.raises(SystemExit, match="idler gave wrong values"):
        measure(Result(row, [Entry(idler, row, DATA[row.data])]), settings)


def test_the_ratio_is_the_median_of_the_rounds() -> None:
    row = NAMED_ROWS["disk/read/volume_lz4"]
    named = {contestant.name: contestant for contestant in CONTESTANTS}

    def entry(contestant: Contestant, *rounds: list[float]) -> Entry:
        samples = [[Sample(seconds, 0, None, 0) for seconds in times] for times in rounds]
        return Entry(contestant, row, DATA[row.data], samples)

    entries = [
        entry(HYPERSLAB, [1, 9], [4], [2]),
        entry(named["tensorstore"], [5], [9, 8], [7]),
        entry(named["zarr-fused"], [6], [9], [6]),
        entry(named["zarrs-sync"], [20]),
        entry(named["floor"], [1], [1], [1]),
    ]
    # The rounds give 5 / 1, 8 / 4 and 6 / 2.
    assert Result(row, entries).ratio == 3
