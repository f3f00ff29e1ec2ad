"""HTTPS on loopback, with a certificate that the test makes."""

import functools
import http.server
import ssl
import subprocess
import threading

import numpy as np
import pytest
import zarr


@pytest.fixture
def host(tmp_path):
    """Serves an array of 0 to 99 in ten chunks, and gives its port and its certificate."""
    array = zarr.create_array(
        tmp_path / "a.zarr", shape=(100,), chunks=(10,), dtype="u1", zarr_format=2
    )
    array[:] = np.arange(100)
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test"
    extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    command = ["openssl", *request.split(), *extensions.split(), "-keyout", key]
    subprocess.run([*command, "-out", certificate], check=True, capture_output=True)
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
