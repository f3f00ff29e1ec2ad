//! The type of an array's items.

use std::ops::Range;
use std::sync::Arc;

use super::TimeStep;
use crate::error::{Error, Result};

/// The largest item in bytes. A fill value is one item, and is made on a document's word.
pub(super) const MAX_ITEM_SIZE: usize = 256 << 20;

/// The type of the items of an array or a slab. Byte order is no part of it.
///
/// A type prints as a name that parses back. NumPy's type strings and lists of fields parse too,
/// and any byte order in them is dropped.
///
/// ```
/// use hyperslab::DataType;
///
/// assert_eq!("<f4".parse::<DataType>()?, DataType::Float32);
/// assert_eq!("float32".parse::<DataType>()?.descr()?, "<f4");
///
/// let record: DataType = "[('id', '<u2'), ('at', '<f8', (3,))]".parse()?;
/// assert_eq!(record.item_size(), Some(26));
/// assert_eq!(record.to_string(), "[('id', 'uint16'), ('at', 'float64', (3,))]");
/// # Ok::<(), hyperslab::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DataType {
    /// `bool`, in one byte.
    Bool,
    /// `i8`.
    Int8,
    /// `i16`.
    Int16,
    /// `i32`.
    Int32,
    /// `i64`.
    Int64,
    /// `u8`.
    UInt8,
    /// `u16`.
    UInt16,
    /// `u32`.
    UInt32,
    /// `u64`.
    UInt64,
    /// [`half::f16`].
    Float16,
    /// `f32`.
    Float32,
    /// `f64`.
    Float64,
    /// [`half::bf16`].
    BFloat16,
    /// [`Complex<f32>`](crate::Complex).
    Complex64,
    /// [`Complex<f64>`](crate::Complex).
    Complex128,
    /// An 8-bit float up to 15.5, with infinities.
    Float8E3M4,
    /// An 8-bit float up to 448, without infinities.
    Float8E4M3Fn,
    /// An 8-bit float up to 240, without infinities or a negative zero.
    Float8E4M3Fnuz,
    /// An 8-bit float up to 30, without infinities or a negative zero.
    Float8E4M3B11Fnuz,
    /// An 8-bit float up to 57,344, with infinities.
    Float8E5M2,
    /// An 8-bit float up to 57,344, without infinities or a negative zero.
    Float8E5M2Fnuz,
    /// A power of two from 2⁻¹²⁷ to 2¹²⁷, or NaN, in 8 bits.
    Float8E8M0Fnu,
    /// A 4-bit float. A slab holds two in a byte.
    Float4E2M1Fn,
    /// A 6-bit float up to 7.5. A slab holds four in three bytes.
    Float6E2M3Fn,
    /// A 6-bit float up to 28. A slab holds four in three bytes.
    Float6E3M2Fn,
    /// NumPy's `S`: up to this many bytes, padded with NULs.
    FixedBytes(usize),
    /// NumPy's `U`: up to this many characters in UTF-32, padded with NULs.
    FixedString(usize),
    /// NumPy's `V`: exactly this many bytes.
    Raw(usize),
    /// NumPy's `datetime64`: a count of steps since the start of 1970, or NaT.
    DateTime(TimeStep),
    /// NumPy's `timedelta64`: a count of steps, or NaT.
    TimeDelta(TimeStep),
    /// A structured type, made by [`DataType::record`].
    Record(Fields),
    /// UTF-8 text of any length, stored with `vlen-utf8`.
    String,
    /// Bytes of any length, stored with `vlen-bytes`.
    Bytes,
    /// A type that hyperslab lacks, as NumPy spells it. Such an array opens, but cannot be read.
    /// A later version may give that type a variant of its own.
    Unsupported(String),
}

/// One field of a record: a name, a type, and a shape if it is a sub-array.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    pub(super) name: String,
    pub(super) data_type: DataType,
    pub(super) shape: Vec<u64>,
    pub(super) bytes: Range<usize>,
}

/// The named fields of a record, in order. It is cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fields {
    pub(super) named: Arc<[Field]>,
    pub(super) item_size: usize,
    pub(super) nesting: usize,
}

impl DataType {
    /// The bytes in one item. `None` if that varies, is less than one, or is not known.
    pub fn item_size(&self) -> Option<usize> {
        use DataType::*;
        Some(match self {
            Bool | Int8 | UInt8 | Float8E3M4 | Float8E4M3Fn | Float8E4M3Fnuz
            | Float8E4M3B11Fnuz | Float8E5M2 | Float8E5M2Fnuz | Float8E8M0Fnu => 1,
            Int16 | UInt16 | Float16 | BFloat16 => 2,
            Int32 | UInt32 | Float32 => 4,
            Int64 | UInt64 | Float64 | Complex64 | DateTime(_) | TimeDelta(_) => 8,
            Complex128 => 16,
            FixedBytes(len) | Raw(len) => *len,
            FixedString(len) => len.saturating_mul(4),
            Record(fields) => fields.item_size(),
            Float4E2M1Fn | Float6E2M3Fn | Float6E3M2Fn | String | Bytes | Unsupported(_) => {
                return None;
            }
        })
    }

    /// The bits in one item, for the types that pack several into a byte.
    pub(crate) fn packed_bits(&self) -> Option<usize> {
        match self {
            DataType::Float4E2M1Fn => Some(4),
            DataType::Float6E2M3Fn | DataType::Float6E3M2Fn => Some(6),
            _ => None,
        }
    }

    /// The width of the words that byte order reverses; 1 for records, whose fields have their own.
    pub(super) fn word_size(&self) -> usize {
        match self {
            DataType::FixedBytes(_) | DataType::Raw(_) | DataType::Record(_) => 1,
            DataType::FixedString(_) | DataType::Complex64 => 4,
            DataType::Complex128 => 8,
            other => other.item_size().unwrap_or(1),
        }
    }

    /// What the address of a slab's first item is a multiple of.
    pub(crate) fn alignment(&self) -> usize {
        match self {
            DataType::Record(fields) => {
                fields.iter().map(|field| field.data_type().alignment()).max().unwrap_or(1)
            }
            other => other.word_size(),
        }
    }

    /// Refuses an item size of zero or past the limit, which the variants themselves allow.
    pub(crate) fn check_size(&self) -> Result<()> {
        match self.item_size() {
            Some(0) => Err(Error::invalid(format_args!("the data type {self} holds no bytes"))),
            Some(size) if size > MAX_ITEM_SIZE => Err(item_too_large()),
            _ => Ok(()),
        }
    }

    /// Whether this is `Bool`, or a record with such a field at any depth.
    pub(crate) fn has_booleans(&self) -> bool {
        match self {
            DataType::Record(fields) => fields.iter().any(|field| field.data_type().has_booleans()),
            other => *other == DataType::Bool,
        }
    }

    /// Checks that every boolean in whole `items` is 0 or 1.
    pub(crate) fn check_booleans(&self, items: &[u8]) -> Result<()> {
        match self {
            // Without an early exit, the scan is vectorized.
            DataType::Bool => match items.iter().fold(0, |largest, &byte| byte.max(largest)) {
                0 | 1 => Ok(()),
                byte => Err(Error::corrupt(format_args!("a boolean is {byte}, not 0 or 1"))),
            },
            DataType::Record(fields) => {
                for field in fields.iter().filter(|field| field.data_type().has_booleans()) {
                    items
                        .chunks_exact(fields.item_size())
                        .try_for_each(|item| field.data_type().check_booleans(&item[field.bytes()]))
                        .map_err(|error| error.context(format_args!("field {:?}", field.name())))?;
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

pub(super) fn item_too_large() -> Error {
    let limit = MAX_ITEM_SIZE >> 20;
    Error::too_large(format_args!("an item of this data type is past the limit of {limit} MiB"))
}
