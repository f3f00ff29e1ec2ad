"""On datasets that xarray wrote, labels and decoded values are xarray's, and times are cftime's."""

import io
import json
import warnings

import cftime
import numpy as np
import pandas as pd
import pytest
import xarray as xr

pytestmark = pytest.mark.filterwarnings("ignore")

GRID = ("time", "lat", "lon")
STATIONS = ["Oslo", "Bern, Belp", "Tromsø", "7"]

# The stored type and the attributes of variables that xarray is given already packed.
PACKINGS = [
    ("i1", {"_Unsigned": "true", "_FillValue": np.int8(-1)}),
    ("i1", {"_Unsigned": "true", "scale_factor": 0.1, "missing_value": 3}),
    ("u2", {"_Unsigned": "false"}),
    ("u1", {"_FillValue": 2}),
    ("i2", {}),
    ("i2", {"missing_value": [1, 2], "_FillValue": 3}),
    ("i2", {"scale_factor": 0.3}),
    (">i2", {"add_offset": 273.15, "_FillValue": -2}),
    ("i4", {"missing_value": -1}),
    ("u8", {"scale_factor": 1e-3, "add_offset": 5, "_FillValue": 1}),
    ("f2", {"_FillValue": 2.0}),
    ("f4", {"missing_value": 0.1}),
    ("f4", {"scale_factor": 0.3, "add_offset": 0.7}),
    ("f4", {"scale_factor": 0.3, "_FillValue": 2.0}),
    ("f8", {"_FillValue": -3.0, "add_offset": 0.5}),
    ("f4", {"units": "days since 2000-01-01 06:00"}),
    ("i2", {"units": "hours since 1900-01-01", "scale_factor": 0.25, "_FillValue": 1}),
]


def axis(rng, start, step, count):
    """Uneven labels that ascend, descend or are unsorted, as floats of either width."""
    labels = (start + step * np.arange(count) + rng.uniform(0, step / 3, count)).round(2)
    order = [slice(None), slice(None, None, -1), rng.permutation(count)][rng.integers(3)]
    return labels[order].astype(rng.choice(["f4", "f8"]))


def weather(rng):
    shape = (40, 7, 12)
    start = pd.Timestamp("2024-01-20") + pd.Timedelta(hours=int(rng.integers(24)))
    kelvin = np.where(rng.random(shape) < 0.1, np.nan, rng.uniform(230, 320, shape))
    dataset = xr.Dataset(
        {
            "t2m": (GRID, kelvin, {"units": "K"}),
            "rain": (("time", "station"), rng.random((40, 4)).astype("f4")),
            "wet": ("time", rng.random(40) < 0.5),
            "lead": ("time", pd.to_timedelta([None, *rng.integers(99, size=39)], unit="min")),
            "issued": ("lat", pd.to_datetime([None, *rng.integers(2**31, size=6)], unit="s")),
        },
        {
            "time": pd.date_range(start, periods=40, freq="15h"),
            "lat": axis(rng, 40, 2.5, 7),
            "lon": ("lon", axis(rng, rng.choice([0, -180]), 30, 12), {"units": "degrees_east"}),
            "station": STATIONS,
            "height": 2.0,
        },
        {"title": "Made up"},
    )
    packing = {"dtype": "i2", "scale_factor": 0.002, "add_offset": 275.0, "_FillValue": -32768}
    dataset["t2m"].encoding = {**packing, "chunks": (16, 4, 5)}
    return dataset


def stored(dataset, path, zarr_format):
    """What xarray reads after it has written the dataset."""
    dataset.to_zarr(path, zarr_format=zarr_format, consolidated=True)
    return xr.open_zarr(path, chunks=None).load()


@pytest.fixture(scope="module", params=[(2, 1), (2, 2), (3, 3), (3, 4)], ids=str)
def case(request, tmp_path_factory):
    zarr_format, seed = request.param
    path, rng = tmp_path_factory.mktemp("datasets") / "weather.zarr", np.random.default_rng(seed)
    with warnings.catch_warnings(action="ignore"):
        return path, stored(weather(rng), path, zarr_format), seed


def decoded(hyperslab, *arguments):
    return np.load(io.BytesIO(hyperslab("cat", *arguments, "--decode", "-f", "npy").stdout))


def assert_same(ours, theirs, what):
    assert ours.dtype == theirs.dtype.newbyteorder("="), what
    np.testing.assert_array_equal(ours, theirs, err_msg=str(what), strict=ours.dtype.kind != "f")
    assert ours.shape == theirs.shape, what


def choose_numbers(rng, labels):
    """Text for `--where`, and the positions that xarray finds for it."""
    ordered = xr.DataArray(np.arange(labels.size), {"x": labels}, "x").sortby("x")
    some = rng.uniform(labels.min(), labels.max(), 2).round(3).tolist()
    match rng.integers(4):
        case 0:
            return str(some[0]), ordered.sel(x=some[0], method="nearest").values
        case 1:
            return str(some), ordered.sel(x=some, method="nearest").values
        case 2:
            some = [float(str(label)) for label in rng.choice(labels, 2)]
    low, high = np.array(sorted(some), labels.dtype)
    return f"{some[0]}..{some[1]}", np.sort(ordered.sel(x=slice(low, high)).values)


def choose_longitudes(rng, labels):
    """xarray knows no seam, so it is asked on an axis that goes round three times."""
    turns = np.concatenate([labels.astype("f8") + turn for turn in (-360, 0, 360)])
    ordered = xr.DataArray(np.tile(np.arange(labels.size), 3), {"x": turns}, "x").sortby("x")
    west = round(rng.uniform(-170, 300), 3)
    if rng.integers(2):
        nearest = ordered.sel(x=west, method="nearest")
        if abs(nearest.x - west) < 10:
            return str(west), nearest.values
    east = round(west + rng.uniform(0, 170), 3)
    found = ordered.sel(x=slice(west, east)).values
    return f"{west}..{east}", set(found.tolist())


def choose_times(rng, labels):
    positions = xr.DataArray(np.arange(labels.size), {"x": labels}, "x")
    first, last = (str(time) for time in np.sort(rng.choice(labels, 2)))
    match rng.integers(4):
        case 0:
            moment = str(rng.choice(labels[1:-1]) + np.timedelta64(rng.integers(-600, 600), "m"))
            return moment[:16], positions.sel(x=np.datetime64(moment), method="nearest").values
        case 1:
            period = first[: rng.choice([4, 7, 10])]
            return period, positions.sel(x=period).values
    first, last = first[: rng.choice([7, 10, 13])], last[: rng.choice([7, 10, 16])]
    return f"{first}..{last}", positions.sel(x=slice(first, last)).values


def test_labels_select_what_xarray_selects(hyperslab, case):
    path, dataset, seed = case
    rng = np.random.default_rng(seed)
    for _ in range(20):
        choosers = {"time": choose_times, "lat": choose_numbers, "lon": choose_longitudes}
        chosen = {name: choose(rng, dataset[name].values) for name, choose in choosers.items()}
        where = ", ".join(f"{name}={text}" for name, (text, _) in chosen.items())
        table = hyperslab("cat", path, "t2m", "--where", where, "-f", "table").stdout
        ours = pd.read_csv(io.BytesIO(table), parse_dates=["time"], float_precision="round_trip")
        assert list(ours.columns) == [*GRID, "t2m"]

        positions = {name: found for name, (_, found) in chosen.items()}
        if is_range := isinstance(positions["lon"], set):
            positions["lon"] = np.array(sorted(positions["lon"]), int)
        selected = dataset["t2m"].isel({name: np.atleast_1d(at) for name, at in positions.items()})
        theirs = selected.to_dataframe().reset_index()[[*GRID, "t2m"]]
        ours = ours.astype(theirs.dtypes)
        if is_range:
            # Across the seam, the order is the globe's and not the axis'.
            ours, theirs = (it.sort_values([*GRID], ignore_index=True) for it in (ours, theirs))
        pd.testing.assert_frame_equal(ours, theirs, check_exact=True, obj=where)


def test_text_labels_mix_with_positions(hyperslab, case):
    path, dataset, _ = case
    ours = decoded(hyperslab, path, "rain", "-s", "time=-3:", "--where", "station=[7,'Bern, Belp']")
    theirs = dataset["rain"].isel(time=slice(-3, None)).sel(station=["7", "Bern, Belp"])
    assert_same(ours, theirs.values, "rain")


def test_what_xarray_packed_is_decoded_and_summed_alike(hyperslab, case):
    path, dataset, _ = case
    for name in ["t2m", "wet", "lead", "issued", "time", "height"]:
        assert_same(decoded(hyperslab, path, name), dataset[name].values, name)
    ours = json.loads(hyperslab("stats", "--json", path, "t2m", "--where", "time=2024-02").stdout)
    theirs = dataset["t2m"].sel(time="2024-02")
    assert ours == {
        "count": theirs.count().item(),
        "missing": theirs.isnull().sum().item(),
        "min": theirs.min().item(),
        "max": theirs.max().item(),
        "mean": pytest.approx(theirs.mean().item(), rel=1e-12),
    }


def test_a_cut_is_the_dataset_that_xarray_selects(hyperslab, case, tmp_path):
    path, dataset, seed = case
    where = ["--where", "time=2024-02, lat=48.1, station=[7, Oslo]", "--select", "lon=1::2"]
    hyperslab("copy", path, tmp_path / "all", *where, "--zarr-format", 2 + seed % 2)
    hyperslab("copy", path, tmp_path / "one", *where, "--vars", "t2m")
    theirs = dataset.sel(time="2024-02", station=["7", "Oslo"]).isel(lon=slice(1, None, 2))
    theirs = theirs.sortby("lat").sel(lat=48.1, method="nearest")
    xr.testing.assert_identical(xr.open_zarr(tmp_path / "all", chunks=None), theirs)
    xr.testing.assert_identical(xr.open_zarr(tmp_path / "one", chunks=None), theirs[["t2m"]])


def test_a_dataset_equals_itself_in_the_other_format(hyperslab, tmp_path):
    dataset = weather(np.random.default_rng(5))
    dataset.to_zarr(tmp_path / "2", zarr_format=2)
    dataset["t2m"].encoding["chunks"] = (7, 7, 7)
    dataset.to_zarr(tmp_path / "3", zarr_format=3)
    hyperslab("diff", tmp_path / "2", tmp_path / "3")
    dataset["t2m"][3, 2, 1] = 200
    dataset.to_zarr(tmp_path / "3", zarr_format=3, mode="w")
    said = hyperslab("diff", tmp_path / "2", tmp_path / "3", status=1).stdout.decode()
    assert said.startswith("t2m: 1 of 3360 values differ")
    assert "[3, 2, 1]" in said


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_every_packing_is_decoded_to_the_same_type_and_bits(hyperslab, tmp_path, zarr_format):
    rng, dataset = np.random.default_rng(zarr_format), xr.Dataset()
    for number, (dtype, attributes) in enumerate(PACKINGS):
        numbers = np.concatenate([np.arange(-4, 5), rng.integers(-3000, 3000, 50), [0]])
        values = numbers.astype(dtype)
        if values.dtype.kind == "f":
            values[9:] = [*rng.uniform(-3000, 3000, 50), 0.1]
        dataset[f"v{number}"] = ("x", values, attributes)
    theirs = stored(dataset, tmp_path / "d", zarr_format)
    for number, packing in enumerate(PACKINGS):
        ours = decoded(hyperslab, tmp_path / "d", f"v{number}")
        assert_same(ours, theirs[f"v{number}"].values, packing)


CALENDARS = "standard gregorian proleptic_gregorian julian noleap 365_day all_leap 366_day 360_day"

# Units, and the largest count that is tried in them.
CLOCKS = [
    ("days since 1-1-1 00:00:0.0", 800_000),
    ("Days since 1582-10-15", 40),
    ("d since -400-03-01", 400_000),
    ("hours since 1900-01-01 00:00:00.0", 1_500_000),
    ("hrs since 2000-02-28T06:30Z", 100),
    ("minute since 1992-10-8 15:15:42.5 -06:00", 9_000_000),
    ("secs since 1970-01-01 00:00:00 UTC", 2**31),
    ("ms since 2100-02-28 23:00:00 +05:30", 10**9),
    ("microseconds since 2261-12-01", 10**14),
]
OWN_CLOCKS = {"360_day": "months since 1960-01-01", "noleap": "common_years since 850-01-01"}


def spelled(date):
    """As ISO 8601, with the fraction of a second in groups of three digits."""
    year = f"{date.year:05}" if date.year < 0 else f"{date.year:04}"
    fraction = f".{date.microsecond:06}".removesuffix("000").removesuffix(".000")
    time = f"{date.hour:02}:{date.minute:02}:{date.second:02}{fraction}"
    return f"{year}-{date.month:02}-{date.day:02}T{time}"


@pytest.mark.parametrize(("number", "calendar"), list(enumerate(CALENDARS.split())))
def test_times_are_those_of_cftime(hyperslab, tmp_path, number, calendar):
    rng, dataset = np.random.default_rng(number), xr.Dataset()
    own = [(OWN_CLOCKS[calendar], 900)] if calendar in OWN_CLOCKS else []
    for index, (units, largest) in enumerate(CLOCKS + own):
        counts = np.unique(rng.integers(-largest, largest, 60, endpoint=True))
        if (index + number) % 2 and "microseconds" not in units:
            # xarray itself keeps the nanoseconds of Gregorian dates, where cftime rounds them.
            is_gregorian = "gregorian" in calendar or calendar == "standard"
            counts = counts + (0.25 if is_gregorian else rng.random(counts.size).round(3))
        dataset[f"t{index}"] = (f"t{index}", counts, {"units": units, "calendar": calendar})
    dataset.to_zarr(tmp_path / "d", zarr_format=2 + number % 2)

    for name, variable in dataset.variables.items():
        dates = cftime.num2date(variable.values, variable.attrs["units"], calendar)
        ours = hyperslab("cat", tmp_path / "d", name, "--decode").stdout.decode().split()
        assert ours == [spelled(date) for date in dates], variable.attrs
    month = dates[7].strftime("%Y-%m")
    found = hyperslab("cat", tmp_path / "d", name, "--decode", "--where", f"{name}={month}")
    within = [spelled(date) for date in dates if date.strftime("%Y-%m") == month]
    assert found.stdout.decode().split() == within
