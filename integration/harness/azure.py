"""The account on the test Azure server, and its containers."""

import hmac
from base64 import b64decode, b64encode
from urllib.parse import urlencode
from urllib.request import Request, urlopen

ACCOUNT = "hyperslab"
KEY = b64encode(b"hyperslab-test-only").decode()
CONTAINER = "hyperslab"
PUBLIC_CONTAINER = "hyperslab-public"
VERSION = "2019-12-12"


def connection_string(endpoint: str) -> str:
    return f"AccountName={ACCOUNT};AccountKey={KEY};BlobEndpoint={endpoint}"


def sas_token(permissions: str = "rwdlc") -> str:
    """An account SAS for blobs and containers."""
    fields = {"sp": permissions, "ss": "b", "srt": "co", "se": "2200-01-01T00:00:00Z"}
    signed = [ACCOUNT, permissions, "b", "co", "", fields["se"], "", "", VERSION, ""]
    signature = hmac.digest(b64decode(KEY), "\n".join(signed).encode(), "sha256")
    return urlencode({**fields, "sv": VERSION, "sig": b64encode(signature)})


def create_containers(endpoint: str) -> None:
    """Creates the private container, and one that anyone may read and list."""
    public = {"x-ms-blob-public-access": "container"}
    for name, headers in (CONTAINER, {}), (PUBLIC_CONTAINER, public):
        url = f"{endpoint}/{name}?restype=container&{sas_token()}"
        urlopen(Request(url, headers=headers, method="PUT")).close()
