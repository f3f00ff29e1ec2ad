"""Seeded random indices, with NumPy as the judge."""

import tracemalloc
from math import prod

import numpy as np
import pytest

from hyperslab import _indexing


@pytest.fixture(params=range(24))
def rng(request, monkeypatch):
    if request.param % 3 == 0:
        monkeypatch.setattr(_indexing, "MOST_POINTS", 7)
        monkeypatch.setattr(_indexing, "MOST_COPIED", 40)
    return np.random.default_rng(request.param)


@pytest.fixture
def pair(rng, create):
    shape = tuple(rng.integers(1, 7, rng.choice(5, p=[0.05, 0.1, 0.2, 0.35, 0.3])).tolist())
    model = np.arange(prod(shape), dtype="i4").reshape(shape)
    array = create(shape, "i4", chunks=rng.integers(2, 5, len(shape)), compressor="none")
    array[...] = model
    return array, model


def random_slice(rng, length):
    start, stop = (rng.choice([None, int(rng.integers(-length - 2, length + 3))]) for _ in "ab")
    return slice(start, stop, rng.choice([None, None, 1, 2, 3, -1, -2, 10**30]))


def random_key(rng, shape):
    """Mostly valid, with every kind of entry."""
    key, axis, joint = [], 0, rng.integers(1, 4, rng.integers(1, 4))
    while axis < len(shape) + (rng.random() < 0.05) and rng.random() < 0.9:
        length = shape[axis] if axis < len(shape) else 1
        kind = rng.choice(["int", "slice", "array", "mask", "other"], p=[0.15, 0.3, 0.3, 0.05, 0.2])
        if kind == "int":
            index = int(rng.integers(-length, length + (rng.random() < 0.1)))
            key.append([index, index, np.int8(index), np.array(index)][rng.integers(4)])
        elif kind == "slice":
            key.append(random_slice(rng, length))
        elif kind == "array":
            lengths = np.where(rng.random(len(joint)) < 0.6, joint, 1)[rng.integers(len(joint)) :]
            indices = rng.integers(-length, length + (rng.random() < 0.05), lengths, "i2")
            key.append(indices.tolist() if rng.random() < 0.3 else indices)
        elif kind == "mask":
            key.append(rng.random(shape[axis : axis + rng.integers(1, 4)]) < 0.6)
            axis += key[-1].ndim - 1
        else:
            key.append([None, None, ..., ..., True, np.False_][rng.integers(6)])
            axis += rng.integers(2) - 1 if key[-1] is ... else -1
        axis += 1
    return key[0] if len(key) == 1 and rng.random() < 0.5 else tuple(key)


def random_per_axis_key(rng, shape):
    def entry(length):
        return [
            int(rng.integers(-length, length)),
            random_slice(rng, length),
            rng.integers(-length, length, rng.integers(5)).tolist(),
            rng.random(length) < 0.6,
        ][rng.integers(4)]

    return tuple(map(entry, shape[: rng.integers(len(shape) + 1)]))


def per_axis(model, key):
    for axis, entry in reversed(list(enumerate(key))):
        model = model[(slice(None),) * axis + (entry,)]
    return model[()]


def random_values(rng, shape):
    """Of a shape that broadcasts to `shape`."""
    if rng.random() < 0.4:
        shape = [rng.choice([1, length]) for length in shape[rng.integers(len(shape) + 1) :]]
    return np.asarray(rng.integers(10**6, size=shape), order=rng.choice(["C", "F"]))


def assert_same(got, wanted, key):
    assert type(got) is type(wanted), key
    np.testing.assert_array_equal(got, wanted, err_msg=repr(key), strict=True)


def valid_keys(rng, array, model, count):
    """Checks on the way that the invalid ones raise."""
    for key in (random_key(rng, model.shape) for _ in range(count)):
        try:
            wanted = model[key]
        except IndexError:
            with pytest.raises(IndexError):
                array[key]
            with pytest.raises(IndexError):
                array[key] = 0
            continue
        try:
            array[key]
        except IndexError as error:
            # NumPy does not look at the indices of a selection that is empty.
            assert "out of bounds" in str(error) and wanted.size == 0, key
        else:
            yield key


def test_reads_give_what_numpy_gives(rng, pair):
    array, model = pair
    keys = list(valid_keys(rng, array, model, 200))
    assert len(keys) > 100
    for key in keys:
        assert_same(array[key], model[key], key)


def test_assignments_do_what_numpy_does(rng, pair):
    array, model = pair
    for key in valid_keys(rng, array, model, 60):
        values = random_values(rng, model[key].shape)
        array[key] = values
        # NumPy leaves open which of repeated indices wins; here it is the last in C order.
        places = np.arange(model.size).reshape(model.shape)[key]
        model.put(places, np.broadcast_to(values, places.shape))
        assert_same(array[...], model, key)


def test_oindex_selects_along_each_axis(rng, pair):
    array, model = pair
    for _ in range(40):
        key = random_per_axis_key(rng, model.shape)
        assert_same(array.oindex[key], per_axis(model, key), key)
        places = per_axis(np.arange(model.size).reshape(model.shape), key)
        array.oindex[key] = values = random_values(rng, places.shape)
        model.put(places, np.broadcast_to(values, places.shape))
        assert_same(array[...], model, key)


@pytest.mark.parametrize(
    "key", [1.0, "x", [0.5], 2**70, [2**70], np.array([2**64 - 1], "u8"), (..., ...), [True]]
)
def test_what_is_no_index_raises(create, key):
    with pytest.raises(IndexError):
        create((3, 3), "i4")[key]


def test_oindex_refuses_lists_with_several_axes(create):
    with pytest.raises(IndexError, match="one axis"):
        create((3, 3), "i4").oindex[[[0, 1]]]


def test_values_must_broadcast(create):
    array = create((2, 3), "i4")
    array[0] = [[[1, 2, 3]]]
    with pytest.raises(ValueError, match=r"\(2,\) to \(2, 3\)"):
        array[:] = [1, 2]
    assert array[:].tolist() == [[1, 2, 3], [0, 0, 0]]


def test_huge_and_empty_arrays_are_indexed(create):
    huge = create((2**40, 2**20), "u1", chunks=(4, 4))
    huge[-1, -3:] = 7
    assert huge[[-1, 0], [-1, 0]].tolist() == [7, 0]
    assert huge[:: -(2**39), -1].tolist() == [7, 0]
    with pytest.raises(MemoryError):
        huge[...]
    assert create((0, 3), "u1")[::-1, [0, 2]].shape == (0, 2)


def test_reads_and_contiguous_writes_copy_nothing_and_broadcasts_little(create, monkeypatch):
    monkeypatch.setattr(_indexing, "MOST_COPIED", 1 << 18)
    array = create((64, 1 << 16), "u1", chunks=(4, 1 << 16), compressor="none")
    values = np.ones(array.shape, "u1")
    tracemalloc.start()
    try:
        array[...] = values
        got = array[...]
        array[...] = 2
        assert tracemalloc.get_traced_memory()[1] < values.nbytes / 4
    finally:
        tracemalloc.stop()
    got += 1
    np.testing.assert_array_equal(got, array[...])


def test_a_comparison_is_of_the_values(create):
    array, other = create(4, "i4"), create(2, str)
    array[:], other[:] = [0, 5, 5, 7], ["a", "b"]
    assert (array > 5).tolist() == (array == [1, 1, 1, 7]).tolist() == [False, False, False, True]
    array[array != 0] = 1
    other[other == "b"] = "c"
    assert (array[:].tolist(), other[:].tolist()) == ([0, 1, 1, 1], ["a", "c"])


def test_handles_compare_and_hash_by_identity(create):
    array, other = create(4, "i4"), create(4, "i4")
    assert [array == each for each in (array, other, None, "sentinel")] == [True, *[False] * 3]
    assert [array != each for each in (array, other, None)] == [False, True, True]
    assert {array: 1, other: 2}[array] == 1
