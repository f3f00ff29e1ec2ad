//! An array inside a file, which is one chunk.

use std::ops::Range;
use std::sync::Arc;

use super::method::Method;
use super::streamed::Streamed;
use super::window::Window;
use crate::chunks::{ArraySnapshot, ChunkMap, FileRange};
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
    pub decoding: Option<Decoding>,
}

pub(super) enum Decoding {
    Codec(Codec),
    /// With where the values lie in the inflated content.
    Stream(Method, Range<u64>),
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
        let stored = self.chunk.clone().named(name);
        let chunk: Arc<dyn FileRange> = match &self.decoding {
            Some(Decoding::Stream(method, values)) => {
                Arc::new(Streamed::new(stored, *method, values.clone()))
            }
            Some(Decoding::Codec(codec)) => {
                metadata.codecs.push(codec.clone());
                Arc::new(stored)
            }
            None => Arc::new(stored),
        };
        metadata.validate()?;
        let map = ChunkMap::File(chunk);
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
