"""Prepares the test S3 server, through a client that is independent of the one under test."""

import io
import json
import tarfile
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from pathlib import Path
from typing import Any

import botocore.session

ACCESS_KEY = "hyperslab"
SECRET_KEY = "hyperslab-test-only"
REGION = "us-east-1"
BUCKET = "hyperslab"
PUBLIC_BUCKET = "hyperslab-public"
FILES_IN_ARCHIVE = 250


def client(endpoint: str) -> Any:
    """A botocore client with the test keys."""
    return botocore.session.get_session().create_client(
        "s3",
        endpoint_url=endpoint,
        region_name=REGION,
        aws_access_key_id=ACCESS_KEY,
        aws_secret_access_key=SECRET_KEY,
    )


def create_buckets(endpoint: str) -> None:
    """Creates the private bucket, and one that anyone may read and list."""
    server = client(endpoint)
    for bucket in (BUCKET, PUBLIC_BUCKET):
        server.create_bucket(Bucket=bucket)
    open_to_anyone(endpoint, "s3:GetObject", "s3:ListBucket")


def open_to_anyone(endpoint: str, *actions: str) -> None:
    """Sets what a request with no signature may do in the public bucket."""
    statement = {
        "Effect": "Allow",
        "Principal": "*",
        "Action": actions,
        "Resource": [f"arn:aws:s3:::{PUBLIC_BUCKET}", f"arn:aws:s3:::{PUBLIC_BUCKET}/*"],
    }
    policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    client(endpoint).put_bucket_policy(Bucket=PUBLIC_BUCKET, Policy=policy)


def upload(endpoint: str, source: Path, key: str, bucket: str = BUCKET) -> str:
    """Copies a file or a folder to `key`, and returns its `s3://` URL."""
    server = client(endpoint)

    def put(file: Path) -> None:
        name = (key / file.relative_to(source)).as_posix()
        server.put_object(Bucket=bucket, Key=name, Body=file.read_bytes())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(put, filter(Path.is_file, [source, *source.rglob("*")])))
    return f"s3://{bucket}/{key}"


def upload_small_files(endpoint: str, folder: Path, key: str) -> str:
    """Like `upload`, but in tar archives that MinIO unpacks, which takes far less CPU time."""
    server = client(endpoint)

    def put(files: tuple[Path, ...]) -> None:
        body = io.BytesIO()
        with tarfile.open(fileobj=body, mode="w", dereference=True) as archive:
            for file in files:
                archive.add(file, (key / file.relative_to(folder)).as_posix())
        unpack = {"snowball-auto-extract": "true"}
        server.put_object(Bucket=BUCKET, Key=f"{key}.tar", Body=body.getvalue(), Metadata=unpack)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(put, batched(filter(Path.is_file, folder.rglob("*")), FILES_IN_ARCHIVE)))
    return f"s3://{BUCKET}/{key}"
