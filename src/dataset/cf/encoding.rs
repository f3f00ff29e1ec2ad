//! What a variable's attributes say of how its values are stored.

use std::slice;

use super::calendar::Calendar;
use super::clock::Clock;
use super::date::SECOND;
use crate::dtype::DataType::{self, *};
use crate::error::{Error, Result};
use crate::metadata::{ArrayMetadata, Attribute, Attributes};
use crate::slab::Slab;

/// Both ways between a variable's stored values and its physical ones.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Encoding {
    pub(super) stored: DataType,
    /// What the stored bits mean, which `_Unsigned` changes.
    pub(super) packed: DataType,
    /// Items of the packed type that stand for "missing", `_FillValue` first.
    pub(super) masks: Vec<Slab>,
    pub(super) scale: Option<f64>,
    pub(super) offset: Option<f64>,
    pub(super) clock: Option<Clock>,
    pub decoded: DataType,
}

const SIGNED_AND_UNSIGNED: [(DataType, DataType); 4] =
    [(Int8, UInt8), (Int16, UInt16), (Int32, UInt32), (Int64, UInt64)];

pub(crate) fn is_integer(data_type: &DataType) -> bool {
    SIGNED_AND_UNSIGNED.iter().any(|pair| pair.0 == *data_type || pair.1 == *data_type)
}

pub(crate) fn is_float(data_type: &DataType) -> bool {
    data_type.float_from_f64(0.0).is_some()
}

/// Whether a slab of one item holds NaN or NaT.
pub(crate) fn is_missing(item: &Slab) -> bool {
    item.data_type().float_to_f64(item.as_bytes()).is_some_and(f64::is_nan)
        || item.times().is_ok_and(|times| times == [None])
}

/// The same bytes as items of another type of that size.
pub(super) fn reinterpret(slab: Slab, to: &DataType) -> Result<Slab> {
    if slab.data_type() == to {
        return Ok(slab);
    }
    let shape = slab.shape().to_vec();
    Slab::from_bytes(to.clone(), shape, crate::dtype::ByteOrder::Little, slab.into_bytes())
}

impl Encoding {
    pub fn new(metadata: &ArrayMetadata, attributes: &Attributes) -> Result<Encoding> {
        let stored = metadata.descr.data_type.clone();
        let fill = metadata.masked_value(attributes)?;
        let mut encoding = Encoding {
            packed: packed_type(&stored, attributes),
            decoded: stored.clone(),
            stored,
            masks: Vec::new(),
            scale: None,
            offset: None,
            clock: None,
        };
        let Encoding { packed, masks, .. } = &mut encoding;
        masks.extend(fill.map(|fill| reinterpret(fill, packed)).transpose()?);
        if !is_integer(packed) && !is_float(packed) {
            return Ok(encoding);
        }
        let listed = listed(&attributes["missing_value"]);
        masks.extend(listed.iter().filter_map(|value| number(value)?.cast(packed.clone()).ok()));

        // xarray picks the type by the attributes, even by a value that no item can have.
        let is_masked = !masks.iter().all(is_missing)
            || listed.iter().any(|value| value.as_f64().is_some_and(|value| !value.is_nan()));
        let masks_only_nan = !is_masked && !masks.is_empty();
        encoding.scale = factor(attributes, "scale_factor")?;
        encoding.offset = factor(attributes, "add_offset")?;
        encoding.clock = Clock::of(attributes);
        let packed = &encoding.packed;
        encoding.decoded = match &encoding.clock {
            Some(clock) => clock.decoded.clone(),
            None if encoding.is_scaled() => match packed {
                Float32 if masks_only_nan => Float32,
                _ => Float64,
            },
            None if attributes["dtype"].as_str() == Some("bool") && is_integer(packed) => Bool,
            None if is_masked && matches!(packed, Int8 | UInt8 | Int16 | UInt16) => Float32,
            None if is_masked && is_integer(packed) => Float64,
            None => packed.clone(),
        };
        Ok(encoding)
    }

    /// The calendar, if the values are dates.
    pub fn calendar(&self) -> Option<Calendar> {
        match self.stored {
            DateTime(_) => Some(Calendar::ProlepticGregorian),
            _ => self.clock.as_ref()?.calendar,
        }
    }

    /// Whether it holds times as 64-bit counts of a unit that is longer than a second.
    pub fn counts_coarsely(&self) -> bool {
        self.packed == Int64
            && !self.is_scaled()
            && self.clock.as_ref().is_some_and(|clock| clock.unit > SECOND)
    }

    pub(super) fn is_scaled(&self) -> bool {
        self.scale.is_some() || self.offset.is_some()
    }
}

fn packed_type(stored: &DataType, attributes: &Attributes) -> DataType {
    let other =
        SIGNED_AND_UNSIGNED.into_iter().find_map(
            |(signed, unsigned)| match attributes["_Unsigned"].as_str() {
                Some("true") => (*stored == signed).then_some(unsigned),
                Some("false") => (*stored == unsigned).then_some(signed),
                _ => None,
            },
        );
    other.unwrap_or_else(|| stored.clone())
}

fn listed(value: &Attribute) -> &[Attribute] {
    value.as_array().unwrap_or(slice::from_ref(value))
}

fn number(value: &Attribute) -> Option<Slab> {
    let whole = value.as_i64().map(Slab::scalar).or_else(|| value.as_u64().map(Slab::scalar));
    whole.or_else(|| value.as_f64().map(Slab::scalar))
}

fn factor(attributes: &Attributes, name: &str) -> Result<Option<f64>> {
    match listed(&attributes[name]) {
        [only] if only.is_null() || only.as_f64().is_some() => Ok(only.as_f64()),
        _ => {
            let value = &attributes[name];
            Err(Error::corrupt(format_args!("the attribute `{name}` is {value}, not a number"))
                .advise("mend it, or read the array as it is stored"))
        }
    }
}
