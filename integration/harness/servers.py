"""Runs MinIO, nginx, Azurite and the mock of GCS on free loopback ports."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from string import Template

from harness import azure, gcs, programs, s3

HOST = "127.0.0.1"
START_SECONDS = 600
STOP_SECONDS = 10
CLOUD_VARIABLES = (
    *("AWS_", "MINIO_", "AZURE_", "IDENTITY_"),
    *("CLOUDSDK_", "GCE_", "GOOGLE_", "STORAGE_EMULATOR_"),
)


@dataclass(frozen=True)
class Web:
    """A web server, and the folder that it serves."""

    url: str
    folder: Path


@dataclass(frozen=True)
class Certificate:
    """Two PEM files."""

    file: Path
    key: Path


def certificate(
    folder: Path,
    name: str,
    *,
    address: str = HOST,
    authority: bool = False,
    issuer: Certificate | None = None,
) -> Certificate:
    """Makes a certificate that lasts two days. Without an issuer, it signs itself."""
    made = Certificate(folder / f"{name}.pem", folder / f"{name}.key")
    command: list[str | Path] = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
    command += ["-days", "2", "-subj", f"/CN={name}", "-out", made.file, "-keyout", made.key]
    command += ["-addext", f"subjectAltName=IP:{address}"]
    command += ["-addext", f"basicConstraints=CA:{'TRUE' if authority else 'FALSE'}"]
    if issuer:
        command += ["-CA", issuer.file, "-CAkey", issuer.key]
    subprocess.run(command, check=True, capture_output=True)
    return made


@contextmanager
def run_folder() -> Iterator[Path]:
    """A private folder for one run. Meanwhile a signal unwinds the stack, so servers stop."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    with tempfile.TemporaryDirectory(prefix="hyperslab-") as folder:
        yield Path(folder)


def shield(folder: Path) -> None:
    """Hides the user's cloud settings and proxy from this process and its children."""
    for name in [name for name in os.environ if name.startswith(CLOUD_VARIABLES)]:
        del os.environ[name]
    empty = folder / "no-aws-settings"
    empty.touch()
    direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    os.environ.update(
        dict.fromkeys(("no_proxy", "NO_PROXY"), f"{HOST},{direct}" if direct else HOST),
        AWS_ACCESS_KEY_ID=s3.ACCESS_KEY,
        AWS_SECRET_ACCESS_KEY=s3.SECRET_KEY,
        AWS_REGION=s3.REGION,
        AWS_DEFAULT_REGION=s3.REGION,
        AWS_CONFIG_FILE=str(empty),
        AWS_SHARED_CREDENTIALS_FILE=str(empty),
        AWS_EC2_METADATA_DISABLED="true",
        AZURE_CONFIG_DIR=str(empty),
        CLOUDSDK_CONFIG=str(empty),
    )


def free_port() -> int:
    """A port on which nothing listens."""
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def process(command: Sequence[str | Path], **options: object) -> Iterator[subprocess.Popen[bytes]]:
    """Starts `command`, and makes sure that it has ended when the block is left."""
    child = subprocess.Popen(command, **options)  # type: ignore[call-overload]
    try:
        yield child
    finally:
        child.terminate()
        try:
            child.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            child.kill()
            child.wait()


@contextmanager
def serve(
    command: Sequence[str | Path],
    port: int,
    health: str = "/",
    env: Mapping[str, str] | None = None,
) -> Iterator[str]:
    """Runs a server, and gives its URL once it answers at the path `health`."""
    with (
        tempfile.TemporaryFile("a+") as log,
        process(command, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as server,
    ):
        deadline = time.monotonic() + START_SECONDS
        while not _answers(port, health):
            if server.poll() is not None or time.monotonic() > deadline:
                log.seek(0)
                sys.exit(f"{command[0]} did not start:\n{log.read()}")
            time.sleep(0.05)
        yield f"http://{HOST}:{port}"


@contextmanager
def minio(folder: Path) -> Iterator[str]:
    """Runs MinIO with the test buckets, points `AWS_ENDPOINT_URL` at it, and gives that URL."""
    port = free_port()
    options = ["--address", f"{HOST}:{port}", "--certs-dir", str(folder / "minio-certs")]
    command = [str(programs.minio()), "server", *options, str(folder / "minio")]
    env = {
        **os.environ,
        "MINIO_ROOT_USER": s3.ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": s3.SECRET_KEY,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
    }
    with serve(command, port, "/minio/health/cluster", env) as endpoint:
        os.environ["AWS_ENDPOINT_URL"] = endpoint
        s3.create_buckets(endpoint)
        yield endpoint


@contextmanager
def nginx(folder: Path, tls: Certificate | None = None) -> Iterator[Web]:
    """Runs nginx over a new, empty folder. It follows symbolic links, and speaks HTTP/1.1."""
    port, prefix = free_port(), folder / "nginx"
    (prefix / "www").mkdir(parents=True)
    template = Template(Path(__file__).with_name("nginx.conf").read_text())
    # Started by root, the workers would become `nobody`, who cannot enter a private folder.
    user = "user root root;" if os.geteuid() == 0 else ""
    address = f"{HOST}:{port} ssl" if tls else f"{HOST}:{port}"
    keys = f'ssl_certificate "{tls.file}"; ssl_certificate_key "{tls.key}";' if tls else ""
    (prefix / "nginx.conf").write_text(template.substitute(address=address, user=user, tls=keys))
    # On a port with TLS, nginx answers a plain request with 400, which shows that it is up.
    with serve([programs.nginx(), "-p", prefix, "-c", prefix / "nginx.conf"], port) as url:
        yield Web(url.replace("http", "https", 1) if tls else url, prefix / "www")


@contextmanager
def azurite() -> Iterator[str]:
    """Runs Azurite with the test containers, points `az://` at it, and gives the account's URL."""
    port = free_port()
    options = ["--inMemoryPersistence", "--disableTelemetry", "--silent"]
    command = [*map(str, programs.azurite()), "--blobHost", HOST, "--blobPort", str(port), *options]
    env = {
        **os.environ,
        "AZURITE_ACCOUNTS": f"{azure.ACCOUNT}:{azure.KEY}",
        "APPLICATION_INSIGHTS_NO_STATSBEAT": "true",
    }
    with serve(command, port, env=env) as url:
        endpoint = f"{url}/{azure.ACCOUNT}"
        azure.create_containers(endpoint)
        os.environ["HYPERSLAB_TEST_AZURE_ENDPOINT"] = endpoint
        os.environ["AZURE_STORAGE_CONNECTION_STRING"] = azure.connection_string(endpoint)
        yield endpoint


@contextmanager
def gcs_mock() -> Iterator[str]:
    """Runs the mock of GCS, points `gs://` at it, and gives its URL."""
    with gcs.running() as mock:
        os.environ.update(
            dict.fromkeys(("HYPERSLAB_TEST_GCS_ENDPOINT", "STORAGE_EMULATOR_HOST"), mock.url),
            GOOGLE_OAUTH_ACCESS_TOKEN=gcs.TOKEN,
        )
        yield mock.url


def _answers(port: int, path: str) -> bool:
    connection = HTTPConnection(HOST, port, timeout=5)
    try:
        connection.request("GET", path)
        return connection.getresponse().status < 500
    except (OSError, HTTPException):
        return False
    finally:
        connection.close()
