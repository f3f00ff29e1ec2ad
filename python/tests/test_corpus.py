"""Every group that `open_zarr` can load, in the corpus that HYPERSLAB_CORPUS names."""

import os
from pathlib import Path

import pytest
import xarray as xr

CORPUS = Path(os.environ["HYPERSLAB_CORPUS"])


def is_misread(variable):
    """netCDF-C means the item size by a shuffle of 0, which numcodecs takes for no shuffle."""
    codecs = variable.encoding.get("filters") or ()
    filters = [codec.get_config() for codec in codecs if hasattr(codec, "get_config")]
    return any(each["id"] == "shuffle" and int(each["elementsize"]) == 0 for each in filters)


def groups(zarr_format):
    if zarr_format == 2:
        return sorted(marker.parent for marker in CORPUS.rglob(".zgroup"))
    # Those with faults hold what one of the two must refuse.
    markers = (marker for marker in CORPUS.rglob("zarr.json") if "v3-faults" not in marker.parts)
    found = (marker.parent for marker in markers if b'"group"' in marker.read_bytes())
    return sorted(folder for folder in found if not (folder / ".zgroup").exists())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("zarr_format", [2, 3])
def test_every_dataset_is_identical_to_open_zarrs(subtests, zarr_format):
    compared = 0
    for folder in groups(zarr_format):
        name = str(folder.relative_to(CORPUS))
        try:
            theirs = xr.open_zarr(folder, chunks=None, zarr_format=zarr_format).load()
        except Exception as error:
            print(f"open_zarr cannot load {name}: {error!r:.80}")
            continue
        compared += bool(theirs.variables)
        misread = [key for key, variable in theirs.variables.items() if is_misread(variable)]
        for chunks in None, {}:
            with subtests.test(name, chunks=chunks):
                ours = xr.open_dataset(folder, engine="hyperslab", chunks=chunks).load()
                xr.testing.assert_identical(ours.drop_vars(misread), theirs.drop_vars(misread))
    print(f"{compared} datasets with variables were compared")
    assert compared
