"""Many windows, masks, iteration, mapped files and the buffered writer, with NumPy as the judge."""

import gc
import pickle
import tracemalloc

import numpy as np
import pytest

import hyperslab
from hyperslab import _indexing

MODEL = np.arange(12 * 10 * 8, dtype="i4").reshape(12, 10, 8)


@pytest.fixture(
    params=[{}, {"compressor": "none"}, {"order": "F"}, {"shards": (8, 10, 8)}],
    ids=["blosc", "raw", "fortran", "shards"],
)
def cube(create, request):
    return create(data=MODEL, chunks=(4, 5, 4), **request.param)


def requests(array, work):
    before = array.engine_stats()["requests"]
    work()
    return array.engine_stats()["requests"] - before


@pytest.mark.parametrize(
    "keys",
    [
        [np.s_[z, y : y + 3, 2:7] for z, y in [(0, 0), (-1, 4), (0, 1), (np.int32(5), 7), (0, 0)]],
        [np.s_[..., 1], np.s_[:, :, -1]],
        [np.s_[[3, 1, 3], ::2], np.s_[np.array([-1, 0, 5]), 1::2]],
        [(1, 2, 3), (11, 9, 7)],
        [np.s_[::-1, 0], np.s_[:, 1]],
        [np.s_[2:2], np.s_[5:1]],
    ],
)
def test_windows_are_stacked(cube, keys):
    expected = np.stack([MODEL[key] for key in keys])
    np.testing.assert_array_equal(cube.read_many(iter(keys)), expected, strict=True)
    for out in np.zeros_like(expected), np.zeros(expected.shape, "i4", order="F"):
        assert cube.read_many(keys, out=out) is out
        np.testing.assert_array_equal(out, expected)


def test_ranges_of_any_length_are_concatenated(create):
    for values in np.arange(100.0), np.array([f"é{i}" * (i % 9) for i in range(100)], "T"):
        array, keys = create(data=values, chunks=(16,)), [np.s_[90:], np.s_[3:3], np.s_[10:40]]
        expected = np.concatenate([values[key] for key in keys])
        np.testing.assert_array_equal(array.read_many(keys, concatenate=True), expected)
        with pytest.raises(ValueError, match="concatenate=True"):
            array.read_many(keys)


def test_windows_of_a_field_have_its_type(create):
    dtype = np.dtype([("x", "u1"), ("y", "f8")], align=True)
    array = create(data=np.array([(1, 0.5), (2, 1.5), (3, 2.5)], dtype))
    keys, expected = [("y", np.s_[:2]), ("y", np.s_[1:])], np.array([[0.5, 1.5], [1.5, 2.5]])
    for out in None, np.zeros((2, 2)):
        np.testing.assert_array_equal(array.read_many(keys, out), expected, strict=True)
    assert array.read_many([(["y", "x"], 1)]).tolist() == [(1.5, 2)]
    assert array.read_many([np.s_[::-1]]).dtype == array.dtype
    with pytest.raises(TypeError, match="float64"):
        array.read_many(keys, np.zeros((2, 2), array.dtype))
    with pytest.raises(TypeError, match="different types"):
        array.read_many(["x", "y"])


def test_windows_share_their_chunks(create):
    array = create(data=MODEL, chunks=(4, 5, 8))
    keys = [np.s_[z, y : y + 4] for z in range(4) for y in range(7)]
    assert requests(array, lambda: array.read_many(keys)) == 2


def test_a_bad_window_or_output_changes_nothing(cube):
    with pytest.raises(IndexError, match="index 12 is out of bounds"):
        cube.read_many([0, 12])
    out = np.full((8, 10, 2), -1, "i4")
    with pytest.raises(ValueError, match=r"\(2, 10, 8\)"):
        cube.read_many([0, 1], out)
    with pytest.raises(TypeError, match="int32"):
        cube.read_many([0, 1], np.zeros((2, 10, 8), "f4"))
    assert (out == -1).all()


def test_a_mask_is_not_listed(create):
    values = np.random.default_rng(0).integers(0, 100, (1000, 1000), "u1")
    array, mask = create(data=values, chunks=(100, 300)), values < 50
    tracemalloc.start()
    found = array[mask]
    array[mask] = 255
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4 * found.nbytes
    np.testing.assert_array_equal(found, values[mask])
    np.testing.assert_array_equal(array[...], np.where(mask, 255, values))


@pytest.mark.parametrize("axes", [(0, 1), (1, 2), (0, 1, 2)])
def test_a_value_broadcast_over_a_mask_is_laid_out_in_pieces(create, monkeypatch, axes):
    monkeypatch.setattr(_indexing, "MOST_COPIED", 1 << 18)
    model = np.zeros((64, 64, 128))
    array = create(data=model, chunks=(4, 32, 128), compressor="none")
    mask = np.random.default_rng(0).random([model.shape[axis] for axis in axes]) < 0.9
    mask[:8] = False
    key = (slice(None),) * axes[0] + (mask,)
    tracemalloc.start()
    array[key] = 1
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    model[key] = 1
    assert peak < model.nbytes / 4
    np.testing.assert_array_equal(array[...], model)


def test_any_byte_but_zero_is_true_in_a_mask(create):
    array = create(data=np.arange(4).reshape(2, 2))
    mask = np.array([[0, 255], [2, 1]], "u1").view(bool)
    assert array[mask].tolist() == [1, 2, 3]
    array[mask] = [7, 8, 9]
    assert array[...].tolist() == [[0, 7], [8, 9]]


def test_indices_in_the_other_byte_order_are_not_misread(create):
    array = create(data=np.arange(10))
    assert array[np.array([0, 3], ">i8")].tolist() == [0, 3]


def test_iteration_reads_a_chunk_at_a_time_and_sees_writes(create):
    array = create(data=MODEL, chunks=(6, 10, 8))
    assert requests(array, lambda: np.testing.assert_array_equal(list(array), MODEL)) == 2
    for number, row in enumerate(array):
        assert (row == (MODEL[0] if number == 0 else number)).all()
        if number < 11:
            array[number + 1] = number + 1
    rows = iter(array)
    next(rows)
    array.resize((1, 10, 8))
    with pytest.raises(IndexError):
        next(rows)


def test_iteration_keeps_its_block_until_a_buffered_writer_flushes(create):
    array = create(data=MODEL, chunks=(6, 10, 8))

    def double():
        for number, row in enumerate(array):
            writer[number] = 2 * row

    with array.buffered() as writer:
        assert requests(array, double) == 2
        rows = iter(array)
        next(rows)
    np.testing.assert_array_equal(list(rows), 2 * MODEL[1:])


def test_text_keeps_its_nuls_and_its_length(create):
    values = np.array(["", "a\0", "é" * 8, "x" * 300, "\0"] * 3, "T")
    found = create(data=values, chunks=(4,))[...]
    assert found.tolist() == values.tolist()
    found[0] = "long enough to leave the item itself"
    assert found[3] == "x" * 300


def test_a_mapped_file_gives_writable_copies(tmp_path):
    np.save(path := tmp_path / "a.npy", MODEL)
    array = pickle.loads(pickle.dumps(hyperslab.open(path, mapped=True)))
    for key in 3, np.s_[...], np.array([7, 0, 7]), np.s_[:, 2:4]:
        np.testing.assert_array_equal(found := array[key], MODEL[key], strict=True)
        found[...] = 0
    np.testing.assert_array_equal(np.load(path), MODEL)
    with pytest.raises(ValueError, match="local file"):
        hyperslab.open(path.read_bytes(), mapped=True)


@pytest.mark.parametrize("memory", [None, "8KiB", 1])
def test_a_buffered_writer_gives_what_plain_writes_would(cube, memory):
    model, rng, row = MODEL.copy(), np.random.default_rng(1), np.zeros((10, 8), "i4")
    with cube.buffered(memory) as writer:
        for step in range(60):
            row[...] = step
            if step % 20 > 16:
                writer.append(row[None])
                model = np.concatenate([model, row[None]])
            else:
                at = int(rng.integers(-12, 12))
                key = [at, np.s_[at, ::-1], np.s_[at:]][step % 3]
                writer[key] = model[key] = row
        writer[model > 50] = model[model > 50] = -1
    np.testing.assert_array_equal(cube[...], model, strict=True)
    with pytest.raises(ValueError, match="closed"):
        writer[0] = 1


def test_a_buffered_writer_flushes_after_an_exception_and_warns_of_a_loss(create):
    array = create((4,), "i4")
    with pytest.raises(KeyError), array.buffered() as writer:
        writer[0] = 5
        assert array[0] == 0
        raise KeyError
    assert array[0] == 5
    writer = array.buffered()
    writer[1] = 6
    with pytest.warns(RuntimeWarning, match="last 1 writes are lost.*flush"):
        del writer
        gc.collect()
