//! An array inside a file, and its spelling as a Zarr array of one chunk.

use serde_json::{Value, json};

use super::window::Window;
use crate::dtype::{DataType, Descr, Dialect};
use crate::error::{Error, Result};
use crate::metadata::MAX_RANK;

#[derive(Clone)]
pub(super) struct Tensor {
    pub descr: Descr,
    pub shape: Vec<u64>,
    pub fortran_order: bool,
    pub chunk: Window,
    /// What the chunk must pass through, as `.zarray` spells it.
    pub codec: Option<Value>,
}

impl Tensor {
    /// The array's `.zarray`.
    pub(super) fn document(&self) -> Result<Value> {
        let chunks: Vec<u64> = self.shape.iter().map(|&len| len.max(1)).collect();
        Ok(json!({
            "zarr_format": 2,
            "shape": self.shape,
            "chunks": chunks,
            "dtype": self.descr.to_json(Dialect::Zarr)?,
            "order": if self.fortran_order { "F" } else { "C" },
            "fill_value": null,
            "filters": null,
            "compressor": self.codec,
        }))
    }

    /// The key of the only chunk, within the array.
    pub(super) fn chunk_key(&self) -> String {
        vec!["0"; self.shape.len().max(1)].join(".")
    }
}

/// How many bytes an array takes in a file.
pub(crate) fn byte_len(data_type: &DataType, shape: &[u64]) -> Result<u64> {
    if shape.len() > MAX_RANK {
        let rank = shape.len();
        return Err(Error::too_large(format_args!(
            "the shape has {rank} axes; the limit is {MAX_RANK}"
        )));
    }
    let item_bits = data_type.item_size().map(|size| size as u128 * 8);
    let item_bits =
        item_bits.or(data_type.packed_bits().map(|bits| bits as u128)).ok_or_else(|| {
            Error::unsupported(format_args!("the data type {data_type} has no fixed size"))
        })?;
    let bits = shape.iter().fold(item_bits, |bits, &len| bits.saturating_mul(len.into()));
    let bytes = u64::try_from(bits / 8).map_err(|_| {
        Error::too_large(format_args!(
            "the size of shape {shape:?} of {data_type} overflows 64 bits"
        ))
    })?;
    if !bits.is_multiple_of(8) {
        return Err(Error::corrupt(format_args!(
            "shape {shape:?} of {data_type} takes {bits} bits, which do not end on a byte"
        )));
    }
    Ok(bytes)
}
