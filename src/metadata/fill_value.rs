//! The member `fill_value` of an array, in either format.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::ZarrFormat::{self, V2, V3};
use super::fill::{MAX_PADDED, no_fill, padded};
use super::json::{Attribute, Attributes, Excerpt};
use crate::dtype::{ByteOrder, DataType, Descr, Fields};
use crate::error::{Error, Result};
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
pub(super) fn parse(value: &Attribute, descr: &Descr, format: ZarrFormat) -> Result<Option<Slab>> {
    let data_type = &descr.data_type;
    // netCDF-C puts it in a list.
    let value = if let (V2, Some([only])) = (format, value.as_array()) { only } else { value };
    let Some(family) = Family::of(data_type).filter(|_| !value.is_null()) else { return Ok(None) };
    if matches!(family, Family::Text | Family::Base64) {
        // zarr-python 2 gives every type the default 0, and pandas marks an absent string with NaN.
        let absent = value.as_f64().is_some_and(|number| number == 0.0 || number.is_nan());
        let vast = data_type.item_size().is_some_and(|size| size > MAX_PADDED);
        if absent || (vast && value.as_str() == Some("")) {
            return Ok(None);
        }
    }
    item(value, descr, format)
        .ok_or_else(|| Error::corrupt(format!("expected {}", expectation(data_type, format))))
        .and_then(|item| padded(data_type, &item))
        .map(Some)
        .map_err(|error| error.context(format_args!("`fill_value` {}", Excerpt(value))))
}

/// The little-endian bytes of the item, perhaps without its padding.
fn item(value: &Attribute, descr: &Descr, format: ZarrFormat) -> Option<Vec<u8>> {
    let data_type = &descr.data_type;
    let size = data_type.item_size().unwrap_or(0);
    let family = Family::of(data_type)?;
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
        Family::Float => float(value, data_type, format),
        Family::Complex(half) => match value.as_array() {
            Some([re, im]) => Some([float(re, &half, format)?, float(im, &half, format)?].concat()),
            // GDAL gives only the real part.
            _ => float(value, &half, format),
        },
        Family::Text if *data_type == DataType::String => Some(value.as_str()?.into()),
        Family::Text => {
            Some(value.as_str()?.chars().flat_map(|c| u32::from(c).to_le_bytes()).collect())
        }
        Family::Base64 => {
            let byte = |byte: &Attribute| u8::try_from(byte.as_whole()?).ok();
            let mut item = match (format, data_type, value.as_object(), value.as_array()) {
                (V3, DataType::Record(fields), Some(members), _) => record(members, fields)?,
                (V3, _, _, Some(bytes)) => bytes.iter().map(byte).collect::<Option<_>>()?,
                _ => BASE64.decode(value.as_str()?).ok()?,
            };
            if item.is_empty() || matches!(data_type, DataType::Bytes | DataType::FixedBytes(_)) {
                return Some(item);
            }
            (item.len() == size).then(|| {
                if format == V2 {
                    descr.swap().apply(&mut item);
                }
                item
            })
        }
    }
}

/// A record from an object with a value for each field.
fn record(members: &Attributes, fields: &Fields) -> Option<Vec<u8>> {
    let mut record = Vec::new();
    for field in fields {
        let descr = Descr::new(field.data_type().clone(), ByteOrder::Little);
        let start = item(members.get(field.name())?, &descr, V3)?;
        let end = field.bytes().end;
        if start.len() > field.bytes().len()
            || (start.len() < field.bytes().len() && end > MAX_PADDED)
        {
            return None;
        }
        record.extend(start);
        record.resize(end, 0);
    }
    (members.len() == fields.iter().len()).then_some(record)
}

fn integer(value: &Attribute) -> Option<i128> {
    match value.as_str() {
        Some(text) => text.parse::<Attribute>().ok()?.as_whole(),
        None => value.as_whole(),
    }
}

/// Rounds as NumPy does, so a number out of range becomes an infinity.
fn float(value: &Attribute, data_type: &DataType, format: ZarrFormat) -> Option<Vec<u8>> {
    if let (V3, Some(digits)) = (format, value.as_str().and_then(|text| text.strip_prefix("0x"))) {
        let size = data_type.item_size()?;
        let fits = digits.len() == 2 * size && digits.bytes().all(|it| it.is_ascii_hexdigit());
        let bits = u64::from_str_radix(digits, 16).ok().filter(|_| fits)?;
        return Some(bits.to_le_bytes()[..size].into());
    }
    let number = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
    Some(data_type.float_from_f64(number)?.to_vec())
}

/// The value of a little-endian integer of up to 8 bytes.
fn widen(item: &[u8], signed: bool) -> i128 {
    let negative = signed && item.last().is_some_and(|&top| top >= 0x80);
    item.iter().rfold(-i128::from(negative), |value, &byte| (value << 8) | i128::from(byte))
}

fn expectation(data_type: &DataType, format: ZarrFormat) -> String {
    match (Family::of(data_type), data_type) {
        (Some(Family::Bool), _) => "true or false".to_owned(),
        (Some(Family::Float), _) => r#"a number, "NaN", "Infinity" or "-Infinity""#.to_owned(),
        (Some(Family::Complex(_)), _) => "a pair of numbers".to_owned(),
        (Some(Family::Text), _) => "a string".to_owned(),
        (_, DataType::Record(_)) if format == V3 => {
            "an object with a value for each field".to_owned()
        }
        (Some(Family::Base64), _) => format!("one item of {data_type} in base64"),
        _ => format!("an integer that fits {data_type}"),
    }
}

/// The spelling that zarr-python 2 and 3 and TensorStore all read.
pub(super) fn spell(fill: &Slab, descr: &Descr, format: ZarrFormat) -> Result<Attribute> {
    let data_type = &descr.data_type;
    let family = Family::of(data_type).ok_or_else(|| no_fill(data_type))?;
    let float = |item: &[u8], data_type: &DataType| {
        let number = data_type.float_to_f64(item);
        let is_named = |number| data_type.float_from_f64(number).is_some_and(|it| *it == *item);
        if format == V3 && number.is_some_and(f64::is_nan) && !is_named(f64::NAN) {
            return format!("0x{:01$x}", widen(item, false), 2 * item.len()).into();
        }
        // The conversion puts NaN and the infinities in quotes.
        Attribute::from(Attribute::from(number).to_json())
    };
    let item = fill.item(0);
    if let (V3, DataType::Record(fields)) = (format, data_type) {
        let members = fields.iter().map(|field| {
            let descr = Descr::new(field.data_type().clone(), ByteOrder::Little);
            let value = padded(&descr.data_type, &item[field.bytes()])?;
            Ok((field.name(), spell(&value, &descr, V3)?))
        });
        return members.collect::<Result<Attributes>>().map(Attribute::from);
    }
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

/// What an array without a fill value reads as, for Zarr v3, which demands one.
pub(super) fn spell_zero(descr: &Descr) -> Result<Attribute> {
    match &descr.data_type {
        DataType::FixedString(_) | DataType::FixedBytes(_) => Ok("".into()),
        data_type => spell(&padded(data_type, &[])?, descr, V3),
    }
}
