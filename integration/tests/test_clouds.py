"""The command line on Azurite and on the mock of GCS, with each way to name them and to log in."""

import io
import json
import os
import subprocess
import uuid
from base64 import urlsafe_b64decode

import numpy as np
import pytest
import zarr

from harness import azure, crew, gcs

VALUES = np.arange(4096, dtype="u2").reshape(64, 64)


@pytest.fixture
def source(tmp_path):
    zarr.create_array(tmp_path / "source", data=VALUES, chunks=(8, 8), shards=(32, 64))
    return tmp_path / "source"


@pytest.fixture
def window(hyperslab):
    """Checks a read that needs a shard's index."""

    def check(url, *options, **more):
        done = hyperslab("cat", url, "-s", "40:42,3:5", "--format", "npy", *options, **more)
        np.testing.assert_array_equal(np.load(io.BytesIO(done.stdout)), VALUES[40:42, 3:5])

    return check


def without(*prefixes):
    return {name: value for name, value in os.environ.items() if not name.startswith(prefixes)}


@pytest.mark.parametrize("writable", ["gs", "az"], indirect=True)
def test_a_copy_is_read_back_and_overwritten(hyperslab, source, window, writable):
    for flags in [], ["--overwrite"]:
        assert hyperslab("copy", source, writable, *flags).stderr == b""
    np.testing.assert_array_equal(zarr.open_array(writable, mode="r")[:], VALUES)
    hyperslab("verify", writable)
    scheme, rest = writable.split("://")
    for other in {"gs": ["gcs"], "az": ["azure", "abfs", "abfss"]}[scheme]:
        window(f"{other}://{rest}")


@pytest.mark.parametrize("scheme", ["gs", "az"])
@pytest.mark.usefixtures("azurite")
def test_only_a_public_bucket_is_read_anonymously(hyperslab, source, window, scheme):
    name, anonymous = uuid.uuid4().hex, ("-o", "anonymous=true")
    for bucket in "hyperslab", "hyperslab-public":
        hyperslab("copy", source, f"{scheme}://{bucket}/{name}")
    window(f"{scheme}://hyperslab-public/{name}", *anonymous)
    refusal = hyperslab("info", f"{scheme}://hyperslab/{name}", *anonymous, status=1)
    assert b"anonymous" in refusal.stderr
    assert b"`typo` does not exist" in hyperslab("info", f"{scheme}://typo/a", status=1).stderr


def test_a_sas_token_allows_what_it_says_and_is_never_shown(hyperslab, azurite, source, window):
    url = f"abfss://{azure.CONTAINER}@{azure.ACCOUNT}.dfs.core.windows.net/{uuid.uuid4().hex}"
    endpoint, env = ("-o", f"endpoint={azurite}"), without("AZURE_STORAGE")
    token = ("-o", f"sas_token=?{azure.sas_token()}")
    for flags in [], ["--overwrite"]:
        hyperslab("copy", source, url, *endpoint, *token, *flags, env=env)
    reader = azure.sas_token("rl")
    window(f"{url}?{reader}", *endpoint, env=env)
    window(url, *endpoint, env={**env, "AZURE_STORAGE_SAS_TOKEN": reader})
    refusal = hyperslab("resize", f"{url}?{reader}", "99,99", *endpoint, env=env, status=1).stderr
    assert b"permissions" in refusal
    assert b"sig=" not in refusal


@pytest.fixture
def recorder():
    """The URL of a server that refuses every request, and the tokens that it has been sent."""
    tokens = set()

    class Recorder(gcs.Handler):
        def authorize(self):
            tokens.add(self.headers["Authorization"].removeprefix("Bearer "))
            raise gcs.RefusalError(403, "Forbidden")

    with gcs.running(Recorder) as mock:
        yield mock.url, tokens


def test_a_service_account_signs_its_own_token(hyperslab, recorder, tmp_path):
    key = subprocess.check_output(["openssl", "genrsa", "2048"], text=True)
    account = {"type": "service_account", "private_key": key, "private_key_id": "1"}
    (path := tmp_path / "key.json").write_text(json.dumps({**account, "client_email": "robot"}))
    url, tokens = recorder
    env = {**without("GOOGLE_"), "GOOGLE_APPLICATION_CREDENTIALS": str(path)}
    env["GCE_METADATA_HOST"] = url.removeprefix("http://")
    hyperslab("info", "gs://hyperslab/a", "-o", f"endpoint={url}", env=env, status=1)
    (token,) = tokens
    assert json.loads(urlsafe_b64decode(token.split(".")[1] + "=="))["iss"] == "robot"


def test_the_login_of_the_az_command_is_used(hyperslab, recorder, tmp_path):
    (tmp_path / "azureProfile.json").write_text('{"subscriptions": [{"tenantId": "lab"}]}')
    reply = {
        "accessToken": "mine",
        "expiresOn": "2200-01-01 00:00:00.000000",
        "tokenType": "Bearer",
    }
    (tmp_path / "az").write_text(f"#!/bin/sh\necho '{json.dumps(reply)}'\n")
    (tmp_path / "az").chmod(0o755)
    url, tokens = recorder
    env = {**without("AZURE_"), "PATH": str(tmp_path), "AZURE_CONFIG_DIR": str(tmp_path)}
    env["AZURE_POD_IDENTITY_AUTHORITY_HOST"] = url
    hyperslab("info", "az://box@me/a", "-o", f"endpoint={url}", env=env, status=1)
    assert tokens == {"mine"}


def test_writers_of_one_key_back_off_to_its_rate(hyperslab, driver, monkeypatch):
    url, workers = f"gs://{gcs.LIMITED_BUCKET}/a", 8
    with gcs.running() as mock:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", mock.url)
        hyperslab("create", url, "--shape", workers, "--type", "uint16", "--fill-value", 0)
        crew.run(driver, [("interleave", url, n, workers, 1) for n in range(workers)])
        done = hyperslab("cat", url, "--format", "npy")
    assert np.load(io.BytesIO(done.stdout)).tolist() == list(range(1, workers + 1))
    # A refusal is followed by half a second on average, so a slow machine only makes them fewer.
    assert mock.too_soon < 15 * workers
