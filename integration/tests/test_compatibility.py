"""What was released still works, and each check of that fails on a planted break."""

import os
import shutil
import subprocess

import pytest

from harness.work import ROOT

SCRIPTS = sorted(ROOT.glob("tests/kept/programs/*/commands.sh"))


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


@pytest.fixture
def run_script(binary, tmp_path):
    """Runs a kept script. Its `hyperslab` is a line of shell, in which `$real` is the program."""

    def run_with(script, line):
        wrapper = tmp_path / "bin/hyperslab"
        wrapper.parent.mkdir()
        wrapper.write_text(f"#!/usr/bin/env bash\nset -o pipefail\nreal='{binary}'\n{line}\n")
        wrapper.chmod(0o755)
        path = f"{wrapper.parent}{os.pathsep}{os.environ['PATH']}"
        return run(script, cwd=tmp_path, env={**os.environ, "PATH": path})

    return run_with


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.parent.name)
def test_a_script_for_a_release_still_works(run_script, script):
    done = run_script(script, 'exec "$real" "$@"')
    assert done.returncode == 0, done.stderr
    assert done.stdout == f"all of {script.parent.name} works\n"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('exec "$real" "${@/--size/--sizes}"', "info --size"),
        ('"$real" "$@" | sed s/data_type/dtype/', '"dtype"'),
        ('"$real" "$@" || exit 3', "exit status 3"),
    ],
    ids=["flag", "member", "status"],
)
def test_the_script_notices_a_break(run_script, line, words):
    done = run_script(SCRIPTS[0], line)
    assert done.returncode == 1 and words in done.stderr


def test_the_quickstart_writes_and_reads(programs):
    assert "day 0: [300.00, 300.30, 300.60, 300.89]" in run(programs["quickstart"]).stdout
    done = run(programs["quickstart"], ROOT / "tests/kept/stores/0.1.0/grid.npy")
    assert "uint16 [40, 12], corner [0.0, 1.0, 0.0, 1.0]" in done.stdout


@pytest.fixture
def clone(tmp_path):
    """A clone with the files that .ci/compatibility reads, as they are in the working tree."""
    subprocess.run(["git", "clone", "--quiet", "--shared", ROOT, tmp_path], check=True)
    for folder in ".ci", "docs", "examples", "tests/kept/programs":
        shutil.copytree(ROOT / folder, tmp_path / folder, dirs_exist_ok=True)
    return tmp_path


@pytest.mark.parametrize(
    ("file", "change", "words"),
    [
        (".ci/released-commit", lambda _: "1" * 40, "cannot be found"),
        ("docs/api.txt", lambda text: text.replace("pub use hyperslab::f16\n", ""), "::f16"),
        ("docs/api.txt", lambda text: text.replace("Suffix(u64)", "Suffix(u32)"), "Suffix(u64)"),
        ("examples/quickstart.rs", lambda text: text + "\n", "quickstart.rs"),
        ("examples/dask_cluster.py", lambda text: text + "\n", "dask_cluster.py"),
        ("tests/kept/programs/0.1.0/examples/workers.rs", lambda text: text[1:], "workers.rs"),
    ],
    ids=["commit", "removed", "changed", "rust", "python", "kept"],
)
def test_the_comparison_with_the_release_notices_a_break(clone, file, change, words):
    (clone / file).write_text(change((clone / file).read_text()))
    done = run(clone / ".ci/compatibility")
    assert done.returncode == 1 and words in done.stderr


def test_additions_and_private_moves_are_no_break(clone):
    listing = clone / "docs/api.txt"
    moved = listing.read_text().replace("::sealed::", "::moved::sealed::")
    listing.write_text(f"pub fn hyperslab::new()\n{moved}")
    (clone / "examples/new.rs").touch()
    subprocess.run(["git", "add", "examples"], cwd=clone, check=True)
    done = run(clone / ".ci/compatibility")
    assert done.returncode == 0, done.stderr
