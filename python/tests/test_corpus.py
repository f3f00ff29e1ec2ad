"""Every group that `open_zarr` can load, in the corpus that HYPERSLAB_CORPUS names."""

import os
from pathlib import Path

import pytest
import xarray as xr

CORPUS = Path(os.environ["HYPERSLAB_CORPUS"])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("chunks", [None, {}], ids=str)
def test_every_dataset_is_identical_to_open_zarrs(chunks, subtests):
    compared = 0
    for folder in sorted({marker.parent for marker in CORPUS.rglob(".zgroup")}):
        try:
            theirs = xr.open_zarr(folder, chunks=None, zarr_format=2).load()
        except Exception:  # It is no dataset, or zarr-python cannot read it.
            continue
        compared += bool(theirs.variables)
        with subtests.test(str(folder.relative_to(CORPUS))):
            ours = xr.open_dataset(folder, engine="hyperslab", chunks=chunks)
            xr.testing.assert_identical(ours.load(), theirs)
    print(f"{compared} datasets with variables")
    assert compared
