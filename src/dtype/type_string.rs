//! The spellings of types other than records: names such as `float32`, and NumPy's `<f4`.

use super::{ByteOrder, DataType, TimeStep};
use crate::error::{Error, Result};

/// The spelling of Python objects, which is also how Zarr types variable-length items.
pub(super) const OBJECT: &str = "|O";

/// NumPy's numbers, with their names and codes.
const NUMBERS: [(DataType, &str, &str); 14] = [
    (DataType::Bool, "bool", "b1"),
    (DataType::Int8, "int8", "i1"),
    (DataType::Int16, "int16", "i2"),
    (DataType::Int32, "int32", "i4"),
    (DataType::Int64, "int64", "i8"),
    (DataType::UInt8, "uint8", "u1"),
    (DataType::UInt16, "uint16", "u2"),
    (DataType::UInt32, "uint32", "u4"),
    (DataType::UInt64, "uint64", "u8"),
    (DataType::Float16, "float16", "f2"),
    (DataType::Float32, "float32", "f4"),
    (DataType::Float64, "float64", "f8"),
    (DataType::Complex64, "complex64", "c8"),
    (DataType::Complex128, "complex128", "c16"),
];

/// The floats that NumPy lacks. Zarr takes them by name, and always little-endian.
const EXTENSIONS: [(DataType, &str); 11] = [
    (DataType::BFloat16, "bfloat16"),
    (DataType::Float8E3M4, "float8_e3m4"),
    (DataType::Float8E4M3Fn, "float8_e4m3fn"),
    (DataType::Float8E4M3Fnuz, "float8_e4m3fnuz"),
    (DataType::Float8E4M3B11Fnuz, "float8_e4m3b11fnuz"),
    (DataType::Float8E5M2, "float8_e5m2"),
    (DataType::Float8E5M2Fnuz, "float8_e5m2fnuz"),
    (DataType::Float8E8M0Fnu, "float8_e8m0fnu"),
    (DataType::Float4E2M1Fn, "float4_e2m1fn"),
    (DataType::Float6E2M3Fn, "float6_e2m3fn"),
    (DataType::Float6E3M2Fn, "float6_e3m2fn"),
];

pub(super) fn parse_number(name: &str) -> Option<DataType> {
    NUMBERS.into_iter().find(|(_, known, _)| *known == name).map(|(data_type, ..)| data_type)
}

/// The names that Zarr takes in place of a type string.
pub(super) fn parse_extension(name: &str) -> Option<DataType> {
    if matches!(name, "int2" | "int4" | "uint2" | "uint4" | "float8_e4m3") {
        return Some(DataType::Unsupported(name.into()));
    }
    EXTENSIONS.into_iter().find(|(_, known)| *known == name).map(|(data_type, _)| data_type)
}

pub(super) fn extension_name(data_type: &DataType) -> Option<&'static str> {
    EXTENSIONS.into_iter().find(|(known, _)| known == data_type).map(|(_, name)| name)
}

/// Parses a type string or one of NumPy's names. Without a mark, the order is little-endian.
pub(super) fn parse(text: &str) -> Result<(DataType, ByteOrder)> {
    let order = if text.starts_with('>') { ByteOrder::Big } else { ByteOrder::Little };
    let code = text.strip_prefix(['<', '>', '|', '=']).unwrap_or(text);
    let after = |prefixes: [&str; 2]| prefixes.iter().find_map(|prefix| code.strip_prefix(prefix));
    let number = NUMBERS.into_iter().find(|(_, name, known)| *name == text || *known == code);
    let data_type = if let Some((data_type, ..)) = number {
        data_type
    } else if let Some(suffix) = after(["M8", "datetime64"]) {
        DataType::DateTime(TimeStep::from_suffix(suffix)?)
    } else if let Some(suffix) = after(["m8", "timedelta64"]) {
        DataType::TimeDelta(TimeStep::from_suffix(suffix)?)
    } else {
        match code {
            "?" => DataType::Bool,
            "O" | "O4" | "O8" | "object" => DataType::Unsupported(OBJECT.into()),
            // C's long double, which differs between machines.
            "f12" | "f16" | "c24" | "c32" => {
                DataType::Unsupported(format!("{}{code}", mark(order)))
            }
            _ => parse_sized(code).ok_or_else(|| {
                Error::invalid("there is no such type; some that exist are <f4, |u1, <U8, <M8[ns]")
            })?,
        }
    };
    data_type.check_size()?;
    Ok((data_type, order))
}

fn parse_sized(code: &str) -> Option<DataType> {
    let (kind, digits) = code.split_at_checked(1)?;
    if digits.is_empty() || !digits.bytes().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    // A length that overflows is refused with those that are merely too large.
    let len = digits.parse().unwrap_or(usize::MAX);
    match kind {
        "S" => Some(DataType::FixedBytes(len)),
        "U" => Some(DataType::FixedString(len)),
        "V" => Some(DataType::Raw(len)),
        _ => None,
    }
}

/// NumPy's type string, if it has the type.
pub(super) fn format(data_type: &DataType, order: ByteOrder) -> Option<String> {
    let mark = if data_type.word_size() == 1 { '|' } else { mark(order) };
    Some(format!("{mark}{}", code(data_type)?))
}

fn mark(order: ByteOrder) -> char {
    if order == ByteOrder::Big { '>' } else { '<' }
}

fn code(data_type: &DataType) -> Option<String> {
    Some(match data_type {
        DataType::FixedBytes(len) => format!("S{len}"),
        DataType::FixedString(len) => format!("U{len}"),
        DataType::Raw(len) => format!("V{len}"),
        DataType::DateTime(step) => format!("M8{}", step.suffix()),
        DataType::TimeDelta(step) => format!("m8{}", step.suffix()),
        _ => NUMBERS.iter().find(|(known, ..)| known == data_type)?.2.into(),
    })
}

/// The readable name of any type but a record.
pub(super) fn name(data_type: &DataType) -> Option<String> {
    let number = NUMBERS.into_iter().find(|(known, ..)| known == data_type);
    if let Some(name) = number.map(|(_, name, _)| name).or_else(|| extension_name(data_type)) {
        return Some(name.into());
    }
    Some(match data_type {
        DataType::DateTime(step) => format!("datetime64{}", step.suffix()),
        DataType::TimeDelta(step) => format!("timedelta64{}", step.suffix()),
        DataType::String => "string".into(),
        DataType::Bytes => "bytes".into(),
        DataType::Unsupported(spelling) if spelling == OBJECT => "object".into(),
        DataType::Unsupported(spelling) => spelling.replace(", '|O'", ", 'object'"),
        _ => code(data_type)?,
    })
}
