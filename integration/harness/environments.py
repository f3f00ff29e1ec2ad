"""The pinned Python environments. This runs before they exist, on the standard library alone."""

import os
import subprocess
import sys
from pathlib import Path

from harness import programs
from harness.work import INTEGRATION, provide


def environment(name: str) -> Path:
    """The Python of the environment that `requirements/<name>.txt` describes."""
    requirements = INTEGRATION / "requirements" / f"{name}.txt"

    def install(folder: Path) -> None:
        subprocess.run([programs.python(), "-m", "venv", folder], check=True)
        pip = [str(folder / "bin/python"), "-m", "pip", "install", "--quiet", "--no-compile"]
        subprocess.run([*pip, "--requirement", requirements], stdout=sys.stderr, check=True)

    return provide(f"python/{name}", requirements.read_text(), install) / "bin/python"


def main(command: list[str]) -> None:
    """Replaces this process with `command`, with the main environment first on PATH."""
    if not command:
        sys.exit("usage: integration/with-python COMMAND…")
    programs_folder = environment("zarr3").parent
    os.environ["HYPERSLAB_TEST_ZARR2_PYTHON"] = str(environment("zarr2"))
    os.environ["VIRTUAL_ENV"] = str(programs_folder.parent)
    os.environ["PATH"] = f"{programs_folder}{os.pathsep}{os.environ['PATH']}"
    os.environ["PYTHONPATH"] = str(INTEGRATION)
    # The packages are installed uncompiled. With this set, every process would compile them again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        sys.exit(f"cannot run {command[0]}: {error.strerror}")
