"""Datasets without xarray: selection by label, and appends."""

import datetime
import pickle

import cftime
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import hyperslab

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


@pytest.fixture(params=[2, 3])
def path(tmp_path, weather, request):
    encoding = {"packed": {"dtype": "i2", "scale_factor": 0.25, "_FillValue": -999}}
    weather[["t2m", "packed"]].to_zarr(tmp_path, encoding=encoding, zarr_format=request.param)
    return tmp_path


def test_it_describes_itself(path):
    dataset = hyperslab.open_dataset(hyperslab.open(path))
    assert dataset.dimensions == {"time": 6, "x": 7, "y": 5}
    assert dataset.variables == dict.fromkeys(["packed", "t2m"], ("time", "y", "x"))
    assert list(dataset.coordinates) == ["lon", "time", "x", "y"]
    assert dataset.group.attrs["history"] == "none" and "time: 6" in repr(dataset)
    with pytest.raises(TypeError, match="is an array"):
        hyperslab.open_dataset(path / "t2m")


def test_labels_select_what_xarrays_do(path, weather):
    dataset = pickle.loads(pickle.dumps(hyperslab.open_dataset(path)))
    noon = datetime.datetime(2026, 1, 3, 12)
    for labels, positions, wanted in [
        ({}, {}, {}),
        ({"time": "2026-01-03", "x": 0.32, "y": "b"}, {}, {"time": slice(2, 6), "x": 3, "y": 1}),
        ({"time": noon, "y": ["e", "a"]}, {"x": -1}, {"time": 4, "y": [4, 0], "x": 6}),
        ({"time": slice(None, pd.Timestamp(noon))}, {"y": [3, 1]}, {"time": slice(5), "y": [3, 1]}),
        ({"time": weather.time.values[[3, 0]], "y": slice(None)}, {}, {"time": [3, 0]}),
        (
            {"x": slice(0.25, None)},
            {"y": slice(None, None, -2)},
            {"x": slice(3, 7), "y": [4, 2, 0]},
        ),
    ]:
        found, wanted = (
            dataset.read("packed", select=positions, **labels),
            weather.packed[wanted],
        )
        assert_array_equal(found, wanted.values, strict=True)
        assert found.dimension_names == wanted.dims
        for name in "time", "y", "x":
            assert_array_equal(found.coordinates[name], wanted[name].values)
    for where in "x=0.32, y=[e, a]", {"x": 0.32, "y": ["e", "a"]}:
        found = dataset.read("packed", where=where, time=noon)
        assert_array_equal(found, weather.packed[4, [4, 0], 3].values, strict=True)
    with pytest.raises(TypeError, match="by name"):
        dataset.read("t2m", select=0)
    with pytest.raises(IndexError, match=r"0\.6"):
        dataset.read("t2m", x=5)
    with pytest.raises(KeyError, match="packed"):
        dataset.read("rain")


def test_other_calendars_and_durations(tmp_path):
    days = xr.date_range("2001-02-29", periods=3, calendar="360_day")
    steps = np.array([0, 6], "m8[h]").astype("m8[ns]")
    xr.Dataset({"v": (("day", "step"), np.eye(3, 2))}, {"day": days, "step": steps}).to_zarr(
        tmp_path
    )
    dataset = hyperslab.open_dataset(tmp_path)
    found = dataset.read("v", day=days[1], step=datetime.timedelta(hours=6))
    assert (found.values, found.coordinates["day"]) == (1, cftime.Datetime360Day(2001, 2, 30))
    dataset.append("day", cftime.Datetime360Day(2001, 3, 2), {"v": [[5, 6]]})
    assert dataset.read("v", day="2001-03").values.tolist() == [[0, 0], [5, 6]]
    for wrong in cftime.DatetimeNoLeap(2001, 3, 3), np.timedelta64(1, "D"):
        with pytest.raises(TypeError, match="'day'"):
            dataset.append("day", [wrong], {})


def test_rows_are_appended_and_written_by_label(path):
    dataset, field = hyperslab.open_dataset(path), np.full((1, 5, 7), 2.25)
    for again in False, True:
        appended = dataset.append("time", "2026-02-01", {"packed": field}, ascending=True)
        assert appended == hyperslab.Appended(range(6, 7), is_visible=True, was_already_there=again)
    assert np.isnan(dataset.read("t2m", select={"time": 6})).all()
    dataset.update("time", [datetime.date(2026, 2, 1)], {"t2m": field + 1})
    with pytest.raises(ValueError, match="must ascend"):
        dataset.append("time", ["2026-01-20"], {}, ascending=True)
    with pytest.raises(ValueError, match="no variable along"):
        dataset.append("time", ["2026-03-01"], {"rain": field})
    with pytest.raises(ValueError, match="mask"):
        dataset.append("time", ["2026-03-01"], {"t2m": np.ma.masked_all(field.shape)})
    last = xr.open_zarr(path).isel(time=-1)
    assert (last.time, last.packed.mean(), last.t2m.mean()) == (
        np.datetime64("2026-02"),
        2.25,
        3.25,
    )
