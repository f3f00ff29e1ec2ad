"""Lets fsspec, and so zarr-python and xarray, reach the GCS mock and Azurite.

It speaks plain HTTP, and shares no code with the client under test.
"""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, urlencode
from urllib.request import Request, urlopen
from xml.etree import ElementTree

import fsspec
from fsspec.implementations.memory import MemoryFile

from harness import azure, gcs


class Buckets(fsspec.AbstractFileSystem):  # type: ignore[misc]
    """A subclass gives the request for a path, and the names in a listing."""

    cachable = False
    listing: tuple[tuple[str, str], ...]
    names: tuple[str, str, str, str, str, str, str]

    def request(self, path: str, query: dict[str, str]) -> Request:
        raise NotImplementedError

    def send(self, method: str, path: str, body: bytes | None = None, **query: str) -> bytes:
        request = self.request(quote(self._strip_protocol(path)), query)
        request.method, request.data = method, body
        try:
            with urlopen(request) as reply:
                return bytes(reply.read())
        except HTTPError as error:
            with error:
                raise (FileNotFoundError if error.code == 404 else OSError)(path) from error

    def cat_file(self, path: str, start: int | None = None, end: int | None = None) -> bytes:
        return self.send("GET", path)[start:end]

    def pipe_file(self, path: str, value: bytes, **_: Any) -> None:
        self.send("PUT", path, bytes(value))

    def rm_file(self, path: str) -> None:
        self.send("DELETE", path)

    def _open(self, path: str, *_: Any, **__: Any) -> Any:
        return MemoryFile(data=self.cat_file(path))

    def ls(self, path: str, detail: bool = True, **_: Any) -> list[Any]:
        bucket, _slash, folder = self._strip_protocol(path).partition("/")
        file, key, size, subfolder, prefix, next_token, token = self.names
        query = dict(self.listing, delimiter="/", prefix=f"{folder}/")
        found: list[dict[str, Any]] = []
        while query.get(token) != "":
            page = ElementTree.fromstring(self.send("GET", bucket, None, **query))
            for kind, element, name in ("file", file, key), ("directory", subfolder, prefix):
                for entry in page.iterfind(f".//{{*}}{element}"):
                    full = f"{bucket}/{entry.findtext(f'{{*}}{name}')}".rstrip("/")
                    length = int(entry.findtext(f".//{{*}}{size}") or 0)
                    found.append({"name": full, "type": kind, "size": length})
            query[token] = page.findtext(f"{{*}}{next_token}") or ""
        return found if detail else [entry["name"] for entry in found]

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        name = self._strip_protocol(path)
        try:
            return {"name": name, "type": "file", "size": len(self.cat_file(path))}
        except FileNotFoundError:
            if self.ls(path):
                return {"name": name, "type": "directory", "size": 0}
            raise


class Gcs(Buckets):
    protocol = "gs"
    listing = (("list-type", "2"),)
    names = (
        *("Contents", "Key", "Size", "CommonPrefixes", "Prefix"),
        *("NextContinuationToken", "continuation-token"),
    )

    def request(self, path: str, query: dict[str, str]) -> Request:
        url = f"{os.environ['HYPERSLAB_TEST_GCS_ENDPOINT']}/{path}?{urlencode(query)}"
        return Request(url, headers={"Authorization": f"Bearer {gcs.TOKEN}"})


class Azure(Buckets):
    protocol = "az"
    listing = (("restype", "container"), ("comp", "list"))
    names = ("Blob", "Name", "Content-Length", "BlobPrefix", "Name", "NextMarker", "marker")

    def request(self, path: str, query: dict[str, str]) -> Request:
        url = f"{os.environ['HYPERSLAB_TEST_AZURE_ENDPOINT']}/{path}?{azure.sas_token()}"
        headers = {"x-ms-blob-type": "BlockBlob", "Content-Type": "application/octet-stream"}
        return Request(f"{url}&{urlencode(query)}", headers=headers)


def register() -> None:
    """Makes `gs://` and `az://` mean the test servers."""
    for kind in Gcs, Azure:
        fsspec.register_implementation(kind.protocol, kind, clobber=True)


def upload(folder: Path, files: Iterable[Path], url: str) -> None:
    """Copies files from beneath `folder` to the same places beneath `url`."""
    register()
    store, root = fsspec.url_to_fs(url)

    def put(file: Path) -> None:
        store.pipe_file(f"{root}/{file.relative_to(folder).as_posix()}", file.read_bytes())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(put, files))
