"""References that kerchunk makes, and what a set may and may not reach."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import fastparquet
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from kerchunk.df import refs_to_dataframe
from kerchunk.hdf import SingleHdf5ToZarr

from harness import s3

pytestmark = pytest.mark.filterwarnings("ignore::pandas.errors.Pandas4Warning")

VALUES = np.array([1, 2], "<i4")


class Host:
    """A web server on loopback that logs each request's path and headers."""

    def __init__(self, url):
        self.url, self.files, self.redirects, self.log = url, {}, {}, []
        self.has_ranges = True

    def paths(self):
        return [path for path, _ in self.log]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        host, path = self.server.host, unquote(self.path)
        host.log.append((path, self.headers))
        status, body, headers = 200, host.files.get(path), {"ETag": '"1"'}
        if path in host.redirects:
            status, body, headers = 302, b"", {"Location": host.redirects[path]}
        elif body is None:
            status, body = 404, b""
        elif host.has_ranges and "Range" in self.headers:
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            headers["Content-Range"] = f"bytes {first}-{min(last, len(body) - 1)}/{len(body)}"
            status, body = 206, body[first : last + 1]
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256


@contextmanager
def serving():
    with Server(("127.0.0.1", 0), Handler) as server:
        server.host = Host(f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.host
        finally:
            server.shutdown()


@pytest.fixture
def home():
    with serving() as host:
        yield host


@pytest.fixture
def other():
    with serving() as host:
        host.files["/data/a.bin"] = host.files["/private/a.bin"] = VALUES.tobytes()
        yield host


def document(length, chunk):
    return {
        "zarr_format": 2,
        "shape": [length],
        "chunks": [chunk],
        "dtype": "<i4",
        "order": "C",
        "fill_value": 0,
        "compressor": None,
        "filters": None,
    }


def pointing_at(*targets):
    """A set whose array `a` has `VALUES` from each target."""
    chunks = {f"a/{number}": [str(target), 0, 8] for number, target in enumerate(targets)}
    return json.dumps({"a/.zarray": document(2 * len(targets), 2), **chunks}).encode()


@pytest.fixture
def cat(hyperslab):
    """The values of `a`, or with `fails` the complaint."""

    def run(source, *options, select=":", fails=False):
        flags = [f"--option={option}" for option in ("hedge=false", *options)]
        command = ["cat", "--format=raw", f"--select={select}", *flags, source, "a"]
        done = hyperslab(*command, status=int(fails))
        return done.stderr.decode() if fails else np.frombuffer(done.stdout, "<i4").tolist()

    return run


def offered(refusal):
    return "targets=" + refusal.split("targets=")[1].split("`")[0]


def test_a_host_is_reached_only_under_a_prefix_which_the_refusal_gives(cat, tmp_path, home, other):
    path = tmp_path / "set.json"
    home.files["/b.bin"] = VALUES.tobytes()
    path.write_bytes(pointing_at(f"{other.url}/data/a.bin", f"{home.url}/b.bin"))
    first = offered(cat(path, select=":2", fails=True))
    for prefix in home.url, f"{other.url}/dat", f"{other.url}/private", other.url[:-1], "/":
        assert "may reach" in cat(path, f"targets={prefix}", select=":2", fails=True)
    assert other.log == home.log == []

    assert cat(path, first, select=":2") == [1, 2]
    both = offered(cat(path, first, select="2:", fails=True))
    assert home.log == []
    assert cat(path, both) == cat(path, "targets=any") == [1, 2, 1, 2]


@pytest.mark.parametrize("way", ["../private", "%2e%2e/private", "..%2Fprivate", "x/../../private"])
def test_a_target_cannot_climb_out_of_its_prefix(cat, tmp_path, other, way):
    (tmp_path / "set.json").write_bytes(pointing_at(f"{other.url}/data/{way}/a.bin"))
    assert "outside" in cat(tmp_path / "set.json", f"targets={other.url}/data", fails=True)
    assert other.log == []


def test_a_document_in_a_target_is_guarded_as_a_chunk_is(hyperslab, tmp_path, other):
    (tmp_path / "set.json").write_text(json.dumps({".zgroup": [f"{other.url}/data/a.bin"]}))
    assert b"may reach" in hyperslab("info", tmp_path / "set.json", status=1).stderr
    assert other.log == []


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_a_local_file_is_reached_only_by_a_local_set_that_may(cat, tmp_path, home, scheme):
    for folder in "data", "data2", "sets":
        (tmp_path / folder).mkdir()
    (tmp_path / "data2/a.bin").write_bytes(VALUES)
    path = tmp_path / "sets/set.json"
    home.files["/set.json"] = pointing_at(f"{scheme}{tmp_path}/data2/a.bin")
    path.write_bytes(home.files["/set.json"])
    value = offered(cat(path, fails=True))
    assert value == f"targets={tmp_path}/data2"
    assert cat(path, value) == [1, 2]
    assert "may reach" in cat(path, f"targets={tmp_path}/data", fails=True)
    for option in value, "targets=any":
        assert "local file" in cat(f"{home.url}/set.json", option, fails=True)


def test_a_relative_target_stays_in_the_sets_folder(cat, tmp_path, other):
    (tmp_path / "sets").mkdir()
    (tmp_path / "private").mkdir()
    (tmp_path / "private/a.bin").write_bytes(VALUES)
    other.files["/sets/set.json"] = pointing_at("../private/a.bin")
    (tmp_path / "sets/set.json").write_bytes(other.files["/sets/set.json"])
    for source in tmp_path / "sets/set.json", f"{other.url}/sets/set.json":
        assert "outside its folder" in cat(source, "targets=any", fails=True)
    assert other.paths() == ["/sets/set.json"]


def test_headers_stay_with_their_origin(cat, home, other):
    targets = "near.bin", f"{home.url}/own.bin", f"{other.url}/data/a.bin", "moved.bin"
    home.files = {"/near.bin": VALUES.tobytes(), "/own.bin": VALUES.tobytes()}
    home.files["/set.json?signed"] = home.files["/set.json"] = pointing_at(*targets)
    home.files["/near.bin?signed"] = VALUES.tobytes()
    home.redirects["/moved.bin?signed"] = f"{other.url}/private/a.bin"
    source = home.url.replace("//", "//user:password@") + "/set.json?signed"
    options = f"targets={home.url},{other.url}/data", "header.X-Set=1", "target.header.X-Target=1"
    assert cat(source, *options) == [1, 2] * 4

    def secrets(host):
        names = "X-Set", "X-Target", "Authorization"
        return {path: [name for name in names if name in sent] for path, sent in host.log}

    own = ["X-Set", "Authorization"]
    assert secrets(home) == {
        "/set.json?signed": own,
        "/near.bin?signed": own,
        "/moved.bin?signed": own,
        "/own.bin": ["X-Set", "X-Target"],
    }
    assert secrets(other) == {"/data/a.bin": ["X-Target"], "/private/a.bin": []}


def test_keys_stay_with_their_bucket(cat, s3_folder, other, monkeypatch):
    other.files["/elsewhere/a.bin"] = VALUES.tobytes()
    objects = {"a.bin": VALUES.tobytes()}
    objects["set.json"] = pointing_at(f"{s3_folder.url}/a.bin", "s3://elsewhere/a.bin")
    for name, content in objects.items():
        key = f"{s3_folder.prefix}/{name}"
        s3.client(s3_folder.endpoint).put_object(Bucket=s3_folder.bucket, Key=key, Body=content)
    # Whatever has no options of its own goes to the other server, with these keys.
    monkeypatch.setenv("AWS_ENDPOINT_URL", other.url)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "of-the-environment")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
    source = f"{s3_folder.url}/set.json"
    options = [f"endpoint={s3_folder.endpoint}", "targets=any"]
    options += [f"access_key_id={s3.ACCESS_KEY}", f"secret_access_key={s3.SECRET_KEY}"]
    assert cat(source, *options) == [1, 2, 1, 2]
    keys = ["target.access_key_id=for-targets", "target.secret_access_key=dummy"]
    assert cat(source, *options, *keys, select="2:") == [1, 2]
    signers = [sent["Authorization"].split("Credential=")[1].split("/")[0] for _, sent in other.log]
    assert signers == ["of-the-environment", "for-targets"]


def test_a_signed_target_keeps_its_query_and_no_message_shows_it(cat, tmp_path, other):
    other.files["/a.bin?key=secret"] = VALUES.tobytes()
    targets = (f"{other.url}/{name}.bin?key=secret" for name in "ab")
    (path := tmp_path / "set.json").write_bytes(pointing_at(*targets))
    assert cat(path, "targets=any", select=":2") == [1, 2]
    for options in [], ["targets=any"]:
        complaint = cat(path, *options, select="2:", fails=True)
        assert "b.bin" in complaint
        assert "secret" not in complaint


@pytest.mark.parametrize("has_ranges", [True, False])
def test_neighbours_share_a_request(cat, hyperslab, tmp_path, home, has_ranges):
    values, home.has_ranges = np.arange(100_000, dtype="<i4"), has_ranges
    home.files = {"/x": values.tobytes(), "/y": (-values).tobytes()}
    # Backwards through two files in turn, and one chunk that is far from the others.
    picks = [("xy"[number % 2], 200 - number) for number in range(100)] + [("x", 99_999)]
    chunks = {f"a/{number}": [name, 4 * at, 4] for number, (name, at) in enumerate(picks)}
    home.files["/set.json"] = json.dumps({"a/.zarray": document(101, 1), **chunks}).encode()
    expected = [at if name == "x" else -at for name, at in picks]
    assert cat(f"{home.url}/set.json") == expected
    assert sorted(home.paths()) == ["/set.json", "/x", "/x", "/y"]
    for name, flags in ("plain", []), ("sharded", ["--shards=101"]):
        home.log.clear()
        hyperslab("copy", f"{home.url}/set.json/a", tmp_path / name, "-ohedge=false", *flags)
        assert zarr.open_array(tmp_path / name)[:].tolist() == expected
        assert [home.paths().count(path) for path in ("/x", "/y")] == [2, 1]


def test_one_chunk_of_a_million_fetches_one_record_file(cat, home, tmp_path):
    size, count = 10_000, 1_000_000
    metadata = {"record_size": size, "metadata": {"a/.zarray": document(count, 1)}}
    home.files["/set.parq/.zmetadata"] = json.dumps(metadata).encode()
    home.files["/values"] = np.arange(count, dtype="<i4").tobytes()
    for record in range(count // size):
        offsets = 4 * np.arange(record * size, (record + 1) * size)
        rows = pd.DataFrame({"path": "values", "offset": offsets, "size": 4})
        fastparquet.write(str(tmp_path / "record"), rows, compression="zstd")
        home.files[f"/set.parq/a/refs.{record}.parq"] = (tmp_path / "record").read_bytes()
    assert cat(f"{home.url}/set.parq", select="765432") == [765_432]
    assert home.paths() == ["/set.parq/.zmetadata", "/set.parq/a/refs.76.parq", "/values"]
    assert cat(f"{home.url}/set.parq", select="5000:75000") == list(range(5000, 75_000))
    assert sum("refs." in path for path in home.paths()) == 1 + 8


@pytest.mark.parametrize("compression", [None, "snappy", "gzip", "zstd"])
def test_record_files_in_each_compression(cat, tmp_path, compression):
    (tmp_path / "set.parquet/a").mkdir(parents=True)
    (tmp_path / "values").write_bytes(VALUES)
    metadata = {"record_size": 4, "metadata": {"a/.zarray": document(8, 2)}}
    (tmp_path / "set.parquet/.zmetadata").write_text(json.dumps(metadata))
    rows = {"path": ["values", None, "values", "values"], "offset": 0, "size": [8, 0, 0, 8]}
    rows["raw"] = [None, None, None, (VALUES + 2).tobytes()]
    record = tmp_path / "set.parquet/a/refs.0.parq"
    fastparquet.write(str(record), pd.DataFrame(rows), compression=compression)
    assert cat(tmp_path / "set.parquet") == [1, 2, 0, 0, 1, 2, 3, 4]
    # As a plain store, it would read as fill values.
    assert ".parq" in cat((tmp_path / "set.parquet").rename(tmp_path / "set"), fails=True)


@pytest.fixture(params=["json", "parq"])
def archive(request, tmp_path):
    """kerchunk's references to an HDF5 file, and its values."""
    values = np.random.default_rng(0).normal(size=(6, 300, 400))
    with h5py.File(tmp_path / "days.nc", "w") as file:
        file.create_dataset("t2m", data=values, chunks=(1, 100, 100), compression=1, shuffle=True)
        file["flat"] = values
        for axis, name in enumerate(["time", "y", "x"]):
            file[name] = 10 * np.arange(values.shape[axis])
            file[name].make_scale(name)
            for variable in "t2m", "flat":
                file[variable].dims[axis].attach_scale(file[name])
    references = SingleHdf5ToZarr(str(tmp_path / "days.nc"), inline_threshold=100).translate()
    path = tmp_path / f"days.{request.param}"
    if request.param == "json":
        path.write_text(json.dumps(references))
    else:
        refs_to_dataframe(references, str(path), record_size=50)
    return path, values


def test_kerchunks_references_are_read_verified_and_copied(hyperslab, archive, tmp_path):
    (path, values), option = archive, f"--option=targets={tmp_path}"
    for name in "t2m", "flat":
        series = hyperslab("cat", option, "--format=raw", "--where=y=50, x=70", path, name)
        assert series.stdout == values[:, 5, 7].tobytes()
    hyperslab("verify", option, path)
    for name, flags in ("moved", []), ("recoded", ["--chunks=time=-1", "--compressor=zstd"]):
        hyperslab("copy", option, path, tmp_path / name, *flags)
        copied = xr.open_zarr(tmp_path / name, consolidated=True, chunks=None)
        np.testing.assert_array_equal(copied["t2m"], values)
        np.testing.assert_array_equal(copied["flat"].sel(time=20), values[2])
    assert b"kerchunk" in hyperslab("info", tmp_path / "days.nc", status=1).stderr

    with (tmp_path / "days.nc").open("r+b") as file:
        file.truncate(file.seek(0, 2) // 2)
    assert b"past the end" in hyperslab("verify", option, path, status=1).stdout


def test_a_slice_of_a_large_chunk_fetches_little(cat, home):
    values = np.arange(3_000_000, dtype="<i4")
    home.files["/values"] = b"header" + values.tobytes()
    references = {"a/.zarray": document(len(values), len(values)), "a/0": ["values", 6, 12_000_000]}
    home.files["/set.json"] = json.dumps(references).encode()
    assert cat(f"{home.url}/set.json", select="2000000:2000002") == [2_000_000, 2_000_001]
    assert [sent["Range"] for path, sent in home.log[1:]] == ["bytes=8000006-8000013"]
    assert cat(f"{home.url}/set.json") == values.tolist()


def test_shards_are_read_through_references(cat, tmp_path):
    values = np.arange(40, dtype="<i4")
    zarr.create_array(tmp_path / "a", data=values, chunks=(2,), shards=(20,))
    shard = (tmp_path / "a/c/1").read_bytes()
    (tmp_path / "padded").write_bytes(b"ab" + shard + b"cd")
    references = {"a/zarr.json": ["a/zarr.json"], "a/c/0": ["a/c/0"]}
    references["a/c/1"] = ["padded", 2, len(shard)]
    (tmp_path / "set.json").write_text(json.dumps(references))
    assert cat(tmp_path / "set.json") == values.tolist()
    assert cat(tmp_path / "set.json", select="19:22") == [19, 20, 21]


def test_a_copy_never_overwrites_its_own_targets(hyperslab, cat, tmp_path):
    zarr.create_array(tmp_path / "old", data=VALUES, zarr_format=2, compressors=None)
    (tmp_path / "set.json").write_bytes(pointing_at("old/0"))
    done = hyperslab("copy", "--overwrite", tmp_path / "set.json/a", tmp_path / "old", status=1)
    assert b"holds it" in done.stderr
    assert cat(tmp_path / "set.json") == [1, 2]


def test_a_copy_never_overwrites_its_own_record_files(hyperslab, cat, s3_folder):
    metadata = json.dumps({"record_size": 1, "metadata": {"a/.zarray": document(1, 1)}})
    key, url = f"{s3_folder.prefix}/set.parq/.zmetadata", f"{s3_folder.url}/set.parq"
    s3.client(s3_folder.endpoint).put_object(Bucket=s3_folder.bucket, Key=key, Body=metadata)
    assert b"holds it" in hyperslab("copy", "--overwrite", url, url, status=1).stderr
    assert cat(url) == [0]
