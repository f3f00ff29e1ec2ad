"""Where a row's data lies. A server runs only during its own row, so it disturbs no other."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmark.builds import Builds
from harness import s3, servers


class Site:
    """A running store. This one is the local disk."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.variables: dict[str, str] = {}
        """What a runner needs in its environment."""

    def publish(self, source: Path) -> str:
        """Makes a file or folder available, and returns its path or URL."""
        return str(source)

    def unsigned(self, place: str) -> str:
        """The same place for a client that knows only files and plain HTTP."""
        return place


class WebSite(Site):
    def __init__(self, scratch: Path, web: servers.Web) -> None:
        super().__init__(scratch)
        self.web = web

    def publish(self, source: Path) -> str:
        (self.web.folder / source.name).symlink_to(source)
        return f"{self.web.url}/{source.name}"


class S3Site(Site):
    def __init__(self, scratch: Path, endpoint: str) -> None:
        super().__init__(scratch)
        self.endpoint = endpoint

    def publish(self, source: Path) -> str:
        return s3.upload(self.endpoint, source, source.name, s3.PUBLIC_BUCKET)

    def unsigned(self, place: str) -> str:
        return place.replace("s3:/", self.endpoint, 1)


class SlowS3Site(S3Site):
    """The slow server, whose folders pass for buckets."""

    def publish(self, source: Path) -> str:
        bucket = self.scratch / s3.BUCKET
        bucket.mkdir(exist_ok=True)
        (bucket / source.name).symlink_to(source)
        return f"s3://{s3.BUCKET}/{source.name}"


Start = Callable[[Path, Builds], AbstractContextManager[Site]]


@contextmanager
def disk(scratch: Path, _: Builds) -> Iterator[Site]:
    yield Site(scratch)


@contextmanager
def minio(scratch: Path, _: Builds) -> Iterator[Site]:
    with servers.minio(scratch) as endpoint:
        # The floor signs nothing.
        s3.open_to_anyone(endpoint, "s3:GetObject", "s3:ListBucket", "s3:PutObject")
        yield S3Site(scratch, endpoint)


@contextmanager
def nginx(scratch: Path, _: Builds) -> Iterator[Site]:
    with servers.nginx(scratch) as web:
        yield WebSite(scratch, web)


@contextmanager
def https(scratch: Path, _: Builds) -> Iterator[Site]:
    authority = servers.certificate(scratch, "authority", authority=True)
    with servers.nginx(scratch, servers.certificate(scratch, "server", issuer=authority)) as web:
        site = WebSite(scratch, web)
        # The first is for rustls, in hyperslab and in object_store.
        names = ("SSL_CERT_FILE", "TENSORSTORE_CA_BUNDLE")
        site.variables = dict.fromkeys(names, str(authority.file))
        yield site


def slow_server(*settings: str, as_s3: bool = False) -> Start:
    @contextmanager
    def start(scratch: Path, builds: Builds) -> Iterator[Site]:
        program, port = builds.native["slow-server"], servers.free_port()
        with servers.serve([program, str(port), scratch, *settings], port) as url:
            if as_s3:
                os.environ["AWS_ENDPOINT_URL"] = url
                yield SlowS3Site(scratch, url)
            else:
                yield WebSite(scratch, servers.Web(url, scratch))

    return start


@dataclass(frozen=True)
class Store:
    label: str
    start: Start
    requests: int | None
    """How many requests at once suit the peers best. hyperslab keeps its default."""


STORES = {
    "disk": Store("disk", disk, None),
    "s3": Store("S3", minio, 16),
    "nginx": Store("nginx", nginx, 16),
    "https": Store("nginx, TLS", https, 16),
    "delay": Store("30 ms", slow_server("30"), 64),
    "tail": Store("30 ms, slow tail", slow_server("30", "tail=0.02,500"), 64),
    "capped": Store("30 ms, 100 MB/s a connection", slow_server("30", "cap=100e6"), 64),
    "distant": Store(
        "S3, 30 ms, 50 MB/s a connection", slow_server("30", "cap=50e6", as_s3=True), 64
    ),
}
