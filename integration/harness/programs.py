"""Finds the test servers and a recent Python, and installs those that are missing, without root."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path

from harness.work import provide

MINIO_PACKAGE = "minio-server=2025.01.20.14.49.07"
AZURITE_PACKAGE = "azurite@3.37.0"
# Its dependencies are those of this day, so that a later release of one cannot break the tests.
AZURITE_DATE = "2026-12-25"
CONDA_HINT = "put micromamba, mamba or conda on PATH, so that it can come from conda-forge"


def minio() -> Path:
    """The MinIO server."""
    found = _present("HYPERSLAB_MINIO", "minio") or _from_conda(MINIO_PACKAGE, "minio", "bin/minio")
    return found or sys.exit(_missing("MinIO (`minio`)", "HYPERSLAB_MINIO"))


def nginx() -> Path:
    """The nginx server."""
    found = (
        _present("HYPERSLAB_NGINX", "nginx", "/usr/sbin/nginx")
        or _from_conda("nginx", "nginx", "sbin/nginx")
        or _nginx_from_debian()
    )
    return found or sys.exit(_missing("nginx", "HYPERSLAB_NGINX"))


def azurite() -> list[Path]:
    """The command of Azurite's blob service."""
    node = _node()

    def install(folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        env = {**os.environ, "PATH": f"{node.parent}{os.pathsep}{os.environ['PATH']}"}
        options = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock"]
        options += ["--loglevel=error", f"--before={AZURITE_DATE}", f"--prefix={folder}"]
        command = ["npm", "install", *options, AZURITE_PACKAGE]
        subprocess.run(command, env=env, stdout=sys.stderr, check=True)

    folder = provide("npm/azurite", f"{AZURITE_PACKAGE} {AZURITE_DATE}", install)
    return [node, folder / "node_modules/azurite/dist/src/blob/main.js"]


def _node() -> Path:
    if named := _present("HYPERSLAB_NODE"):
        return named
    probe = "process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)"
    if (path := shutil.which("node")) and shutil.which("npm") and _succeeds(path, "-e", probe):
        return Path(path)
    found = _from_conda("nodejs=22", "node", "bin/node")
    return found or sys.exit(_missing("Node 20 or later with `npm`", "HYPERSLAB_NODE"))


def python() -> Path:
    """A Python that the pinned packages support."""
    if named := _present("HYPERSLAB_PYTHON"):
        return named
    probe = "import ensurepip, sys; sys.exit(not (3, 12) <= sys.version_info < (3, 15))"
    for name in (sys.executable, "python3.13", "python3.12", "python3.14"):
        path = shutil.which(name)
        if path and _succeeds(path, "-c", probe):
            return Path(path)
    found = _from_conda("python=3.13", "python", "bin/python")
    return found or sys.exit(_missing("Python 3.12 to 3.14 with `venv`", "HYPERSLAB_PYTHON"))


def _missing(what: str, variable: str) -> str:
    return f"{what} is missing: put it on PATH, give its path in {variable}, or {CONDA_HINT}"


def _succeeds(*command: str) -> bool:
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


def _present(variable: str, *names: str) -> Path | None:
    if named := os.environ.get(variable):
        path = shutil.which(named) or sys.exit(f"{variable} is {named}, which is not a program")
        return Path(path).absolute()
    return next((Path(path) for path in map(shutil.which, names) if path), None)


def _from_conda(package: str, folder: str, program: str) -> Path | None:
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if conda is None:
        return None

    def install(prefix: Path) -> None:
        shutil.rmtree(prefix, ignore_errors=True)
        options = ["--quiet", "--yes", "--override-channels", "--channel", "conda-forge"]
        command = [conda, "create", *options, "--prefix", str(prefix), package]
        subprocess.run(command, stdout=sys.stderr, check=True)

    return provide(f"conda/{folder}", package, install) / program


def _nginx_from_debian() -> Path | None:
    # Which of the two holds the program depends on the release.
    packages = ["nginx", "nginx-light"]
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        return None

    def unpack(folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        download = ["apt-get", "download", *packages]
        if subprocess.run(download, cwd=folder, stdout=sys.stderr, check=False).returncode != 0:
            missing = _missing("nginx", "HYPERSLAB_NGINX")
            sys.exit(f"{missing}; or run `apt-get update`, since `{' '.join(download)}` failed")
        for archive in folder.glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", archive, folder], check=True)

    return provide("debian/nginx", " ".join(packages), unpack) / "usr/sbin/nginx"
