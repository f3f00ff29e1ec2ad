"""Every filter gives the bytes that numcodecs gives, for every type and setting that it takes."""

import base64
import itertools
import json
import warnings
from collections import Counter

import numcodecs
import numpy as np
import pytest

LENGTH = 24
INTEGERS = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]
FLOATS = ["f2", "f4", "f8"]
UNITS = ["Y", "M", "W", "D", "6h", "m", "s", "10ms", "ns"]
TIMES = [f"{kind}8[{unit}]" for kind in "Mm" for unit in ("D", "s")]
TYPES = ["b1", *INTEGERS, *FLOATS, "c8", "c16", *TIMES, "S30", "S40", "U30", "U40"]
PAIRS = [
    *itertools.product(TYPES, repeat=2),
    *((f"{kind}8[{a}]", f"{kind}8[{b}]") for kind in "Mm" for a in UNITS for b in UNITS),
    *((f"M8[{unit}]", "S40") for unit in UNITS),
    ("V3", "V3"),
    ("V3", "V5"),
]


def samples(random, dtype):
    """Ever tamer values, so that some suit any stored type."""
    steps = random.integers(0, 2, LENGTH)
    counts = random.integers(0, 100, LENGTH), steps.cumsum(), steps, np.sort(steps)
    wide = random.integers(-(1 << 62), 1 << 62, LENGTH) >> random.integers(0, 62, LENGTH)
    if dtype.kind in "fc":
        real, imaginary = random.normal(size=(2, LENGTH)) * 10.0 ** random.integers(-5, 4, LENGTH)
        yield real + 1j * imaginary
        yield (counts[0] - 50 + 1j * counts[1]) / 2
    elif dtype.kind in "Mm":
        signed = counts[0] - 50
        yield np.append(signed[2:], [-(1 << 63)] * 2)
        yield from (signed * factor for factor in (86400 * 10**9, 86400, 420, 12))
    elif dtype.kind in "SU":
        yield random.choice(["", "a", "two words", "x" * 30], LENGTH)
        yield from (counts[0] / 8, counts[0] - 1j * counts[1], counts[0].astype("M8[D]"))
    elif dtype.kind == "V":
        yield np.frombuffer(random.bytes(LENGTH * dtype.itemsize), dtype)
    elif dtype.kind != "b":
        yield from (wide, np.abs(wide) % (1 << 11))
    yield from counts


def settings(random):
    """Configurations, each with the array's type."""

    def ordered(name):
        return np.dtype(random.choice(["<", ">"]) + name).str

    for pair in PAIRS:
        dtype, astype = map(ordered, pair)
        yield dtype, {"id": "astype", "decode_dtype": dtype, "encode_dtype": astype}
        types = {"dtype": dtype, "astype": astype}
        yield dtype, {"id": "delta", **types}
        for offset, scale in (0, 1), [(-3, 3), (-1.5, 10.0), (0, 2.0)][random.integers(3)]:
            yield dtype, {"id": "fixedscaleoffset", "offset": offset, "scale": scale, **types}
        for digits in (-1, 0, 1, 1.5, 3, 8) if set(pair) <= set(FLOATS) else ():
            yield dtype, {"id": "quantize", "digits": digits, **types}
    for name, bits in zip(FLOATS, (10, 23, 52), strict=True):
        yield from (("<" + name, {"id": "bitround", "keepbits": keep}) for keep in range(bits + 1))
    yield from ((dtype, {"id": "packbits"}) for dtype in ("|b1", "|i1", "|u1"))
    for dtype in map(ordered, TYPES):
        yield dtype, {"id": "shuffle", "elementsize": int(random.choice([-1, 1, 2, 3, 8, 24]))}
        yield dtype, {"id": "fletcher32"}
        location = random.choice([None, "start", "end"])
        for name in "crc32", "crc32c", "adler32":
            yield dtype, {"id": name, "location": location}


def round_trip(configuration, dtype, sample):
    """The values, the chunk and what numcodecs reads from it, if that is much the same."""
    try:
        codec, values = numcodecs.get_codec(configuration), sample.astype(dtype)
        chunk = numcodecs.compat.ensure_bytes(codec.encode(values))
        back = np.frombuffer(numcodecs.compat.ensure_bytes(codec.decode(chunk)), dtype)
    except (TypeError, ValueError, ArithmeticError, RuntimeError):
        return None
    if len(np.unique(values)) == 1 or wraps_a_float(configuration, chunk, back):
        return None
    is_same = back.tobytes() == values.tobytes()
    if not is_same and dtype.kind in "fc" and back.shape == values.shape:
        rounds = configuration["id"] in ("quantize", "bitround")
        is_same = np.isfinite(back).all() if rounds else np.allclose(back, values, 1e-2, 0.06)
    return (values, chunk, back) if is_same else None


def wraps_a_float(configuration, chunk, back):
    """Whether numcodecs cast a float to an integer that cannot hold it, which C leaves open."""
    if configuration["id"] != "fixedscaleoffset" or back.dtype.kind not in "iub":
        return False
    stored = np.frombuffer(chunk, configuration["astype"]).astype(float)
    return not np.allclose(stored / configuration["scale"] + configuration["offset"], back, atol=1)


def cases(seed):
    random = np.random.default_rng(seed)
    for dtype, configuration in settings(random):
        dtype = np.dtype(dtype)
        trips = (round_trip(configuration, dtype, sample) for sample in samples(random, dtype))
        if trip := next(filter(None, trips), None):
            yield configuration, *trip


def create(folder, configuration, dtype):
    folder.mkdir(parents=True)
    grid = {"zarr_format": 2, "shape": [LENGTH], "chunks": [LENGTH], "order": "C"}
    members = {"dtype": dtype.str, "filters": [configuration], "fill_value": None}
    (folder / ".zarray").write_text(json.dumps(grid | members))


def little(values):
    return values.astype(values.dtype.newbyteorder("<"))


def is_delta_of_integers_as_floats(configuration):
    """There hyperslab's differences do not wrap, so that their sums stay exact."""
    kinds = (np.dtype(configuration.get(name)).kind for name in ("dtype", "astype"))
    return configuration["id"] == "delta" and "".join(kinds) in ("if", "uf", "ic", "uc")


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
def test_filters_agree_with_numcodecs(hyperslab, run_steps, tmp_path):
    with warnings.catch_warnings(action="ignore"), np.errstate(over="raise", invalid="raise"):
        all_cases = list(cases(seed=1))
    counts = Counter(configuration["id"] for configuration, *_ in all_cases)
    assert len(counts) == 11
    assert min(counts[name] for name in ("astype", "delta", "fixedscaleoffset")) > 200

    steps = []
    for number, (configuration, values, chunk, _) in enumerate(all_cases):
        theirs, ours = tmp_path / "theirs" / str(number), tmp_path / "ours" / str(number)
        create(theirs, configuration, values.dtype)
        (theirs / "0").write_bytes(chunk)
        create(ours, configuration, values.dtype)
        pieces = [base64.b64encode(little(values).tobytes()).decode()]
        slab = {"shape": [LENGTH], "dtype": little(values).dtype.str, "pieces": pieces}
        steps.append({"do": "write", "at": str(ours), "values": slab})
    (tmp_path / "theirs/.zgroup").write_text('{"zarr_format": 2}')
    hyperslab("copy", tmp_path / "theirs", tmp_path / "read.npz")
    run_steps(*steps)

    with np.load(tmp_path / "read.npz") as read:
        for number, (configuration, _, chunk, back) in enumerate(all_cases):
            assert read[str(number)].tobytes() == little(back).tobytes(), configuration
            ours = (tmp_path / f"ours/{number}/0").read_bytes()
            if is_delta_of_integers_as_floats(configuration):
                ours, chunk = (
                    numcodecs.get_codec(configuration).decode(ours).tobytes(),
                    back.tobytes(),
                )
            assert ours == chunk, configuration
