"""Every type survives, and no assignment changes a value in silence."""

import datetime
import itertools
from fractions import Fraction

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
import zarr

import hyperslab

NUMBERS = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
RECORD = np.dtype([("a", "u1"), ("b", "f4", (2,)), ("c", [("d", "U2")])], align=True)
SHARED = [
    *(np.array([0, 1, 100]).astype(dtype) for dtype in NUMBERS),
    np.array(["", "é€", "abc"]),
    np.array([b"", b"\xff", b"abc"]),
    np.array(["", "a\0", "é" * 99], "T"),
    np.array(["NaT", "1969-12-31", "2026-01-02T03:04:50"], "M8[10s]"),
    np.array(["NaT", -1, 5], "m8[ns]"),
    np.array([(1, 2.5), (3, -4), (5, 6)], [("a", "u1"), ("b", "f8")]),
]
OTHERS = [
    np.array([b"ab", b"\0\0", b"c\0"], "V2"),
    np.array([(i, (i, 0.5), ("é",)) for i in range(3)], RECORD),
    np.array([(0.5, 1), (2, 3), (4, 5)], [("x", ml_dtypes.bfloat16), ("y", "i2")]),
    *(np.array([0, 1.5, -8], name) for name in ["bfloat16", "float8_e4m3fn", "float8_e5m2"]),
]


def name(values):
    return str(values.dtype)


@pytest.mark.parametrize("values", SHARED + OTHERS, ids=name)
def test_values_survive(create, values):
    array = create(4, values.dtype, chunks=2, fill_value=values[2])
    array[2::-1] = values
    assert array.dtype == values.dtype
    np.testing.assert_array_equal(array[[2, 1, 0]], values, strict=True)
    assert array[3] == array.fill_value == values[2]
    assert type(array[0]) is type(values[2])
    assert array.append(values) == range(4, 7)
    np.testing.assert_array_equal(array[4:], values, strict=True)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("values", SHARED, ids=name)
def test_zarr_python_agrees(tmp_path, values):
    hyperslab.create(tmp_path / "ours", 3, values.dtype)[:] = values
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "ours")[:], values, strict=True)
    zarr.create_array(tmp_path / "theirs", data=values, zarr_format=2)
    np.testing.assert_array_equal(hyperslab.open(tmp_path / "theirs")[:], values, strict=True)


def test_str_and_bytes_have_any_length(create):
    for kind, items in [(str, ["a\0", "é" * 999]), (bytes, [b"a\0", b"\xff" * 999])]:
        array = create((2, 2), kind)
        array[0] = items
        assert array[:].tolist() == [items, [kind(), kind()]]
        assert array[[0, 0], [1, 0]].tolist() == items[::-1]


def test_byte_order_is_no_part_of_a_value(create):
    array = create(2, ">i4")
    array[:] = np.array([1, 258], ">i4")
    np.testing.assert_array_equal(array[:], np.array([1, 258], "<i4"), strict=True)


def exact(value):
    parts = (value.real, value.imag) if value.dtype.kind == "c" else (value, np.int8(0))
    return [Fraction(part.item()) if np.isfinite(part) else str(float(part)) for part in parts]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("target", [*NUMBERS, "bfloat16", "float8_e4m3fn"])
def test_a_typed_number_is_stored_exactly_or_refused(create, target):
    array = create((), target)
    edges = [0, 1, -1, 127, 255, 2049, 2**24 + 1, -(2**31), 2**53 + 1, 2**63 - 1, 2**64 - 1]
    edges += [0.1, 0.5, 2.0**63, -(2.0**63), 2.0**64, 1e300, np.inf, -np.inf, np.nan, 1j]
    for edge, source in itertools.product(edges, [*NUMBERS, "bfloat16"]):
        value = np.array(edge).astype(source)[()]
        if exact(value.astype(target)) == exact(value):
            array[()] = value
            assert exact(array[()]) == exact(value)
        else:
            with pytest.raises(ValueError, match="cannot hold"):
                array[()] = value


@pytest.mark.parametrize(
    ("dtype", "given", "stored"),
    [
        ("f4", 0.1, np.float32(0.1)),
        ("f4", [1, 0.1], np.float32([1, 0.1])),
        ("c8", 0.1j, np.complex64(0.1j)),
        ("bfloat16", 0.1, ml_dtypes.bfloat16(0.1)),
        ("f8", 2**70, 2.0**70),
        ("f2", np.nan, np.nan),
        ("i8", [2**53 + 1, 1.0], [2**53 + 1, 1]),
        ("u8", 2**64 - 1, 2**64 - 1),
        ("i2", pd.Series([1, 2]), [1, 2]),
        ("?", [0, 1], [False, True]),
        ("U2", np.array(["a", "bc"], "U9"), ["a", "bc"]),
        ("T", np.array(["a", "bc"]), ["a", "bc"]),
        ("M8[s]", "2026-01-02", np.datetime64("2026-01-02")),
        ("M8[s]", ["NaT", datetime.date(2026, 1, 2)], np.array(["NaT", "2026-01-02"], "M8[s]")),
        ("M8[ns]", pd.Timestamp(1001), np.datetime64(1001, "ns")),
        ("m8[s]", datetime.timedelta(minutes=1), np.timedelta64(60, "s")),
        ("i1,f4", (1, 0.1), np.array((1, 0.1), "i1,f4")),
        ("i1,f4", np.array((1, 2), "i8,>i2"), np.array((1, 2), "i1,f4")),
    ],
    ids=repr,
)
def test_what_fits_is_converted(create, dtype, given, stored):
    array = create(2, dtype)
    array[:] = given
    np.testing.assert_array_equal(array[:], stored)


@pytest.mark.parametrize(
    ("dtype", "given", "error"),
    [
        ("u1", 256, ValueError),
        ("u1", -1, ValueError),
        ("i8", 2**70, ValueError),
        ("i8", [2**63, -1], ValueError),
        ("i4", 1.5, ValueError),
        ("i4", float("nan"), ValueError),
        ("i4", 1j, TypeError),
        ("?", 2, ValueError),
        ("f4", 1e300, ValueError),
        ("f8", 2**53 + 1, ValueError),
        ("f8", [2**53 + 1, 0.5], ValueError),
        ("f8", 10**400, ValueError),
        ("f8", 1j, ValueError),
        ("f8", None, TypeError),
        ("f8", "1", TypeError),
        ("f8", np.datetime64("2026"), TypeError),
        ("f8", np.ma.array([1.0, 2.0], mask=[0, 1]), ValueError),
        ("float8_e4m3fn", 1000.0, ValueError),
        ("U2", "abc", ValueError),
        ("U2", "a\0", ValueError),
        ("U2", np.array("abc"), ValueError),
        ("S2", "a", TypeError),
        ("V2", b"a", ValueError),
        ("T", 1, TypeError),
        ("T", ["a", None], TypeError),
        ("M8[D]", "2026-01-02T03", ValueError),
        ("M8[ns]", np.datetime64("9999-01-01"), ValueError),
        ("M8[us]", pd.Timestamp(1001), ValueError),
        ("M8[s]", 1, TypeError),
        ("m8[s]", np.timedelta64(1, "M"), TypeError),
        ("i1,f4", (300, 0), ValueError),
        ("i1,f4", np.zeros(2, [("f1", "i1"), ("f0", "f4")]), TypeError),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_what_would_change_is_refused(create, dtype, given, error):
    array = create(2, dtype)
    before = array[:].tolist()
    with pytest.raises(error):
        array[:] = given
    assert repr(array[:].tolist()) == repr(before)


def test_a_missing_ml_dtypes_is_named(tmp_path, script):
    hyperslab.create(tmp_path / "a", 2, "bfloat16")
    source = """
        import sys, hyperslab
        sys.modules["ml_dtypes"] = None
        try:
            hyperslab.open(sys.argv[1])[:]
        except NotImplementedError as error:
            print(error)
    """
    assert "ml_dtypes" in script(source, tmp_path / "a")
