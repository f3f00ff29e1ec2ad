"""The other tests rely on what `with-servers` promises."""

import os
import socket
import subprocess
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

import pytest

from harness import s3
from harness.work import INTEGRATION


def test_only_the_public_bucket_is_open_to_all(s3_folder, public_s3_folder, tmp_path):
    (tmp_path / "key").write_bytes(b"value")

    def fetch_unsigned(folder):
        s3.upload(folder.endpoint, tmp_path, folder.prefix, folder.bucket)
        return urlopen(f"{folder.endpoint}/{folder.bucket}/{folder.prefix}/key").read()

    assert fetch_unsigned(public_s3_folder) == b"value"
    with pytest.raises(HTTPError, match="403"):
        fetch_unsigned(s3_folder)


def test_nginx_serves_ranges_of_hidden_files(http_folder):
    (http_folder.path / ".zarray").write_bytes(b"0123456789")
    reply = urlopen(Request(f"{http_folder.url}/.zarray", headers={"Range": "bytes=2-4"}))
    assert (reply.status, reply.read()) == (206, b"234")


def test_a_failing_command_is_shielded_and_leaves_no_server():
    script = "echo ${AWS_PROFILE:-none} $AWS_ENDPOINT_URL $HYPERSLAB_TEST_HTTP_URL; exit 3"
    done = subprocess.run(
        [INTEGRATION / "with-servers", "sh", "-c", script],
        env={**os.environ, "AWS_PROFILE": "production"},
        stdout=subprocess.PIPE,
        text=True,
        check=False,
    )
    profile, *urls = done.stdout.split()
    assert (done.returncode, profile, len(urls)) == (3, "none", 2)
    for url in map(urlsplit, urls):
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection((url.hostname, url.port))
