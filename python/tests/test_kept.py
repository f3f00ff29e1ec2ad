"""The programs that were written for earlier releases still work, and would notice a break."""

import subprocess
import sys
from pathlib import Path

import pytest

PROGRAMS = sorted(Path(__file__).parents[2].glob("tests/kept/programs/*/library.py"))


def run(program, folder, change=""):
    source = f"import hyperslab, runpy, sys\n{change}\nrunpy.run_path(sys.argv[1])"
    command = [sys.executable, "-c", source, program]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.parent.name)
def test_a_program_for_a_release_still_works(program, tmp_path):
    done = run(program, tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stdout == f"all of {program.parent.name} works\n"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("del hyperslab.Array.oindex", "no attribute 'oindex'"),
        ("hyperslab.Array.size = 0", "AssertionError"),
    ],
    ids=["member", "value"],
)
def test_the_program_notices_a_break(tmp_path, change, words):
    done = run(PROGRAMS[0], tmp_path, change)
    assert done.returncode == 1 and words in done.stderr
