"""Services that only look like S3 lose no write in silence, and keep a lone writer working."""

import io
import os
from bisect import bisect_right
from xml.sax.saxutils import escape

import numpy as np
import pytest
import xarray
import zarr

from harness import gcs

ROOT = f"s3://{gcs.BUCKET}"
WARNING = b"ignores the conditions of writes"


class Careless(gcs.Handler):
    """Takes any signature, has no generations, and ignores conditions, as the mock of GCS does."""

    def authorize(self):
        pass


class Careful(Careless):
    def tag(self):
        return self.bucket.objects.get(self.key, ({}, b""))[0].get("ETag")

    def holds(self):
        if "If-None-Match" in self.headers:
            return self.tag() is None
        return self.headers.get("If-Match", self.tag()) == self.tag()

    def write(self, metadata, content):
        if not self.holds():
            raise gcs.RefusalError(412, "PreconditionFailed")
        return super().write(metadata, content)


class OnlyCreates(Careful):
    def holds(self):
        return "If-Match" in self.headers or super().holds()


class Unquoted(Careful):
    def holds(self):
        if "If-Match" in self.headers:
            return f'"{self.headers["If-Match"]}"' == self.tag()
        return super().holds()


class Unconditional(Careful):
    def holds(self):
        if "If-Match" in self.headers or "If-None-Match" in self.headers:
            raise gcs.RefusalError(501, "NotImplemented")
        return True


class NoScratch(Careless):
    def write(self, metadata, content):
        if ".hyperslab-probe" in self.key:
            raise gcs.RefusalError(403, "AccessDenied")
        return super().write(metadata, content)


class Tokenless(Careful):
    """Cuts a deep listing after ten keys, and gives no token."""

    heeds = "start-after"

    def page(self, query):
        if "delimiter" in query:
            return super().page(query)
        keys = [key for key in self.bucket.keys if key.startswith(query["prefix"])]
        keys = keys[bisect_right(keys, query.get(self.heeds, "")) :]
        lines = [f"<Contents><Key>{escape(key)}</Key><Size>1</Size></Contents>" for key in keys]
        truncated = f"<IsTruncated>{str(len(keys) > 10).lower()}</IsTruncated>"
        return gcs.document("ListBucketResult", "".join([truncated, *lines[:10]]))


class Stuck(Tokenless):
    heeds = "nothing"


@pytest.fixture
def service(request, monkeypatch):
    """A server with the handler in the test's parameter, at which `s3://` points."""
    with gcs.running(request.param) as mock:
        monkeypatch.setitem(os.environ, "AWS_ENDPOINT_URL", mock.url)
        yield mock.buckets[gcs.BUCKET]


def on(*handlers):
    return pytest.mark.parametrize("service", handlers, indirect=True)


def npy(*values):
    np.save(file := io.BytesIO(), np.array(values, "u1"))
    return file.getvalue()


@pytest.fixture
def array(hyperslab, service):
    """One chunk of two elements."""
    layout = ("--shape", 2, "--type", "uint8", "--fill-value", 0)
    hyperslab("create", f"{ROOT}/a", *layout, "-o", "single_writer=true")
    return f"{ROOT}/a"


@pytest.fixture
def source(tmp_path):
    """An array of 25 chunks."""
    values = np.arange(1, 26, dtype="u1").reshape(5, 5)
    keys = {"name": "v2", "separator": "/"}
    settings = {"chunks": (1, 1), "zarr_format": 2, "chunk_key_encoding": keys}
    zarr.create_array(tmp_path / "source", data=values, **settings)
    return tmp_path / "source"


def put(hyperslab, array, index, *options, status=0):
    arguments = ("put", array, "-", "--at", index, *options)
    return hyperslab(*arguments, input=npy(index + 1), status=status).stderr


def values(hyperslab, array):
    return np.load(io.BytesIO(hyperslab("cat", array, "--format", "npy").stdout)).tolist()


@on(Careless, OnlyCreates)
def test_a_lone_writer_goes_on_with_a_warning_that_it_can_silence(hyperslab, service, array):
    warning = put(hyperslab, array, 0)
    assert WARNING in warning
    assert b"single_writer" in warning
    assert put(hyperslab, array, 1, "-o", "single_writer=true") == b""
    assert values(hyperslab, array) == [1, 2]
    assert not [key for key in service.keys if "probe" in key]


@on(Careless)
@pytest.mark.usefixtures("service")
def test_a_process_warns_once(hyperslab, tmp_path):
    group = zarr.create_group(tmp_path / "group")
    for name in "abc":
        group.create_array(name, data=np.arange(3))
    assert hyperslab("copy", tmp_path / "group", f"{ROOT}/g").stderr.count(WARNING) == 1


@on(Careful, Unquoted, NoScratch)
def test_elsewhere_writers_go_on_in_silence(hyperslab, service, array):
    for index in 0, 1:
        assert put(hyperslab, array, index, "-o", "require_conditions=true") == b""
    assert values(hyperslab, array) == [1, 2]
    assert not [key for key in service.keys if "probe" in key]


@pytest.mark.parametrize(
    ("service", "options"),
    [(Careless, ["-o", "require_conditions=true"]), (Unconditional, [])],
    indirect=["service"],
)
def test_a_write_that_cannot_be_guarded_changes_nothing(hyperslab, service, array, source, options):
    put(hyperslab, array, 1, "-o", "single_writer=true")
    before = dict(service.objects)
    assert b"single_writer" in put(hyperslab, array, 0, *options, status=1)
    for command in ("resize", array, 1), ("copy", source, array, "--overwrite"):
        assert b"single_writer" in hyperslab(*command, *options, status=1).stderr
    assert service.objects == before


@on(Careless, Unconditional)
def test_a_dataset_append_refuses_unless_its_writer_is_alone(hyperslab, service, tmp_path):
    for hour in 0, 1:
        run = tmp_path / f"{hour}.zarr"
        xarray.Dataset({"u": ("time", [0.5])}, {"time": [hour]}).to_zarr(run, zarr_format=2)
        append, before = ("copy", run, f"{ROOT}/d", "--append", "time"), dict(service.objects)
        assert b"single_writer" in hyperslab(*append, status=1).stderr
        assert service.objects == before
        hyperslab(*append, "--dest-option", "single_writer=true")
    assert values(hyperslab, f"{ROOT}/d/time") == [0, 1]


@pytest.mark.parametrize(("service", "status"), [(Tokenless, 0), (Stuck, 1)], indirect=["service"])
@pytest.mark.usefixtures("service")
def test_a_copy_from_a_cut_listing_is_whole_or_fails(hyperslab, source, tmp_path, status):
    hyperslab("copy", source, f"{ROOT}/a")
    done = hyperslab("copy", f"{ROOT}/a", tmp_path / "copy", status=status)
    if status:
        assert b"cut its listing short" in done.stderr
    else:
        assert values(hyperslab, tmp_path / "copy") == values(hyperslab, source)


@on(Careful)
@pytest.mark.parametrize("has_array", [True, False])
def test_an_overwrite_takes_markers_and_stray_keys_along(hyperslab, service, source, has_array):
    hyperslab("copy", source, f"{ROOT}/clean")
    clean = [key.replace("clean", "a") for key in service.keys]
    if has_array:
        hyperslab("copy", source, f"{ROOT}/a")
    for key in ["a/0/", "a/9/"] + ["a/", "a//readme"] * has_array:
        service.objects[key] = {"x-goog-generation": "1"}, b""
    service.keys[:] = sorted(service.objects)
    if has_array:
        hyperslab("verify", f"{ROOT}/a")
    hyperslab("copy", source, f"{ROOT}/a", "--overwrite")
    assert [key for key in service.keys if key.startswith("a/")] == clean
    assert values(hyperslab, f"{ROOT}/a") == values(hyperslab, source)
