"""Stores and files as people really have them."""

import json
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import numpy as np
import pytest
import safetensors.numpy
import zarr

VALUES = np.array([1, 2], "<i4")


@pytest.fixture(params=[2, 3])
def store(request, tmp_path):
    """`d.zarr`, with the arrays `a` and `g/a`, whose dimension has the coordinate `x`."""
    path = tmp_path / "top/d.zarr"
    root = zarr.create_group(path, zarr_format=request.param)
    names = {"attributes": {"_ARRAY_DIMENSIONS": ["x"]}}
    names = names if request.param == 2 else {"dimension_names": ["x"]}
    for group in root, root.create_group("g"):
        group.create_array("a", data=VALUES, compressors=None, **names)
        group.create_array("x", data=10 * VALUES, **names)
    return path


@pytest.fixture
def cat(hyperslab):
    return lambda *words: hyperslab("cat", "--format=raw", *words).stdout


def paths(done):
    return [node["path"] for node in json.loads(done.stdout)["nodes"]]


def test_a_zipped_folder_is_looked_through(hyperslab, cat, store, tmp_path):
    (store.parent / "__MACOSX/d.zarr").mkdir(parents=True)
    (store.parent / "__MACOSX/d.zarr/._.zgroup").write_bytes(b"\0\5\26\7")
    archive = shutil.make_archive(tmp_path / "d.zarr", "zip", store.parent)
    for words in [archive, "a"], [archive, "d.zarr/a"], [archive, "g/a"], [f"{archive}/a"]:
        assert cat(*words) == VALUES.tobytes()
    assert cat("--where=x=20", archive, "a") == VALUES[1].tobytes()
    assert paths(hyperslab("info", "--json", archive))[:2] == ["d.zarr", "d.zarr/a"]

    assert cat(shutil.make_archive(tmp_path / "a", "zip", store, "a")) == VALUES.tobytes()
    shutil.copytree(store, store.with_name("e.zarr"))
    hyperslab("cat", shutil.make_archive(tmp_path / "two", "zip", store.parent), "a", status=1)


def test_a_root_need_not_be_a_group(hyperslab, cat, store):
    for name in ".zgroup", ".zattrs", "zarr.json":
        (store / name).unlink(missing_ok=True)
    assert cat(store, "g/a") == VALUES.tobytes()
    assert cat("--where=x=20", store, "g/a") == VALUES[1].tobytes()
    assert paths(hyperslab("info", "--json", store, "g")) == ["a", "x"]
    assert b"no array or group" in hyperslab("cat", store, "g/b", status=1).stderr


class FrontPage(SimpleHTTPRequestHandler):
    def send_error(self, *_):
        page = self.server.page()
        self.send_response(200)
        self.send_header("Content-Length", len(page))
        self.end_headers()
        self.wfile.write(page)

    def log_message(self, *_):
        pass


@pytest.fixture
def front(store):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(FrontPage, directory=store)) as server:
        server.page = lambda: b"\n<!DOCTYPE html><html>Welcome</html>"
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_front_page_stands_for_an_absent_document(hyperslab, cat, store, front, tmp_path):
    assert cat(f"{front.url}/g/a") == cat(f"{front.url}/g", "a") == VALUES.tobytes()
    hyperslab("consolidate", store / "g")
    assert cat("--where=x=20", f"{front.url}/g", "a") == VALUES[1].tobytes()
    hyperslab("copy", f"{front.url}/g", tmp_path / "copy")
    assert zarr.open_array(tmp_path / "copy/a")[:].tolist() == [1, 2]

    next((store / "g/a").glob("**/0")).unlink()
    assert b"/0" in hyperslab("cat", f"{front.url}/g/a", status=1).stderr


def test_a_page_that_differs_from_that_of_an_absent_key_is_an_error(hyperslab, store, front):
    (store / "a/.zarray").write_text("<html>Sign in</html>")
    assert b"HTML" in hyperslab("cat", f"{front.url}/a", status=1).stderr
    numbers = count()
    front.page = lambda: b"<html>Request %d</html>" % next(numbers)
    assert b"HTML" in hyperslab("cat", f"{front.url}/g/a", status=1).stderr


def test_a_checkpoint_with_a_damaged_shard(hyperslab, cat, http_folder):
    folder, index = http_folder.path, "model.safetensors.index.json"
    shards = {name: f"{name}.safetensors" for name in "abc"}
    for name, shard in shards.items():
        safetensors.numpy.save_file({name: VALUES}, folder / shard)
    (folder / index).write_text(json.dumps({"weight_map": shards}))
    for place in folder, http_folder.url:
        complaint = hyperslab("info", place, status=1).stderr.decode()
        assert f"open its index, {place}/{index}" in complaint

    (folder / "b.safetensors").write_bytes(b"damaged")
    done = hyperslab("info", "--json", folder / index, status=1)
    assert paths(done) == ["a", "c"]
    assert b"b.safetensors" in done.stderr
    assert cat(folder / index, "c") == VALUES.tobytes()


def test_a_damaged_member_hides_no_other(hyperslab, store, tmp_path):
    np.savez(tmp_path / "d.npz", good=VALUES, hurt=VALUES.astype("<i8"), last=VALUES)
    (tmp_path / "d.npz").write_bytes((tmp_path / "d.npz").read_bytes().replace(b"'<i8'", b"<i8''"))
    done = hyperslab("info", tmp_path / "d.npz", status=1)
    assert b"good" in done.stdout
    assert b"last" in done.stdout
    assert b"(hurt)" in done.stderr

    next((store / "g/a").glob("*zarr*")).write_text("{")
    done = hyperslab("info", "--json", store, status=1)
    assert paths(done) == ["a", "g", "g/x", "x"]
    assert b"g/a" in done.stderr
