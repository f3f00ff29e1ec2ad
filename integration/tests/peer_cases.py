"""Arrays for hyperslab to write, with the values that NumPy says they then hold."""

import base64
import json
from dataclasses import dataclass, field, replace
from itertools import product
from math import prod

import ml_dtypes
import numpy as np

SIZED = ["i2", "i4", "i8", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
NUMBERS = ["|b1", "|i1", "|u1", *(order + name for name in SIZED for order in "<>")]
TIMES = ["<M8[s]", ">M8[ns]", "<M8[D]", "<M8[10ms]", "<m8[h]", ">m8[us]"]
TEXTS = ["|S5", "<U4", ">U4", "|V6"]
SMALL_FLOATS = [
    "bfloat16",
    *(f"float8_{name}" for name in ["e3m4", "e4m3fn", "e4m3fnuz", "e4m3b11fnuz"]),
    *(f"float8_{name}" for name in ["e5m2", "e5m2fnuz", "e8m0fnu"]),
]
RECORDS = {
    "record": [("id", "<i4"), ("x", "<f8"), ("ok", "|b1"), ("tag", "|S3")],
    "record_big": [("id", ">i4"), ("x", ">f8")],
    "record_mixed": [("id", ">i4"), ("x", "<f8"), ("z", ">u2")],
    "record_nested": [("id", "<U2"), ("at", [("x", "<f4"), ("y", "<f4")])],
    "record_subarray": [("id", "<u2"), ("box", "<i2", (2, 3))],
}
BLOSC = product(["lz4", "lz4hc", "blosclz", "zlib", "zstd"], ["noshuffle", "shuffle", "bitshuffle"])
COMPRESSORS = [
    *["none", "zlib:1", "gzip:6", "zstd:3", "zstd:-5", "lz4", "bz2:1", "lzma:0"],
    *(f"blosc:{codec}:5:{shuffle}" for codec, shuffle in BLOSC),
    *["blosc:lz4:5:auto", "blosc:zstd:0:shuffle"],
]
CHECKSUMS = ["crc32", "crc32c", "adler32", "fletcher32"]
WORDS = ["", "a", "é€𝄞", "x y", "0", "four"]


def dtype_named(name):
    if name in SMALL_FLOATS:
        return np.dtype(getattr(ml_dtypes, name))
    return np.dtype("O" if name in ("string", "bytes") else RECORDS.get(name, name))


def sample(dtype, shape, binary=False):
    """Seeded values over the type's whole range, with its extremes first."""
    random, count = np.random.default_rng(1), prod(shape)
    if dtype.names:
        values = np.zeros(shape, dtype)
        for name in dtype.names:
            values[name] = sample(dtype[name].base, values[name].shape)
        return values
    if dtype.kind in "OSU":
        words = [b"\0\xff", *map(str.encode, WORDS)] if binary or dtype.kind == "S" else WORDS
        return np.resize(np.array(words[::-1], dtype), shape).astype(dtype)
    if dtype.kind == "b":
        return np.asarray(random.random(shape) < 0.5)
    values = np.frombuffer(bytearray(random.bytes(count * dtype.itemsize)), dtype)
    extremes = []
    if dtype.kind in "iu":
        extremes = [np.iinfo(dtype).max, np.iinfo(dtype).min, 0]
    elif dtype.kind in "fc" and dtype.name not in SMALL_FLOATS:
        extremes = [np.finfo(dtype).max, -0.0, np.nan, -np.inf, np.finfo(dtype).smallest_subnormal]
    elif dtype.kind in "Mm":
        values[:] = random.integers(-(10**5), 10**5, count).astype(dtype.newbyteorder("="))
        extremes = ["NaT"]
    values[: len(extremes)] = np.array(extremes[:count], dtype)
    return values.reshape(shape)


def little(values):
    plain = values.dtype.name in SMALL_FLOATS
    return values if plain else values.astype(values.dtype.newbyteorder("<"))


def spell(values):
    """The type as `DataType` parses it."""
    dtype = little(values).dtype
    if dtype.kind == "O":
        return "bytes" if values.size and isinstance(values.flat[0], bytes) else "string"
    if dtype.names:
        return repr(dtype.descr)
    return dtype.name if dtype.name in SMALL_FLOATS else dtype.str


def slab(values):
    """Values as the driver takes them."""
    pieces = values.flat if values.dtype.kind == "O" else [little(values).tobytes()]
    pieces = [piece.encode() if isinstance(piece, str) else piece for piece in pieces]
    encoded = [base64.b64encode(piece).decode() for piece in pieces]
    return {"dtype": spell(values), "shape": values.shape, "pieces": encoded}


def create(at, values, path=None, **settings):
    """The step that creates an array and writes all of it."""
    if "attributes" in settings:
        settings["attributes"] = json.dumps(settings["attributes"])
    step = {"do": "create_array", "at": str(at), "path": path, "settings": settings}
    return {**step, "dtype": spell(values), "shape": values.shape, "values": slab(values)}


def assert_same(found, expected):
    """Bit for bit, apart from the byte order."""
    assert found.shape == expected.shape
    if expected.dtype.kind == "O":
        assert found.tolist() == expected.tolist()
    else:
        assert little(found).dtype == little(expected).dtype
        assert little(found).tobytes() == little(expected).tobytes(), f"{found}\n{expected}"


@dataclass
class Case:
    name: str
    type_name: str
    values: np.ndarray
    settings: dict = field(default_factory=dict)
    expected: np.ndarray | None = None
    written_rows: int | None = None
    """Only this many rows are written."""

    @property
    def features(self):
        """What a peer must support to read it."""
        filters = {f"filter {words[0]}" for words in self.settings.get("filters", [])}
        compressor = self.settings.get("compressor", "blosc").partition(":")[0]
        absent = [f"absent {self.type_name}"] if self.written_rows else []
        has_edge = np.mod(self.values.shape, self.settings.get("chunks", 1)).any()
        edge = [f"edge {self.type_name}"] if has_edge else []
        return {self.type_name, compressor, *filters, *absent, *edge}

    def step(self, folder, models):
        """A record with mixed byte orders has no builder call, so it copies a model's metadata."""
        settings = dict(self.settings)
        if self.type_name.startswith(">") or self.type_name == "record_big":
            settings["big_endian"] = True
        step = create(f"{folder}/{self.name}", self.values, **settings)
        if self.written_rows is not None:
            rows = self.values[: self.written_rows]
            step |= {"select": f":{self.written_rows}", "values": slab(rows)}
        if self.type_name == "record_mixed":
            model = {"zarr_format": 2, "shape": self.values.shape, "chunks": settings["chunks"]}
            model |= {"dtype": self.values.dtype.descr, "order": settings["order"]}
            (models / self.name).mkdir()
            (models / self.name / ".zarray").write_text(json.dumps(model))
            step["like"] = str(models / self.name)
        return step


def of_type(name, shape):
    return sample(dtype_named(name), shape, binary=name == "bytes")


def label(*words):
    safe = str.maketrans({"<": "le_", ">": "be_", "|": "", "[": "_", "]": "", ":": "_"})
    return "-".join(map(str, words)).translate(safe)


def types():
    for name in [*NUMBERS, *TIMES, *TEXTS, *SMALL_FLOATS, *RECORDS, "string", "bytes"]:
        for order, separator in ["C.", "F/"]:
            settings = {"chunks": [2, 3, 4], "order": order, "separator": separator}
            yield Case(label(name, order), name, of_type(name, (3, 4, 3)), settings)
    for order, separator in ["C/", "F."]:
        settings = {"chunks": [2, 3], "order": order, "separator": separator}
        yield Case(label("separator", order), "<i4", of_type("<i4", (3, 4)), settings)


def shapes():
    for name in ["|b1", "<i8", ">f4", "<c16", "<M8[s]", "<U4", "record", "string"]:
        yield Case(label("scalar", name), name, of_type(name, ()))
    yield Case("scalar-slash", "<i8", of_type("<i8", ()), {"separator": "/"})
    for shape in [(0,), (0, 3), (3, 0, 2)]:
        yield Case(label("empty", *shape), "<f4", of_type("<f4", shape))


def fills():
    """The first chunk is written in part, and the second not at all."""
    floats = [np.nan, np.inf, -np.inf, -0.0, 0.1]
    chosen = [
        *[("|b1", True), ("|i1", -128), (">i2", -2), ("<i8", -(2**63)), ("<u8", 2**64 - 1)],
        *product(["<f2", ">f4", "<f8"], floats),
        *[("<f4", 9.969209968386869e36), ("<f8", 5e-324)],
        *[("<c8", 1.5 - 2j), (">c16", complex(np.nan, -np.inf))],
        *[("<M8[s]", "2024-02-29"), (">M8[ns]", "NaT"), ("<m8[h]", -5)],
        *[("|S5", b"ab"), ("<U4", "é€"), (">U4", "x"), ("|V6", b"\0\1\2\3\4\xff")],
        *[("record", (7, 0.5, True, b"ab")), ("record_big", (7, 0.5))],
        *[("string", "n/a"), ("bytes", b"\xff?"), ("bfloat16", 1.5), ("float8_e5m2", -np.inf)],
    ]
    defaults = [
        *[("|b1", False), ("<i4", 0), ("<f2", np.nan), ("<f8", np.nan), ("<M8[s]", "NaT")],
        *[("|S5", b""), ("<U4", ""), ("record", (0, 0, False, b"")), ("string", "")],
        *[("bytes", b""), ("bfloat16", np.nan), ("float8_e4m3fn", np.nan)],
    ]
    kinds = {"fill": chosen, "default_fill": defaults, "null_fill": [("<i4", 0), ("<f8", 0)]}
    for kind, pairs in kinds.items():
        for number, (name, fill) in enumerate(pairs):
            values, fill = of_type(name, (6,)), np.array(fill, dtype_named(name))
            expected = values.copy()
            # With a null fill value, zarr-python 2 reads an absent chunk as uninitialised memory.
            rows = 4 if kind == "null_fill" else 2
            expected[rows:] = fill
            settings = {"chunks": [3]}
            if kind != "default_fill":
                settings["fill"] = slab(fill) if kind == "fill" else None
            title = label(kind, name, number)
            yield Case(title, name, values, settings, expected, written_rows=rows)


def smooth(name, shape=(40, 37)):
    """Values that compress, so that Blosc does not just copy them."""
    return (np.arange(prod(shape)) // 7 % 100).reshape(shape).astype(name)


def codecs():
    for compressor, name in product(COMPRESSORS, ["|u1", ">i2", "<f8"]):
        settings = {"chunks": [33, 37], "compressor": compressor}
        yield Case(label(compressor, name), name, smooth(name), settings)
    # Several Blosc blocks, of which the last is short.
    for compressor in ["blosc:lz4:1:shuffle", "blosc:zstd:1:bitshuffle", "blosc:blosclz:1:shuffle"]:
        settings = {"chunks": [601, 501], "compressor": compressor}
        yield Case(label("large", compressor), "<u2", smooth("<u2", (601, 501)), settings)
    for compressor in ["none", "zstd:3"]:
        settings = {"chunks": [4], "compressor": compressor}
        yield Case(label("string", compressor), "string", of_type("string", (7,)), settings)


def filters():
    def case(values, chain, expected=None, compressor="zlib:1", order="C"):
        settings = {"chunks": [33, 20], "filters": chain, "compressor": compressor, "order": order}
        name = label(*(words[0] for words in chain), values.dtype.str, compressor, order)
        return Case(name, values.dtype.str, values, settings, expected)

    for name in ["|u1", ">i2", "<f4", "<c16"]:
        yield case(of_type(name, (40, 37)), [["shuffle"]])
    for name, order in product(["|i1", "<u2", ">i4", "<i8"], "CF"):
        yield case(of_type(name, (40, 37)), [["delta"]], order=order)
    for checksum, compressor in product(CHECKSUMS, ["none", "blosc"]):
        yield case(of_type("<i2", (40, 37)), [[checksum]], compressor=compressor)
    yield case(smooth("<f8"), [["delta"]])
    yield case(of_type("|b1", (40, 37)), [["packbits"]])
    yield case(smooth("<i8"), [["astype", "<i2"]])

    kelvin = np.random.default_rng(2).uniform(200, 320, (40, 37))
    single = kelvin.astype("<f4")
    packed = ["fixedscaleoffset", "<i2", 273.15, 100]
    unpacked = np.around((kelvin - 273.15) * 100) / 100 + 273.15
    bits = single.view("<u4")
    rounded = ((bits + (bits >> 13 & 1) + 0xFFF) & 0xFFFFE000).view("<f4")
    yield case(kelvin, [["astype", "<f4"]], single.astype("<f8"))
    yield case(kelvin, [packed], unpacked)
    yield case(kelvin, [["quantize", 2]], np.around(kelvin * 128) / 128)
    yield case(single, [["bitround", 10]], rounded)
    yield case(single, [["bitround", 10], ["shuffle"]], rounded, "zstd:3", "F")
    yield case(kelvin, [packed, ["delta"], ["shuffle"], ["crc32c"]], unpacked, "blosc")
    yield case(smooth("<i4"), [["delta"], ["zlib:1"], ["adler32"]], compressor="none")
    yield case(smooth("<i4"), [["lz4"]], compressor="bz2:1")


CASES = [*types(), *shapes(), *fills(), *codecs(), *filters()]


def in_v3():
    """Each case that Zarr v3 can hold, as it is and in shards of 2 × 1 × 1… chunks."""
    for case in CASES:
        if case.type_name in ("record_mixed", "record_subarray"):
            continue
        settings = {**case.settings, "v3": True}
        yield replace(case, name=f"{case.name}-v3", settings=settings)
        if chunks := settings.get("chunks"):
            shards = [2 * chunks[0], *chunks[1:]]
            yield replace(case, name=f"{case.name}-shards", settings={**settings, "shards": shards})


V3_CASES = list(in_v3())
