"""Builds the Rust runners and the wheel on first use."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness import cargo, released, wheel
from harness.work import WORK

NATIVE = Path(__file__).with_name("native") / "Cargo.toml"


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
        return released.example("bench-runner", release=self.release)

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
