"""Builds the Rust runners and the wheel on first use."""

import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness import cargo, wheel
from harness.work import ROOT, WORK, provide

NATIVE = Path(__file__).with_name("native") / "Cargo.toml"
RELEASED_COMMIT = (ROOT / ".ci/released-commit").read_text().strip()


@dataclass
class Builds:
    release: bool
    """Off for tiny data, where times mean nothing and a debug build is far quicker."""

    @cached_property
    def hyperslab(self) -> Path:
        """A plain build, as a user would make it."""
        return cargo.hyperslab("--example=bench-runner", release=self.release)["bench-runner"]

    @cached_property
    def released(self) -> Path:
        """The same, from the commit that was released."""
        recipe = RELEASED_COMMIT + subprocess.check_output(["rustc", "-V"], cwd=ROOT, text=True)
        name = f"released/{'release' if self.release else 'debug'}/bench-runner"
        return provide(name, recipe, self._build_released)

    def _build_released(self, program: Path) -> None:
        with tempfile.TemporaryDirectory(dir=program.parent) as folder:
            archive = subprocess.check_output(["git", "archive", RELEASED_COMMIT], cwd=ROOT)
            subprocess.run(["tar", "-xf", "-", "-C", folder], input=archive, check=True)
            # The dependencies come from the checkout's target folder. There Cargo would take the
            # two trees for one, unless their versions and their runners' names differ.
            manifest = Path(folder, "Cargo.toml")
            text = manifest.read_text().replace('"bench-runner"', '"released-runner"')
            version = rf'version = "\1-commit{RELEASED_COMMIT}"'
            manifest.write_text(re.sub(r'(?m)^version = "(.*)"', version, text))
            places = [f"--manifest-path={manifest}", f"--target-dir={cargo.TARGET}"]
            built = cargo.hyperslab("--example=released-runner", *places, release=self.release)
            shutil.copy(built["released-runner"], program)

    @cached_property
    def python(self) -> Path:
        """A Python that has hyperslab's wheel."""
        return wheel.install(WORK / "python/wheel", release=self.release)

    @cached_property
    def server(self) -> Path:
        return cargo.hyperslab("--example=server", release=self.release)["server"]

    @cached_property
    def native(self) -> dict[str, Path]:
        """zarrs, the floor and the slow server, built for this CPU."""
        arguments = ["--locked", f"--manifest-path={NATIVE}"]
        if not self.release:
            # Beside the tests' build, whose dependencies are largely the same.
            return cargo.build(*arguments, f"--target-dir={cargo.TARGET}")
        flags = {"RUSTFLAGS": "-C target-cpu=native", "CFLAGS": "-march=native"}
        return cargo.build(*arguments, "--release", f"--target-dir={WORK / 'cargo'}", **flags)
