"""Builds the Python wheel, installs it in a fresh environment, and runs its tests there.

Usage: integration/with-servers python -m harness.wheel [--release] [ARGUMENTS OF pytest]
"""

import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

from harness.work import ROOT

PACKAGE = ROOT / "python"


def install(folder: Path, *, release: bool) -> Path:
    """Makes `folder` an environment with a new wheel in it, and returns its Python."""
    venv.create(folder, clear=True, symlinks=True)
    python, wheels = folder / "bin/python", folder / "wheels"
    build = ["maturin", "build", "--locked", f"--profile={'release' if release else 'dev'}"]
    subprocess.run([*build, "--out", str(wheels)], cwd=PACKAGE, stdout=sys.stderr, check=True)
    # NumPy and the peers are borrowed from this environment, to save a second download.
    packages = Path(sysconfig.get_path("purelib", vars={"base": str(folder)}))
    (packages / "pinned.pth").write_text(sysconfig.get_path("purelib"))
    pip = [sys.executable, "-m", "pip", "--python", str(python), "install", "--quiet", "--no-index"]
    subprocess.run([*pip, *wheels.glob("*.whl")], stdout=sys.stderr, check=True)
    return python


def main(arguments: list[str]) -> int:
    """Runs pytest outside the checkout. Paths among its arguments must be absolute."""
    release = arguments[:1] == ["--release"]
    with tempfile.TemporaryDirectory(prefix="hyperslab-wheel-") as folder:
        python = install(Path(folder), release=release)
        pytest = [str(python), "-m", "pytest", str(PACKAGE / "tests"), *arguments[release:]]
        return subprocess.run(pytest, cwd=folder, check=False).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
