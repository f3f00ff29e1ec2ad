"""NumPy, the safetensors package and zarr-python read exactly what hyperslab exported."""

import io
import json

import fsspec
import numpy as np
import pytest
import safetensors
import zarr
from peer_cases import NUMBERS, RECORDS, TEXTS, TIMES, assert_same, create, label, of_type, slab

NUMPY_TYPES = [*NUMBERS, *TIMES, *TEXTS, *RECORDS]
TENSOR_TYPES = {
    **{"|b1": "BOOL", "|u1": "U8", "|i1": "I8", "<u2": "U16", "<i2": "I16", "<u4": "U32"},
    **{"<i4": "I32", "<u8": "U64", "<i8": "I64", "<f2": "F16", "<f4": "F32", "<f8": "F64"},
    **{"<c8": "C64", "bfloat16": "BF16", "float8_e5m2": "F8_E5M2", "float8_e4m3fn": "F8_E4M3"},
    "float8_e8m0fnu": "F8_E8M0",
}
FACTS = {"format": "pt", "épochs": 3, "sizes": [1, 2]}


def arrays_of(type_names):
    return {
        **{label(name): of_type(name, (3, 5)) for name in type_names},
        "scalar": of_type("<f8", ()),
        "empty": of_type("<i4", (0, 3)),
        "dense/größe 1": of_type("<i2", (4,)),
    }


def content(place):
    with fsspec.open(place) as file:
        return file.read()


def write_group(run_steps, place, arrays):
    """In F order and small chunks, so that an export has to rearrange the values."""
    run_steps(
        {"do": "create_group", "at": place},
        {"do": "update_group", "at": place, "attributes": json.dumps(FACTS)},
        *(
            create(place, values, name, chunks=[2] * values.ndim, order="F", attributes=FACTS)
            for name, values in arrays.items()
        ),
    )


@pytest.fixture(params=["bundle", "copy"])
def export(request, run_steps, hyperslab, writable, tmp_path):
    """Makes one file of named arrays, from memory or from a Zarr group, and gives its bytes."""

    def run(arrays, extension):
        place = f"{writable}/out.{extension}"
        if request.param == "bundle":
            slabs = [(name, slab(values)) for name, values in arrays.items()]
            run_steps(
                {"do": "bundle", "at": place, "slabs": slabs, "attributes": json.dumps(FACTS)}
            )
        else:
            write_group(run_steps, str(tmp_path / "source"), arrays)
            hyperslab("copy", tmp_path / "source", place)
        return content(place)

    return run


def test_numpy_reads_saved_slabs(run_steps, writable):
    arrays = {
        f"{writable}/{n}.npy": values for n, values in enumerate(arrays_of(NUMPY_TYPES).values())
    }
    run_steps(*({"do": "save", "at": at, "values": slab(values)} for at, values in arrays.items()))
    for place, values in arrays.items():
        file = content(place)
        assert_same(np.load(io.BytesIO(file)), values)
        assert (len(file) - values.nbytes) % 64 == 0


def test_numpy_reads_an_array_that_needs_a_multipart_upload(hyperslab, writable, tmp_path):
    values = of_type(">u4", (2500, 2600))
    zarr.create_array(tmp_path / "a", data=values, chunks=(700, 900), zarr_format=2)
    hyperslab("copy", tmp_path / "a", f"{writable}/a.npy")
    assert_same(np.load(io.BytesIO(content(f"{writable}/a.npy"))), values)


def test_numpy_reads_npz(export):
    arrays = arrays_of(NUMPY_TYPES)
    found = np.load(io.BytesIO(export(arrays, "npz")))
    assert sorted(found) == sorted(arrays)
    for name, values in arrays.items():
        assert_same(found[name], values)


def test_safetensors_reads_every_type(export, tmp_path):
    arrays = arrays_of(TENSOR_TYPES)
    file = export(arrays, "safetensors")
    found = dict(safetensors.deserialize(file))
    assert found.keys() == arrays.keys()
    for name, values in arrays.items():
        assert (tuple(found[name]["shape"]), found[name]["data"]) == (
            values.shape,
            values.tobytes(),
        )
    assert {name: found[label(name)]["dtype"] for name in TENSOR_TYPES} == TENSOR_TYPES

    (tmp_path / "fetched").write_bytes(file)
    with safetensors.safe_open(tmp_path / "fetched", "numpy") as opened:
        assert opened.metadata() == {"format": "pt", "épochs": "3", "sizes": "[1, 2]"}


@pytest.mark.parametrize("consolidated", [False, True])
def test_zarr_python_reads_a_zip(run_steps, hyperslab, writable, tmp_path, consolidated):
    arrays = arrays_of(["|b1", "<i8", "<f4", "<c16", "<U4", "<M8[s]", "record"])
    write_group(run_steps, f"{writable}/source", arrays)
    hyperslab("copy", f"{writable}/source", f"{writable}/out.zip")
    (tmp_path / "fetched.zip").write_bytes(content(f"{writable}/out.zip"))
    with zarr.storage.ZipStore(tmp_path / "fetched.zip", mode="r") as store:
        group = zarr.open_group(store, mode="r", use_consolidated=consolidated)
        assert group.attrs.asdict() == FACTS
        for name, values in arrays.items():
            assert_same(np.asarray(group[name][...]), values)
            assert group[name].attrs.asdict() == FACTS
