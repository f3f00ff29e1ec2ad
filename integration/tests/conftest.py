"""Fixtures for tests against real servers. Run them with `integration/with-servers pytest`."""

import json
import os
import subprocess
import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import buckets, cargo, servers


def setting(name):
    return os.environ.get(name) or pytest.fail(f"{name} is not set: use integration/with-servers")


@dataclass(frozen=True)
class S3Folder:
    """An unused prefix in a bucket."""

    endpoint: str
    bucket: str
    prefix: str

    @property
    def url(self):
        return f"s3://{self.bucket}/{self.prefix}"


@dataclass(frozen=True)
class HttpFolder:
    """An empty folder, which nginx serves at `url`."""

    path: Path
    url: str


@pytest.fixture(scope="session")
def programs():
    """Fresh debug builds of the command line program and the examples, by name."""
    return cargo.tested_programs()


@pytest.fixture(scope="session")
def driver(programs):
    return programs["driver"]


@pytest.fixture(scope="session")
def run_steps(driver):
    """Runs steps through the Rust API, all in one process. `driver/peers.rs` lists them."""

    def run(*steps):
        subprocess.run([driver, "steps"], input=json.dumps(steps).encode(), check=True)

    return run


@pytest.fixture(scope="session")
def binary(request):
    """The command line program: the one in HYPERSLAB_TEST_BINARY, or a fresh debug build."""
    if named := os.environ.get("HYPERSLAB_TEST_BINARY"):
        return Path(named).resolve()
    return request.getfixturevalue("programs")["hyperslab"]


@pytest.fixture(scope="session")
def hyperslab(binary):
    """Runs the command line program, checks its exit status, and returns the finished process."""

    def run(*arguments, status=0, **options):
        command = [binary, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, check=False, **options)
        assert done.returncode == status, done.stderr.decode(errors="replace")
        return done

    return run


@pytest.fixture(scope="session")
def zarr2_python():
    """A Python that has zarr-python 2, NumPy and s3fs."""
    return Path(setting("HYPERSLAB_TEST_ZARR2_PYTHON"))


def s3_folder_in(bucket_variable):
    endpoint = setting("HYPERSLAB_TEST_S3_ENDPOINT")
    return S3Folder(endpoint, setting(bucket_variable), uuid.uuid4().hex)


@pytest.fixture
def s3_folder():
    return s3_folder_in("HYPERSLAB_TEST_S3_BUCKET")


@pytest.fixture(scope="module")
def azurite():
    """The URL of Azurite's account, at which `az://` points meanwhile.

    It serves one module only, since it stalls to collect garbage once it has run for ten minutes.
    """
    with servers.azurite() as endpoint:
        yield endpoint


@pytest.fixture(params=["disk", "s3"])
def writable(request, tmp_path):
    """The path or URL of an unused place: on disk and S3, or on "gs" and "az" if a test says so."""
    if request.param == "disk":
        return str(tmp_path / "data.zarr")
    if request.param == "az":
        request.getfixturevalue("azurite")
    if request.param in ("gs", "az"):
        buckets.register()
        return f"{request.param}://hyperslab/{uuid.uuid4().hex}"
    return request.getfixturevalue("s3_folder").url


@pytest.fixture(params=["v2", "v3", "shards"])
def layout(request):
    """zarr-python's settings for objects of one shape: chunks, or else shards of such chunks."""

    def settings(objects, chunks):
        if request.param == "shards":
            return {"zarr_format": 3, "chunks": chunks, "shards": objects}
        return {"zarr_format": int(request.param[1]), "chunks": objects}

    return settings


@pytest.fixture
def public_s3_folder():
    return s3_folder_in("HYPERSLAB_TEST_S3_PUBLIC_BUCKET")


@pytest.fixture
def http_folder():
    path = Path(setting("HYPERSLAB_TEST_HTTP_DIR"), uuid.uuid4().hex)
    path.mkdir()
    return HttpFolder(path, f"{setting('HYPERSLAB_TEST_HTTP_URL')}/{path.name}")
