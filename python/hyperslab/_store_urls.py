"""Finds the URL and the options by which the engine reaches what one of zarr-python's stores does.

A subclass may store other bytes, and a setting that has no counterpart may matter, such as
encryption. So only what is known in full is mapped.
"""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import quote

from hyperslab._sources import Option

Mapped: TypeAlias = tuple[Callable[[str], str], dict[str, Option]]
"""What gives the URL of a path in the store, and the options."""

OBSTORE_S3 = {
    "access_key_id": "access_key_id",
    "secret_access_key": "secret_access_key",
    "session_token": "session_token",
    "endpoint": "endpoint",
    "region": "region",
    "request_payer": "requester_pays",
    "skip_signature": "anonymous",
    "virtual_hosted_style_request": "virtual_hosted",
}
OBSTORE_S3_REFUSED = ["server_side_encryption", "sse_kms_key_id", "checksum_algorithm"]
"""Of the settings that obstore takes from the environment, those that the engine would lose."""
OBSTORE_TUNING = ["allow_http", "connect_timeout", "read_timeout", "timeout", "user_agent"]
BOTOCORE_TUNING = ["connect_timeout", "max_pool_connections", "read_timeout", "retries"]
AWS_ENDPOINT = re.compile(r"https://s3(\.[a-z0-9-]+)?\.amazonaws\.com")
RENEWAL = timedelta(minutes=5)

_credentials: dict[int, tuple[object, dict[str, Any]]] = {}
"""The last that each provider gave, with the provider itself so that its id stays its own."""


async def url_of(store: Any) -> Mapped:
    """Raises `NotImplementedError`, with the reason, for a store that cannot be mapped."""
    match _kind(store):
        case "zarr.LocalStore":
            return _local(store.root)
        case "zarr.ObjectStore":
            return await _obstore(store.store)
        case "zarr.FsspecStore":
            known = (FileNotFoundError, IsADirectoryError, NotADirectoryError)
            _refuse(error.__name__ for error in store.allowed_exceptions if error not in known)
            return await _fsspec(store.fs, store.path)
    raise _unknown(store)


def _kind(instance: object) -> str:
    """Its package and class, which tell it without importing any package."""
    return f"{type(instance).__module__.partition('.')[0]}.{type(instance).__name__}"


def _unknown(instance: object) -> Exception:
    return NotImplementedError(f"hyperslab cannot reach a {_kind(instance)} by itself")


def _refuse(settings: Iterable[str], but: Iterable[str] = ()) -> None:
    if unknown := sorted(set(settings) - set(but)):
        raise NotImplementedError(f"hyperslab lacks the store's setting `{unknown[0]}`")


def _local(root: str | Path) -> Mapped:
    return lambda path: str(Path(root, path)), {}


def _beneath(root: str, spell: Callable[[str], str] = str) -> Callable[[str], str]:
    return lambda path: f"{root.rstrip('/')}/{spell(path)}".rstrip("/")


def _http(url: str, headers: dict[Any, Any]) -> Mapped:
    _refuse(["a query"] if "?" in url else [])
    options: dict[str, Option] = {
        f"header.{os.fsdecode(name)}": os.fsdecode(value) for name, value in headers.items()
    }
    return _beneath(url, quote), options


async def _obstore(store: Any) -> Mapped:
    client = getattr(store, "client_options", None) or {}
    match _kind(store):
        case "obstore.LocalStore":
            return _local(store.prefix or "/")
        case "obstore.HTTPStore":
            _refuse(client, but=[*OBSTORE_TUNING, "default_headers"])
            return _http(store.url, client.get("default_headers", {}))
        case "obstore.S3Store":
            _refuse(client, but=OBSTORE_TUNING)
            url = f"s3://{store.config['bucket']}/{store.prefix or ''}"
            return _beneath(url), await _obstore_s3(store)
    raise _unknown(store)


async def _obstore_s3(store: Any) -> dict[str, Option]:
    names = [*OBSTORE_S3, *OBSTORE_S3_REFUSED]
    config = {name: value for name in names if (value := os.environ.get(f"AWS_{name.upper()}"))}
    config |= store.config
    _refuse(config, but=[*OBSTORE_S3, "bucket", "unsigned_payload"])
    options: dict[str, Option] = {own: config.get(name) for name, own in OBSTORE_S3.items()}
    for switch in "anonymous", "requester_pays", "virtual_hosted":
        options[switch] = str(options[switch]).lower() in ("1", "true", "on", "yes", "requester")
    # Then obstore's endpoint has the bucket in it.
    _refuse(["virtual_hosted_style_request"] if options["virtual_hosted"] else [])
    if store.credential_provider is not None:
        given = await _provided(store.credential_provider)
        options |= _keys(given["access_key_id"], given["secret_access_key"], given.get("token"))
    return options | (_keys(None, None, None) if options["anonymous"] else {})


async def _provided(provider: Any) -> dict[str, Any]:
    _, given = _credentials.get(id(provider), (None, None))
    expiry = given and given.get("expires_at")
    if given is None or (expiry and expiry - RENEWAL < datetime.now(UTC)):
        fresh = provider()
        given = await fresh if inspect.isawaitable(fresh) else fresh
        if len(_credentials) >= 64:
            _credentials.clear()
        _credentials[id(provider)] = provider, given
    return given


def _keys(key: str | None, secret: str | None, token: str | None) -> dict[str, Option]:
    return {"access_key_id": key, "secret_access_key": secret, "session_token": token}


async def _fsspec(fs: Any, root: str) -> Mapped:
    fs = fs.sync_fs if _kind(fs) == "fsspec.AsyncFileSystemWrapper" else fs
    match _kind(fs):
        case "fsspec.LocalFileSystem":
            return _local(fs._strip_protocol(root))
        case "fsspec.HTTPFileSystem":
            _refuse(fs.storage_options, but=["asynchronous", "headers"])
            return _http(root, fs.storage_options.get("headers", {}))
        case "s3fs.S3FileSystem":
            return _beneath(f"s3://{fs._strip_protocol(root)}"), await _s3fs(fs)
    raise _unknown(fs)


async def _s3fs(fs: Any) -> dict[str, Option]:
    """Asks its own client, which knows every source of credentials and renews them."""
    known = ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"]
    _refuse(fs.client_kwargs, but=[*known, "endpoint_url", "region_name", "use_ssl"])
    _refuse(fs.config_kwargs, but=[*BOTOCORE_TUNING, "region_name"])
    _refuse([*fs.s3_additional_kwargs, *(["version_aware"] if fs.version_aware else [])])
    client = await fs.set_session()
    endpoint, region = client.meta.endpoint_url, client.meta.region_name
    is_given = fs.endpoint_url or fs.client_kwargs.get("endpoint_url")
    options: dict[str, Option] = {
        # Left to itself at AWS, the engine finds the bucket's region.
        "endpoint": endpoint if is_given or not AWS_ENDPOINT.fullmatch(endpoint) else None,
        "region": None if region == "aws-global" else region,
        "requester_pays": fs.requester_pays,
    }
    if fs.anon:
        return options | {"anonymous": True}
    credentials = getattr(getattr(client, "_request_signer", None), "_credentials", None)
    if credentials is None:
        raise NotImplementedError("s3fs has no credentials to share")
    keys = await credentials.get_frozen_credentials()
    return options | _keys(keys.access_key, keys.secret_key, keys.token)
