"""Builds programs from the commit that was released."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import cargo
from harness.work import ROOT, provide

COMMIT = (ROOT / ".ci/released-commit").read_text().strip()


def example(name: str, *, release: bool) -> Path:
    """One of the examples that its manifest names."""

    def build(program: Path) -> None:
        with tempfile.TemporaryDirectory(dir=program.parent) as folder:
            archive = subprocess.check_output(["git", "archive", COMMIT], cwd=ROOT)
            subprocess.run(["tar", "-xf", "-", "-C", folder], input=archive, check=True)
            # The dependencies come from the checkout's target folder. There Cargo would take the
            # two trees for one, unless their versions and their programs' names differ.
            manifest, own = Path(folder, "Cargo.toml"), f"released-{name}"
            text = manifest.read_text().replace(f'"{name}"', f'"{own}"')
            version = rf'version = "\1-commit{COMMIT}"'
            manifest.write_text(re.sub(r'(?m)^version = "(.*)"', version, text))
            places = [f"--manifest-path={manifest}", f"--target-dir={cargo.TARGET}"]
            shutil.copy(cargo.hyperslab(f"--example={own}", *places, release=release)[own], program)

    recipe = COMMIT + subprocess.check_output(["rustc", "-V"], cwd=ROOT, text=True)
    return provide(f"released/{'release' if release else 'debug'}/{name}", recipe, build)
