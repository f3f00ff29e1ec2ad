"""A loopback proxy that fails or cuts a share of the requests to a loopback server."""

import random
import socket
import struct
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

SHARE = 0.2
# The last two reach the server, so a write is applied although the client sees it fail.
FAULTS = ("slow down", "error", "reset", "lost reply", "cut reply")
REFUSALS = {"slow down": (503, "SlowDown"), "error": (500, "InternalError")}
# The parameters that tell S3's operations apart.
OPERATIONS = ("list-type", "uploads", "partNumber", "uploadId")


class Proxy(ThreadingHTTPServer):
    """Also breaks the first request of each kind, so that a rare kind does not get by on luck."""

    request_queue_size = 256

    def __init__(self, target: str) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.target = urlsplit(target).netloc
        self.url = f"http://127.0.0.1:{self.server_port}"
        # How many requests of each kind were broken, such as "PUT" or "GET list-type".
        self.broken: Counter[str] = Counter()
        self._random = random.Random(0)
        self._lock = threading.Lock()

    def draw(self, kind: str) -> str | None:
        with self._lock:
            if self.broken[kind] and self._random.random() >= SHARE:
                return None
            self.broken[kind] += 1
            return self._random.choice(FAULTS)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Proxy

    def handle(self) -> None:
        # A client hangs up on a request that it no longer needs.
        with suppress(ConnectionError):
            super().handle()

    def relay(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        query = parse_qs(urlsplit(self.path).query, keep_blank_values=True)
        operation = [name for name in OPERATIONS if name in query][:1]
        ranged = ["range"] if "Range" in self.headers else []
        fault = self.server.draw(" ".join([self.command, *operation, *ranged]))
        if fault in REFUSALS:
            status, code = REFUSALS[fault]
            text = f"<Error><Code>{code}</Code></Error>".encode()
            self.answer(status, [("Content-Length", str(len(text)))], text)
            return
        if fault != "reset":
            # The Host header stays as it is, since it is signed.
            with closing(HTTPConnection(self.server.target)) as upstream:
                upstream.request(self.command, self.path, body, dict(self.headers))
                reply = upstream.getresponse()
                content = reply.read()
            headers = [
                (name, value)
                for name, value in reply.getheaders()
                if name.lower() not in ("connection", "transfer-encoding")
            ]
            if reply.chunked:
                headers.append(("Content-Length", str(len(content))))
            if fault is None:
                self.answer(reply.status, headers, content)
                return
            if fault == "cut reply" and content:
                self.answer(reply.status, headers, content[: len(content) // 2])
                self.close_connection = True
                return
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.connection.close()
        self.close_connection = True

    def answer(self, status: int, headers: list[tuple[str, str]], content: bytes) -> None:
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


@contextmanager
def flaky(target: str) -> Iterator[Proxy]:
    """Runs a proxy in front of the server at the URL `target`."""
    with Proxy(target) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
