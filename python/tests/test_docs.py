"""The docs' examples run: those in Python here, and those in Rust as doctests."""

import re
import shutil
from pathlib import Path

import h5py
import imagecodecs.numcodecs
import numcodecs.registry
import numpy as np
import pytest
import zarr

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
IMAGE = np.arange(64, dtype="<u2").reshape(8, 8) * 1000


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture
def run(script, s3_url, tmp_path, monkeypatch):
    """Runs a page's blocks as one program, in `tmp_path`."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "docs/sample.zarr", "docs/sample.zarr")

    def run(page):
        source = "\n".join(blocks(page, "python"))
        source = source.replace("s3://bucket", s3_url).replace('"/archive', f'"{tmp_path}')
        assert "://" not in source.replace(s3_url, ""), "an example must stay on the test servers"
        assert script(f"{source}\nprint('the end')").endswith("the end")

    return run


NEED_INPUT = ("files.md", "formats.md")
"""Each of these pages has a test of its own. The others check their own results."""


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "python") and page.name not in NEED_INPUT],
    ids=lambda page: page.name,
)
def test_a_page_runs(run, page):
    run(page)


def test_the_example_of_references(run):
    values = np.tile(IMAGE, (8, 8))  # kerchunk would inline smaller chunks
    with h5py.File("day.nc", "w") as file:
        file.create_dataset("t2m", data=values, chunks=(32, 32))
    run(ROOT / "docs/files.md")
    np.testing.assert_array_equal(zarr.open_array("day.zarr/t2m")[...], values)


def test_the_example_of_another_codec(run, monkeypatch):
    codec = imagecodecs.numcodecs.Jpeg2k(reversible=True)
    monkeypatch.setitem(numcodecs.registry.codec_registry, codec.codec_id, type(codec))
    zarr.create_array("slide.zarr", data=IMAGE, compressors=codec, zarr_format=2)
    run(ROOT / "docs/formats.md")
    np.testing.assert_array_equal(zarr.open_array("slide-zstd.zarr")[...], IMAGE)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_escapes_the_tests(page):
    kinds = set(re.findall(r"^```(.+)", page.read_text(), re.MULTILINE))
    assert kinds <= {"rust", "python", "console", "sh", "toml", "json"}
    is_doctest = f'include_str!("../{page.relative_to(ROOT)}")' in (ROOT / "src/lib.rs").read_text()
    assert is_doctest or "rust" not in kinds
