"""The example server gives xarray's answers, and the right status for each kind of error."""

import io
import json
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import urlopen

import numpy as np
import pytest
import xarray
import zarr

from harness import servers
from harness.work import ROOT


@pytest.fixture(scope="module", params=["server", "released-server"])
def program(request, programs):
    return programs[request.param]


@contextmanager
def running(program, *arguments, **options):
    command = [program, *arguments, "--listen=127.0.0.1:0"]
    with servers.process(command, stdout=subprocess.PIPE, text=True, **options) as server:
        yield server.stdout.readline().split()[-1]


def get(url, **parameters):
    with urlopen(f"{url}?{urlencode(parameters)}") as reply:
        body = reply.read()
    return np.load(io.BytesIO(body)) if parameters.get("format") == "npy" else json.loads(body)


def refusal(url, **parameters):
    with pytest.raises(HTTPError) as caught:
        get(url, **parameters)
    return caught.value.status, json.load(caught.value)["kind"]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Packed and plain variables, with missing values, on latitudes that run from the north."""
    kelvin = np.random.default_rng(4).uniform(250, 300, (12, 9, 7))
    kelvin[::5, ::2, 3] = np.nan
    grid = ("time", "lat", "lon")
    dataset = xarray.Dataset(
        {"t2m": (grid, kelvin, {"units": "K"}), "sst": (grid, kelvin), "skin": (grid, kelvin)},
        {
            "time": xarray.date_range("2024-01-01", periods=12, freq="6h"),
            "lat": np.linspace(50, 46, 9),
            "lon": np.linspace(9.7, 12.7, 7).astype("f4"),
        },
    )
    encoding = {
        "t2m": {"dtype": "i2", "scale_factor": 0.01, "add_offset": 273.15, "_FillValue": -32767},
        "sst": {"dtype": "f4", "missing_value": -999.9, "_FillValue": None},
        "time": {"units": "hours since 1900-01-01 00:00:00.0", "calendar": "gregorian"},
    }
    encoding["t2m"]["chunks"] = (5, 4, 7)
    path = tmp_path_factory.mktemp("server") / "era5.zarr"
    dataset.to_zarr(path, zarr_format=2, consolidated=True, encoding=encoding)
    return path


@pytest.fixture(scope="module")
def url(program, source):
    with running(program, source, "--memory=1", "--cache=1") as url:
        yield url


def near(**labels):
    return lambda array: array.sel(labels, method="nearest")


def between(**bounds):
    return lambda array: array.sel({name: slice(*pair) for name, pair in bounds.items()})


@pytest.mark.parametrize("variable", ["t2m", "sst", "skin"])
@pytest.mark.parametrize(
    ("parameters", "select"),
    [
        ({}, near()),
        ({"lat": 48.1, "lon": 11.3}, near(lat=48.1, lon=11.3)),
        ({"lat": 48.25}, near(lat=48.25)),
        ({"time": "2024-01-02T07:30"}, near(time="2024-01-02T07:30")),
        ({"time": "2024-01-02T03:00:00Z"}, near(time="2024-01-02T03:00")),
        ({"time": "2024-01-01T00:00", "lat": 50, "lon": 11}, lambda array: array[0, 0, 3]),
        ({"time": "2024-01-02"}, between(time=["2024-01-02"] * 2)),
        ({"time": "2024-01-01T06:00..2024-01-02"}, between(time=["2024-01-01T06", "2024-01-02"])),
        ({"lat": "47..49", "lon": "10.2..11.7"}, lambda array: array[:, 2:7, 1:5]),
        ({"lat": "48.2..47.9"}, between(lat=[48.2, 47.9])),
    ],
)
def test_a_dataset_is_served_as_xarray_reads_it(url, source, variable, parameters, select):
    expected = select(xarray.open_zarr(source, chunks=None)[variable])
    values = get(f"{url}/dataset/{variable}", format="npy", **parameters)
    np.testing.assert_array_equal(values, expected.values.astype("f8"), strict=True)

    reply = get(f"{url}/dataset/{variable}", **parameters)
    np.testing.assert_array_equal(np.array(reply["values"], "f8").reshape(reply["shape"]), values)
    assert (tuple(reply["dimensions"]), reply["units"]) == (
        expected.dims,
        expected.attrs.get("units"),
    )
    for name in parameters:
        labels = np.array(reply["coordinates"][name], expected[name].dtype)
        np.testing.assert_array_equal(labels, expected[name].values, strict=True)


def test_many_clients_get_plain_slices_under_a_small_limit(url, source):
    stored = zarr.open_array(source / "t2m")[...]

    def check(number):
        time = number % 12
        values = get(f"{url}/arrays/t2m", select=f"{time}:, ::2, [5, 1]", format="npy")
        np.testing.assert_array_equal(values, stored[time:, ::2][..., [5, 1]], strict=True)
        reply = get(f"{url}/arrays/t2m", select=f"lon=-1, time={time}")
        assert reply == {"shape": [9], "values": stored[time, :, -1].tolist()}

    with ThreadPoolExecutor(32) as pool:
        list(pool.map(check, range(96)))
    assert get(f"{url}/stats")["cache_hits"] > 96


def test_a_lone_file_is_served_until_it_is_replaced(program, tmp_path):
    np.save(tmp_path / "a.npy", np.array([["a", "é"], ["", "d"]]))
    with running(program, tmp_path / "a.npy") as url:
        assert get(f"{url}/arrays/", select=":, 1") == {"shape": [2], "values": ["é", "d"]}
        assert refusal(f"{url}/arrays/other") == (404, "NotFound")
        np.save(tmp_path / "a.npy", np.arange(100))
        assert refusal(f"{url}/arrays/") == (409, "Conflict")


def test_bad_requests_are_refused(url, program):
    bad_label = "InvalidInput" if program.name == "released-server" else "InvalidSelection"
    for path, parameters, kind in [
        ("arrays/t2m", {"select": "12"}, "InvalidSelection"),
        ("arrays/t2m", {"select": "first"}, "InvalidSelection"),
        ("arrays/t2m", {"format": "xml"}, "InvalidInput"),
        ("arrays/t2m", {"selcet": "0"}, "InvalidInput"),
        ("arrays/..%2Fera5.zarr%2Ft2m", {}, "InvalidInput"),
        ("arrays/", {}, "TypeMismatch"),
        ("dataset/t2m", {"lat": 45}, "InvalidSelection"),
        ("dataset/t2m", {"lat": "nan"}, bad_label),
        ("dataset/t2m", {"time": "2025-01-01"}, "InvalidSelection"),
        ("dataset/t2m", {"time": "yesterday"}, bad_label),
        ("dataset/t2m", {"level": 850}, bad_label),
    ]:
        assert refusal(f"{url}/{path}", **parameters) == (400, kind), (path, parameters)
    assert refusal(f"{url}/dataset/wind") == (404, "NotFound")


class FaultyHost(SimpleHTTPRequestHandler):
    def do_GET(self):
        if status := {"/secret/0": 403, "/busy/0": 503}.get(self.path):
            self.send_error(status)
        else:
            super().do_GET()


@pytest.fixture
def faulty_host(tmp_path):
    with ThreadingHTTPServer((servers.HOST, 0), partial(FaultyHost, directory=tmp_path)) as host:
        Thread(target=host.serve_forever).start()
        yield f"http://{servers.HOST}:{host.server_port}"
        host.shutdown()


def test_faults_of_the_store_have_their_own_status(program, faulty_host, tmp_path):
    group = zarr.create_group(tmp_path, zarr_format=2)
    for name in ["damaged", "sparse", "pickled", "secret", "busy", "time"]:
        group.create_array(name, data=np.arange(1, 4), attributes={"_ARRAY_DIMENSIONS": ["time"]})
    group.create_array("huge", shape=(2**30, 2**30), chunks=(10, 10), dtype="u1")
    group["time"].attrs.update(units="days since 2000-01-01", calendar="360_day")
    (tmp_path / "damaged/0").write_bytes(b"damaged")
    (tmp_path / "sparse/0").unlink()
    document = tmp_path / "pickled/.zarray"
    document.write_text(json.dumps({**json.loads(document.read_text()), "filters": [{"id": "x"}]}))
    with running(program, faulty_host, "-o", "strict", "-o", "retry_seconds=0") as url:
        assert refusal(f"{url}/arrays/damaged") == (502, "Corrupt")
        assert refusal(f"{url}/arrays/sparse") == (502, "MissingChunk")
        assert refusal(f"{url}/arrays/secret") == (403, "PermissionDenied")
        assert refusal(f"{url}/arrays/busy") == (503, "Unavailable")
        assert refusal(f"{url}/arrays/pickled") == (501, "Unsupported")
        assert refusal(f"{url}/arrays/huge") == (413, "TooLarge")
        assert refusal(f"{url}/dataset/sparse", time="2000-01-02") == (501, "Unsupported")


def test_the_shell_examples_in_the_guide(program, source):
    guide = (ROOT / "docs/services.md").read_text()
    start, requests = re.findall(r"```sh\n(.*?)```", guide, re.DOTALL)
    arguments = shlex.split(start.removeprefix("cargo run --release --example server -- "))
    with running(program, *arguments, cwd=source.parent) as url:
        script = requests.replace("http://127.0.0.1:8000", url)
        subprocess.run(["sh", "-ec", script], cwd=source.parent, check=True)
    stored = zarr.open_array(source / "t2m")
    np.testing.assert_array_equal(np.load(source.parent / "last.npy"), stored[-1], strict=True)
