"""S3, STS, SSO, a container's agent and instance metadata, all on one loopback port.

Each key's secret is `secret-` and its id, and each signature is checked with botocore's signer.
The id of an issued key tells what was asked for, so that two clients can be compared by it.
"""

import contextlib
import http.server
import json
import re
import threading
from urllib.parse import parse_qsl, urlsplit

from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

LATER = "2200-01-01T00:00:00Z"
ZARRAY = {"zarr_format": 2, "shape": [1], "chunks": [1], "dtype": "|u1", "order": "C"}
OBJECTS = {".zarray": json.dumps(ZARRAY), "0": "x"}


def issued(name, token="Token"):
    return {
        "AccessKeyId": name,
        "SecretAccessKey": f"secret-{name}",
        token: f"token-{name}",
        "Expiration": LATER,
    }


class Handler(http.server.BaseHTTPRequestHandler):
    """The first segment of a path names the service, and what follows a `-` in it is free."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        # A client drops the requests that it no longer needs.
        with contextlib.suppress(ConnectionError):
            super().handle()

    def answer(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.url = urlsplit(self.path)
        _, self.service, self.rest = f"{self.url.path}/".split("/", 2)
        status, body = getattr(self, self.service.split("-")[0])() or (403, "")
        body = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PUT = do_POST = answer

    def signer(self, auth, service):
        """The key and the region of a valid signature."""
        pattern = r"Credential=(.+?)/\d+/(.+?)/.*SignedHeaders=(.+), Signature=(.+)"
        key, region, names, given = re.search(pattern, self.headers["Authorization"]).groups()
        headers = {name: self.headers[name] for name in names.split(";")}
        request = AWSRequest(self.command, self.server.url + self.path, headers, self.body)
        request.context["timestamp"] = self.headers["X-Amz-Date"]
        auth = auth(Credentials(key, f"secret-{key}"), service, region)
        text = auth.string_to_sign(request, auth.canonical_request(request))
        assert auth.signature(text, request) == given
        return key, region

    def s3(self):
        key, region = self.signer(S3SigV4Auth, "s3")
        self.server.seen.add((key, region, self.service, self.headers["X-Amz-Security-Token"]))
        body = OBJECTS.get(self.rest.removeprefix("bucket/a/").rstrip("/"))
        return (200, body) if body else (404, "<Error><Code>NoSuchKey</Code></Error>")

    def sts(self):
        form = dict(parse_qsl(self.body.decode()))
        action, session = form["Action"], form["RoleSessionName"]
        if action == "AssumeRole":
            proof = self.signer(SigV4Auth, "sts")[0]
            assert self.headers["X-Amz-Security-Token"] in (None, f"token-{proof}")
        else:
            proof = form["WebIdentityToken"].strip()
        named = None if session.startswith(("botocore", "hyperslab")) else session
        extras = [named, form.get("ExternalId"), form.get("DurationSeconds")]
        name = ".".join(filter(None, [proof, form["RoleArn"].split("/")[-1], *extras]))
        fields = "".join(f"<{k}>{v}</{k}>" for k, v in issued(name, "SessionToken").items())
        result = f"<{action}Result><Credentials>{fields}</Credentials></{action}Result>"
        return 200, f"<{action}Response>{result}</{action}Response>"

    def sso(self):
        assert self.rest == "federation/credentials/"
        query, token = dict(parse_qsl(self.url.query)), self.headers["x-amz-sso_bearer_token"]
        if token == "revoked":
            return 401, {"message": "Session token not found or invalid"}
        keys = issued(f"{token}.{query['account_id']}.{query['role_name']}", "SessionToken")
        keys = {name[0].lower() + name[1:]: value for name, value in keys.items()}
        return 200, {"roleCredentials": keys | {"expiration": 7_000_000_000_000}}

    def oidc(self):
        grant = {"grantType": "refresh_token", "refreshToken": "first"}
        assert self.rest == "token/"
        assert json.loads(self.body) == grant | {"clientId": "id", "clientSecret": "hush"}
        return 200, {"accessToken": "refreshed", "expiresIn": 3600, "refreshToken": "second"}

    def container(self):
        return 200, issued(f"container.{self.headers['Authorization']}")

    def instance(self):
        old = self.service == "instance-v1"
        if self.command == "PUT":
            assert self.rest == "latest/api/token/"
            return None if old else (200, "session")
        assert self.headers["x-aws-ec2-metadata-token"] == (None if old else "session")
        if self.service == "instance-bare":
            return 404, ""
        role = self.rest.removeprefix("latest/meta-data/iam/security-credentials/")
        return 200, {"/": "reader", "reader/": issued(self.service)}[role]


@contextlib.contextmanager
def running():
    """Gives the server. Its `seen` has the key, region, endpoint and token of S3's requests."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.seen = f"http://127.0.0.1:{server.server_port}", set()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
