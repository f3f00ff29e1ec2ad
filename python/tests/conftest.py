"""Run these with `integration/with-servers python -m harness.wheel`."""

import itertools
import os
import subprocess
import sys
import textwrap
import uuid
from pathlib import Path

import pytest

import hyperslab

collect_ignore = [] if os.environ.get("HYPERSLAB_CORPUS") else ["test_corpus.py"]


def setting(name):
    return os.environ.get(name) or pytest.fail(f"{name} is not set: use integration/with-servers")


@pytest.fixture
def s3_url():
    return f"s3://{setting('HYPERSLAB_TEST_S3_BUCKET')}/{uuid.uuid4().hex}"


@pytest.fixture
def served():
    """A path that does not exist yet, and the URL at which nginx will serve it."""
    name = uuid.uuid4().hex
    folder, url = setting("HYPERSLAB_TEST_HTTP_DIR"), setting("HYPERSLAB_TEST_HTTP_URL")
    return Path(folder, name), f"{url}/{name}"


@pytest.fixture
def create(tmp_path):
    """`hyperslab.create` at a new path."""
    paths = (tmp_path / f"{number}.zarr" for number in itertools.count())
    return lambda *args, **more: hyperslab.create(next(paths), *args, fsync=False, **more)


@pytest.fixture
def script():
    """Runs source code in a new interpreter, which must succeed in silence. Gives its output."""

    def run(source, *arguments):
        command = [sys.executable, "-W", "ignore", "-c", textwrap.dedent(source), *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=240, check=False)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.strip()

    return run


@pytest.fixture
def weather():
    """A dataset with most of what xarray can encode. Its `packed` has quarters of a unit."""
    import numpy as np
    import xarray as xr

    cube = np.random.default_rng(0).integers(-400, 400, (6, 5, 7)) / 4
    cube[0, 0, 0] = cube[4, 1, 1] = np.nan
    times = np.datetime64("2026-01-01", "ns") + np.array([0, 24, 48, 54, 60, 61], "m8[h]")
    axes = ("time", "y", "x")
    return xr.Dataset(
        {
            "t2m": (axes, cube.astype("f4"), {"units": "K"}),
            "packed": (axes, cube),
            "count": ("time", np.arange(6)),
            "flag": (("y", "time"), cube[:, :, 0].T > 0),
            "note": ("time", np.array(["", "a", "é", "bb", "c", "longer"], object)),
            "height": ("y", np.arange(5.0)),
            "title": ((), "text"),
        },
        {"time": times, "y": list("abcde"), "x": np.arange(7) * 0.1, "lon": (axes[1:], cube[1])},
        {"history": "none", "nested": {"a": [1, None]}},
    )
