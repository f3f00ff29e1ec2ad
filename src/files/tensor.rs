//! An array inside a file, which is one chunk.

use std::sync::Arc;

use super::window::Window;
use crate::chunks::{ArraySnapshot, ChunkMap};
use crate::dtype::{DataType, Descr};
use crate::engine::StoreClient;
use crate::error::{Error, Result};
use crate::metadata::{ArrayMetadata, AxisOrder, Codec, MAX_RANK};

pub(super) struct Tensor {
    pub descr: Descr,
    pub shape: Vec<u64>,
    pub fortran_order: bool,
    pub chunk: Window,
    /// What the chunk must pass through.
    pub codec: Option<Codec>,
}

impl Tensor {
    /// The array, which has this name in its file.
    pub(super) fn snapshot(
        &self,
        client: &Arc<StoreClient>,
        name: &str,
    ) -> Result<Arc<ArraySnapshot>> {
        let chunks = self.shape.iter().map(|&len| len.max(1)).collect();
        let mut metadata = ArrayMetadata::new(self.shape.clone(), chunks, self.descr.clone());
        metadata.order = if self.fortran_order { AxisOrder::F } else { AxisOrder::C };
        metadata.codecs.extend(self.codec.clone());
        metadata.validate()?;
        let map = ChunkMap::File(Arc::new(self.chunk.clone().named(name)));
        Ok(Arc::new(ArraySnapshot::new(client.clone(), name.to_owned(), metadata, map)))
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
