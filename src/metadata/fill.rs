//! The fill value of an array whose creator chose none.

use crate::dtype::DataType;
use crate::error::{Error, Result};
use crate::slab::{Filled, Slab};

/// The largest item that a shorter fill value is padded to, on the word of the data type alone.
pub(super) const MAX_PADDED: usize = 1 << 20;

/// xarray masks whatever equals the fill value, so an array with dimension names gets one only if
/// its type has a value for "missing".
pub(crate) fn default_fill(data_type: &DataType, has_dimension_names: bool) -> Option<Slab> {
    let fill = match (data_type, data_type.float_from_f64(f64::NAN)) {
        (_, Some(nan)) => padded(data_type, &nan),
        (DataType::DateTime(_) | DataType::TimeDelta(_), _) => {
            padded(data_type, &i64::MIN.to_le_bytes())
        }
        _ if has_dimension_names => return None,
        _ => padded(data_type, &[]),
    };
    // No fill value reads as zeros too.
    fill.ok()
}

/// A slab of rank 0 whose item is the little-endian `start`, then zeros if its size is fixed.
pub(super) fn padded(data_type: &DataType, start: &[u8]) -> Result<Slab> {
    if matches!(data_type, DataType::String | DataType::Bytes) {
        return Slab::from_items(data_type.clone(), Vec::new(), [start].into_iter());
    }
    let size = data_type.item_size().ok_or_else(|| no_fill(data_type))?;
    if start.len() > size {
        return Err(Error::invalid(format!("it is too long for {data_type}")));
    }
    if start.len() < size && size > MAX_PADDED {
        let limit = MAX_PADDED >> 20;
        let message = format!("padded to {size} bytes it is over the limit of {limit} MiB");
        return Err(Error::too_large(message));
    }
    let mut item = Filled::zeroed(size)?;
    item[..start.len()].copy_from_slice(start);
    Slab::from_filled(data_type.clone(), Vec::new(), item)
}

pub(super) fn no_fill(data_type: &DataType) -> Error {
    Error::unsupported(format!("the data type {data_type} takes no fill value"))
}
