"""A mock of the part of Google Cloud Storage's XML API that hyperslab uses.

It follows Google's reference for that API: generations, `x-goog-if-generation-match`, listings of
the second type, multipart uploads, and the limit of one write a second to a key. As there,
`If-Match` and `If-None-Match` mean nothing on a write.
"""

import hashlib
import itertools
import re
import threading
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from bisect import bisect_left, insort
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote
from xml.sax.saxutils import escape

TOKEN = "hyperslab-test-only"
BUCKET = "hyperslab"
PUBLIC_BUCKET = "hyperslab-public"
LIMITED_BUCKET = "hyperslab-limited"
"""Only here does a key take no more than one write a second, so that other tests are quick."""

PAGE = 1000
SMALLEST_PART = 5 << 20

type Headers = dict[str, str]
type Reply = tuple[int, Headers, bytes]


class RefusalError(Exception):
    def __init__(self, status: int, code: str) -> None:
        self.reply: Reply = (status, {}, f"<Error><Code>{code}</Code></Error>".encode())


@dataclass
class Bucket:
    objects: dict[str, tuple[Headers, bytes]] = field(default_factory=dict)
    keys: list[str] = field(default_factory=list)
    written_at: dict[str, float] = field(default_factory=dict)


class Mock(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, handler: "type[Handler]") -> None:
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.buckets = {name: Bucket() for name in (BUCKET, PUBLIC_BUCKET, LIMITED_BUCKET)}
        self.uploads: dict[str, tuple[Headers, dict[int, bytes]]] = {}
        self.numbers = itertools.count(time.time_ns() // 1000)
        self.too_soon = 0
        self.lock = threading.Lock()


def etag(content: bytes) -> str:
    return f'"{hashlib.md5(content, usedforsecurity=False).hexdigest()}"'


def document(root: str, inner: str) -> Reply:
    text = f'<{root} xmlns="http://doc.s3.amazonaws.com/2006-03-01">{inner}</{root}>'
    return 200, {}, f"<?xml version='1.0' encoding='UTF-8'?>{text}".encode()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Mock

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def serve(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        if len(body := self.rfile.read(length)) < length:
            raise ConnectionError
        try:
            with self.server.lock:
                status, headers, content = self.answer(body)
        except RefusalError as refusal:
            status, headers, content = refusal.reply
        self.send_response_only(status)
        for name, value in {**headers, "Content-Length": str(len(content))}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def answer(self, body: bytes) -> Reply:
        path, _, text = self.path.partition("?")
        query = dict(parse_qsl(text, keep_blank_values=True))
        self.name, _, self.key = unquote(path[1:]).partition("/")
        self.authorize()
        if self.name not in self.server.buckets:
            raise RefusalError(404, "NoSuchBucket")
        self.bucket = self.server.buckets[self.name]
        if self.command in ("GET", "HEAD"):
            return self.read() if self.key else self.page(query)
        if "uploads" in query or "uploadId" in query:
            return self.upload(query, body)
        if self.command == "PUT":
            return self.write(self.metadata(), body)
        if self.key not in self.bucket.objects:
            raise RefusalError(404, "NoSuchKey")
        self.begin_change()
        del self.bucket.objects[self.key], self.bucket.keys[bisect_left(self.bucket.keys, self.key)]
        return 204, {}, b""

    def authorize(self) -> None:
        authorization = self.headers.get("Authorization")
        if authorization not in (None, f"Bearer {TOKEN}"):
            raise RefusalError(401, "AuthenticationRequired")
        if authorization is None and (self.name, self.command) != (PUBLIC_BUCKET, "GET"):
            raise RefusalError(403, "AccessDenied")

    def metadata(self) -> Headers:
        pairs = ((name.lower(), value) for name, value in self.headers.items())
        return {name: value for name, value in pairs if name.startswith("x-goog-meta-")}

    def read(self) -> Reply:
        if self.key not in self.bucket.objects:
            raise RefusalError(404, "NoSuchKey")
        headers, content = self.bucket.objects[self.key]
        if not (asked := re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", ""))):
            return 200, headers, content
        (first, last), size = asked.groups(), len(content)
        start = int(first) if first else max(size - int(last), 0)
        end = min(int(last) + 1, size) if first and last else size
        if start >= size:
            raise RefusalError(416, "InvalidRange")
        held = {"Content-Range": f"bytes {start}-{end - 1}/{size}"}
        return 206, headers | held, content[start:end]

    def begin_change(self) -> None:
        if self.name == LIMITED_BUCKET:
            if time.monotonic() < self.bucket.written_at.get(self.key, -1) + 1:
                self.server.too_soon += 1
                raise RefusalError(429, "SlowDown")
            self.bucket.written_at[self.key] = time.monotonic()

    def write(self, metadata: Headers, content: bytes) -> Reply:
        old, _ = self.bucket.objects.get(self.key, ({}, b""))
        generation = old.get("x-goog-generation", "0")
        if self.headers.get("x-goog-if-generation-match", generation) != generation:
            raise RefusalError(412, "PreconditionFailed")
        self.begin_change()
        version = {"ETag": etag(content), "x-goog-generation": str(next(self.server.numbers))}
        headers = metadata | version | {"Last-Modified": formatdate(usegmt=True)}
        self.bucket.objects[self.key] = headers, content
        if not old:
            insort(self.bucket.keys, self.key)
        return 200, version, b""

    def upload(self, query: dict[str, str], body: bytes) -> Reply:
        uploads = self.server.uploads
        if "uploads" in query:
            uploads[name := str(next(self.server.numbers))] = self.metadata(), {}
            return document("InitiateMultipartUploadResult", f"<UploadId>{name}</UploadId>")
        if query["uploadId"] not in uploads:
            raise RefusalError(404, "NoSuchUpload")
        metadata, parts = uploads[query["uploadId"]]
        if self.command == "PUT":
            parts[int(query["partNumber"])] = body
            return 200, {"ETag": etag(body)}, b""
        reply: Reply = (204, {}, b"")
        if self.command == "POST":
            named = [parts[int(number)] for number in re.findall(rb"<PartNumber>(\d+)<", body)]
            if any(len(part) < SMALLEST_PART for part in named[:-1]):
                raise RefusalError(400, "InvalidArgument")
            _, version, _ = self.write(metadata, b"".join(named))
            result = document("CompleteMultipartUploadResult", f"<ETag>{version['ETag']}</ETag>")
            reply = (200, version, result[2])
        del uploads[query["uploadId"]]
        return reply

    def page(self, query: dict[str, str]) -> Reply:
        prefix, keys = query.get("prefix", ""), self.bucket.keys
        start = urlsafe_b64decode(query.get("continuation-token", "")).decode()
        index, lines = bisect_left(keys, max(prefix, start)), list[str]()
        while index < len(keys) and (key := keys[index]).startswith(prefix):
            if len(lines) == PAGE:
                token = urlsafe_b64encode(key.encode()).decode()
                more = f"<NextContinuationToken>{token}</NextContinuationToken>"
                lines.insert(0, f"<IsTruncated>true</IsTruncated>{more}")
                break
            if query.get("delimiter") == "/" and (slash := key.find("/", len(prefix))) >= 0:
                folder = f"<Prefix>{escape(key[:slash])}/</Prefix>"
                lines.append(f"<CommonPrefixes>{folder}</CommonPrefixes>")
                # The next character after the slash is a zero.
                index = bisect_left(keys, f"{key[:slash]}0")
            else:
                size = len(self.bucket.objects[key][1])
                lines.append(f"<Contents><Key>{escape(key)}</Key><Size>{size}</Size></Contents>")
                index += 1
        return document("ListBucketResult", "".join(lines))


@contextmanager
def running(handler: type[Handler] = Handler) -> Iterator[Mock]:
    """Runs the mock on a thread of this process. Another handler makes another service of it."""
    with Mock(handler) as mock:
        threading.Thread(target=mock.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield mock
        finally:
            mock.shutdown()
