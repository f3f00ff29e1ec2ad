"""HTTPS on loopback, with a certificate that the test makes."""

import functools
import http.server
import ssl
import subprocess
import threading

import numpy as np
import pytest
import zarr

from harness import servers


@pytest.fixture
def host(tmp_path, request):
    """Serves an array of 0 to 99 in ten chunks, and gives its port and its certificate."""
    address, authority, days = getattr(request, "param", ("127.0.0.1", False, 2))
    array = zarr.create_array(
        tmp_path / "a.zarr", shape=(100,), chunks=(10,), dtype="u1", zarr_format=2
    )
    array[:] = np.arange(100)
    made = servers.certificate(tmp_path, "test", address=address, authority=authority)
    key, certificate = made.key, made.file
    if days < 0:
        command = ["openssl", "x509", "-in", certificate, "-signkey", key, "-days", str(days)]
        certificate.write_bytes(subprocess.run(command, check=True, capture_output=True).stdout)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)

    class Handler(http.server.SimpleHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

    handler = functools.partial(Handler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port, certificate
        server.shutdown()


def test_only_a_trusted_certificate_is_accepted(binary, host, monkeypatch):
    port, certificate = host
    command = [binary, "cat", "--format=raw", f"https://127.0.0.1:{port}/a.zarr"]
    refused = subprocess.run(command, capture_output=True, check=False)
    assert refused.returncode == 1
    assert b"cannot set up TLS" in refused.stderr

    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert subprocess.run(command, capture_output=True, check=True).stdout == bytes(range(100))


@pytest.fixture
def read_s3(hyperslab, host, tmp_path):
    """Reads the array as the root of the bucket `a.zarr`, and gives the finished process."""

    def read(status, **variables):
        options = [f"--option=endpoint=https://127.0.0.1:{host[0]}", "--option=anonymous=true"]
        env = {"HOME": str(tmp_path)} | variables
        return hyperslab("cat", "--format=raw", *options, "s3://a.zarr", status=status, env=env)

    return read


@pytest.mark.parametrize("host", [("127.0.0.1", False, 2), ("127.0.0.1", True, 2)], indirect=True)
def test_a_ca_bundle_may_hold_the_servers_own_certificate(host, read_s3, tmp_path):
    assert b"AWS_CA_BUNDLE" in read_s3(1).stderr
    assert read_s3(0, AWS_CA_BUNDLE=str(host[1])).stdout == bytes(range(100))
    (tmp_path / "config").write_text("[default]\nca_bundle = ~/test.pem")
    assert read_s3(0, AWS_CONFIG_FILE="~/config").stdout == bytes(range(100))

    request = "req -x509 -newkey ed25519 -nodes -subj /CN=test -keyout other.key -out other.pem"
    subprocess.run(["openssl", *request.split()], cwd=tmp_path, check=True, capture_output=True)
    for bundle, words in [
        ("other.pem", b"invalid peer certificate"),
        ("test.key", b"test.key: it has no PEM certificate"),
        ("none.pem", b"none.pem: No such file"),
    ]:
        assert words in read_s3(1, AWS_CA_BUNDLE=f"~/{bundle}").stderr


@pytest.mark.parametrize(
    ("host", "words"),
    [(("127.0.0.2", True, 2), b"not valid for name"), (("127.0.0.1", True, -1), b"xpired")],
    indirect=["host"],
)
def test_a_certificate_in_the_bundle_must_name_its_host_and_be_valid(host, words, read_s3):
    assert words in read_s3(1, AWS_CA_BUNDLE=str(host[1])).stderr
