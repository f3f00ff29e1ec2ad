"""Builds Rust programs, and finds them wherever Cargo has put them."""

import json
import os
import subprocess
import sys
from pathlib import Path

from harness.work import ROOT

TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")


def build(*arguments: str, **env: str) -> dict[str, Path]:
    """Runs `cargo build`, and returns the programs by the names of their targets."""
    command = ["cargo", "build", "--message-format=json-render-diagnostics", *arguments]
    done = subprocess.run(
        command, cwd=ROOT, env={**os.environ, **env}, stdout=subprocess.PIPE, check=False
    )
    if done.returncode != 0:
        sys.exit(f"`cargo build {' '.join(arguments)}` failed")
    messages = map(json.loads, done.stdout.splitlines())
    return {m["target"]["name"]: Path(m["executable"]) for m in messages if m.get("executable")}


def hyperslab(*arguments: str, release: bool) -> dict[str, Path]:
    """Builds targets of the main package, with the features that the tests use."""
    return build("--all-features", f"--profile={'release' if release else 'dev'}", *arguments)


def tested_programs() -> dict[str, Path]:
    """Debug builds of the command line program and the examples."""
    # With the examples, features are those of `cargo test`, so nothing is compiled twice.
    return hyperslab("--bins", "--examples", release=False)
