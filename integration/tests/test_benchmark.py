"""The benchmark's times are worth something only if it notices wrong values."""

import shlex
import subprocess

import pytest

from harness.work import INTEGRATION

SAMPLE = '{"seconds": 1, "cpu": 1, "peak": 1, "crc": 0}'


@pytest.mark.parametrize("row", ["disk/read/volume_lz4", "disk/write/volume_lz4"])
def test_a_runner_that_skips_the_work_fails_the_run(row):
    idler = shlex.join(["sh", "-c", f"echo '{SAMPLE}'"])
    command = [INTEGRATION / "bench", "--tiny", row, "-c", "hyperslab", "--under", idler]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert f"{row}: hyperslab gave wrong values" in done.stderr
