//! What a kept store holds, as formulas.

use half::{bf16, f16};
use hyperslab::{Complex, DataType, Element, Slab, TimeUnit};

pub const BIG: &str = "123456789012345678901234567890";
pub const TITLE: &str = "Tromsø, \"70° N\"\n🌍";

/// As text, which is also each array's name once `:` is `-`.
pub const COMPRESSORS: [&str; 12] = [
    "none",
    "zstd:3",
    "gzip:5",
    "zlib:5",
    "lz4",
    "bz2:1",
    "lzma:1",
    "blosc:lz4:5:shuffle",
    "blosc:lz4hc:5:noshuffle",
    "blosc:blosclz:5:shuffle",
    "blosc:zlib:5:shuffle",
    "blosc:zstd:5:bitshuffle",
];

fn table<T: Element>(rows: u64, columns: u64, at: impl Fn(u64, u64) -> T) -> Slab {
    let values = (0..rows * columns).map(|index| at(index / columns, index % columns));
    Slab::from_vec([rows, columns], values.collect()).unwrap()
}

fn five<T: Element>(at: impl Fn(u8) -> T) -> Slab {
    Slab::from_vec([5], (0..5).map(at).collect()).unwrap()
}

/// Repeats enough for every compressor to compress it.
pub fn grid() -> Slab {
    table(40, 12, |row, column| (1000 * (row / 8) + column) as u16)
}

pub fn log(rows: std::ops::Range<u64>) -> Slab {
    table(rows.end - rows.start, 3, |row, column| (rows.start + row) as i64 * 10 - column as i64)
}

/// The last of its four chunks is never written, and -1 is its fill value.
pub fn sparse() -> Slab {
    table(4, 4, |row, column| if row >= 2 && column >= 2 { -1 } else { (4 * row + column) as i32 })
}

/// The types that npz and safetensors both hold.
pub fn numbers() -> Vec<(&'static str, Slab)> {
    vec![
        ("bool", five(|i| i % 2 == 0)),
        ("int8", five(|i| i8::MIN + i as i8)),
        ("int16", five(|i| i16::MIN + i16::from(i))),
        ("int32", five(|i| i32::MIN + i32::from(i))),
        ("int64", five(|i| i64::MIN + i64::from(i))),
        ("uint8", five(|i| u8::MAX - i)),
        ("uint16", five(|i| u16::MAX - u16::from(i))),
        ("uint32", five(|i| u32::MAX - u32::from(i))),
        ("uint64", five(|i| u64::MAX - u64::from(i))),
        ("float16", five(|i| f16::from_f32(f32::from(i) / 4.0))),
        ("float32", five(|i| 1.0 / f32::from(i))),
        ("float64", five(|i| -f64::from(i) / 3.0)),
        ("complex64", five(|i| Complex { re: f32::from(i), im: -0.5 * f32::from(i) })),
    ]
}

pub fn all_types() -> Vec<(&'static str, Slab)> {
    let words = || (0..5).map(|i| "ø".repeat(i));
    let strings = Slab::from_strings([5], words()).unwrap();
    let bytes = Slab::from_byte_strings([5], words()).unwrap();
    let counts = (0..5).map(|i| (i != 3).then_some(19_723 + i));
    let times = |data_type| Slab::from_times(data_type, [5], counts.clone()).unwrap();
    let record = "[('id', 'uint16'), ('depth', 'float64')]".parse().unwrap();
    let fields = [("id", five(u16::from)), ("depth", five(|i| 1.5 * f64::from(i)))];
    let others = [
        ("bfloat16", five(|i| bf16::from_f32(f32::from(i) * 64.0))),
        ("complex128", five(|i| Complex { re: 0.1 * f64::from(i), im: f64::from(i) })),
        ("datetime", times(DataType::DateTime(TimeUnit::Day.into()))),
        ("timedelta", times(DataType::TimeDelta(TimeUnit::Second.into()))),
        ("fixed_string", strings.cast(DataType::FixedString(4)).unwrap()),
        ("fixed_bytes", bytes.cast(DataType::FixedBytes(8)).unwrap()),
        ("string", strings),
        ("bytes", bytes),
        ("record", Slab::from_fields(record, [5], fields).unwrap()),
    ];
    numbers().into_iter().chain(others).collect()
}
