//! The member `fill_value` of `.zarray`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use crate::dtype::{DataType, Descr};
use crate::error::{Error, Result};
use crate::metadata::Attribute;
use crate::metadata::fill::{MAX_PADDED, no_fill, padded};
use crate::metadata::json::Excerpt;
use crate::slab::Slab;

/// Types of one family spell their fill values alike.
enum Family {
    Bool,
    Signed,
    Unsigned,
    Time,
    Float,
    /// With the type of each half.
    Complex(DataType),
    Text,
    Base64,
}

impl Family {
    fn of(data_type: &DataType) -> Option<Family> {
        use DataType::*;
        Some(match data_type {
            Bool => Family::Bool,
            Int8 | Int16 | Int32 | Int64 => Family::Signed,
            UInt8 | UInt16 | UInt32 | UInt64 => Family::Unsigned,
            DateTime(_) | TimeDelta(_) => Family::Time,
            Complex64 => Family::Complex(Float32),
            Complex128 => Family::Complex(Float64),
            String | FixedString(_) => Family::Text,
            Bytes | FixedBytes(_) | Raw(_) | Record(_) => Family::Base64,
            _ => data_type.item_size().map(|_| Family::Float)?,
        })
    }
}

/// Reads a fill value. That of a type which we lack is ignored, so that its array still opens.
pub(super) fn parse(value: &Attribute, descr: &Descr) -> Result<Option<Slab>> {
    let data_type = &descr.data_type;
    // netCDF-C puts it in a list.
    let value = if let Some([only]) = value.as_array() { only } else { value };
    let Some(family) = Family::of(data_type).filter(|_| !value.is_null()) else { return Ok(None) };
    if matches!(family, Family::Text | Family::Base64) {
        // zarr-python 2 gives every type the default 0, and pandas marks an absent string with NaN.
        let absent = value.as_f64().is_some_and(|number| number == 0.0 || number.is_nan());
        let vast = data_type.item_size().is_some_and(|size| size > MAX_PADDED);
        if absent || (vast && value.as_str() == Some("")) {
            return Ok(None);
        }
    }
    item(value, descr, family)
        .ok_or_else(|| Error::corrupt(format!("expected {}", expectation(data_type))))
        .and_then(|item| padded(data_type, &item))
        .map(Some)
        .map_err(|error| error.context(format_args!("`fill_value` {}", Excerpt(value))))
}

/// The little-endian bytes of the item, perhaps without its padding.
fn item(value: &Attribute, descr: &Descr, family: Family) -> Option<Vec<u8>> {
    let data_type = &descr.data_type;
    let size = data_type.item_size().unwrap_or(0);
    match family {
        Family::Bool => {
            let truth = value.as_bool().map(i128::from).or_else(|| integer(value))?;
            matches!(truth, 0 | 1).then(|| vec![truth as u8])
        }
        Family::Time if value.as_str() == Some("NaT") => Some(i64::MIN.to_le_bytes().into()),
        Family::Signed | Family::Unsigned | Family::Time => {
            let number = integer(value)?;
            let item = number.to_le_bytes()[..size].to_vec();
            (widen(&item, !matches!(family, Family::Unsigned)) == number).then_some(item)
        }
        Family::Float => float(value, data_type),
        Family::Complex(half) => match value.as_array() {
            Some([re, im]) => Some([float(re, &half)?, float(im, &half)?].concat()),
            // GDAL gives only the real part.
            _ => float(value, &half),
        },
        Family::Text if *data_type == DataType::String => Some(value.as_str()?.into()),
        Family::Text => {
            Some(value.as_str()?.chars().flat_map(|c| u32::from(c).to_le_bytes()).collect())
        }
        Family::Base64 => {
            let mut item = BASE64.decode(value.as_str()?).ok()?;
            if item.is_empty() || matches!(data_type, DataType::Bytes | DataType::FixedBytes(_)) {
                return Some(item);
            }
            (item.len() == size).then(|| {
                descr.swap().apply(&mut item);
                item
            })
        }
    }
}

fn integer(value: &Attribute) -> Option<i128> {
    match value.as_str() {
        Some(text) => text.parse::<Attribute>().ok()?.as_whole(),
        None => value.as_whole(),
    }
}

/// Rounds as NumPy does, so a number out of range becomes an infinity.
fn float(value: &Attribute, data_type: &DataType) -> Option<Vec<u8>> {
    let number = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
    Some(data_type.float_from_f64(number)?.to_vec())
}

/// The value of a little-endian integer of up to 8 bytes.
fn widen(item: &[u8], signed: bool) -> i128 {
    let negative = signed && item.last().is_some_and(|&top| top >= 0x80);
    item.iter().rfold(-i128::from(negative), |value, &byte| (value << 8) | i128::from(byte))
}

fn expectation(data_type: &DataType) -> String {
    match (Family::of(data_type), data_type) {
        (Some(Family::Bool), _) => "true or false".to_owned(),
        (Some(Family::Float), _) => r#"a number, "NaN", "Infinity" or "-Infinity""#.to_owned(),
        (Some(Family::Complex(_)), _) => "a pair of numbers".to_owned(),
        (Some(Family::Text), _) => "a string".to_owned(),
        (Some(Family::Base64), _) => format!("one item of {data_type} in base64"),
        _ => format!("an integer that fits {data_type}"),
    }
}

/// The spelling that zarr-python 2 and 3 and TensorStore all read.
pub(super) fn to_json(fill: &Slab, descr: &Descr) -> Result<Attribute> {
    let data_type = &descr.data_type;
    let family = Family::of(data_type).ok_or_else(|| no_fill(data_type))?;
    let float = |item: &[u8], data_type: &DataType| {
        let number = data_type.float_to_f64(item);
        // The conversion puts NaN and the infinities in quotes.
        Attribute::from(Attribute::from(number).to_json())
    };
    let item = fill.item(0);
    Ok(match family {
        Family::Bool => (item != [0]).into(),
        Family::Signed | Family::Time => widen(item, true).into(),
        Family::Unsigned => widen(item, false).into(),
        Family::Float => float(item, data_type),
        Family::Complex(half) => item.chunks(item.len() / 2).map(|x| float(x, &half)).collect(),
        Family::Text => fill.strings()?.concat().into(),
        Family::Base64 => {
            // With its padding, which TensorStore insists on.
            let mut item = item.to_vec();
            descr.swap().apply(&mut item);
            BASE64.encode(item).into()
        }
    })
}
