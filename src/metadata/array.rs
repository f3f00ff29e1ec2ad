//! What there is to know about an array, whatever format spells it.

use super::{AxisOrder, Codec, Document, KeyEncoding, ShardSpec};
use crate::dtype::Descr;
use crate::error::{Error, Result};
use crate::slab::Slab;

pub(crate) const MAX_RANK: usize = 64;

/// The most items on an axis, and the most bytes in a chunk. Two of them add up without overflow.
const MAX_LEN: u64 = i64::MAX as u64;

/// A version of the Zarr format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ZarrFormat {
    /// Zarr v2, which every reader has.
    #[default]
    V2,
    /// Zarr v3, which adds shards.
    V3,
}

impl ZarrFormat {
    /// 2 or 3, as the option `zarr_format` takes it.
    pub fn version(self) -> u8 {
        match self {
            ZarrFormat::V2 => 2,
            ZarrFormat::V3 => 3,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ArrayMetadata {
    pub format: ZarrFormat,
    /// Its product may overflow: a sparse array can have more than 2^64 items.
    pub shape: Vec<u64>,
    /// The unit of decoding. The order and the codecs are those of one such chunk.
    pub chunks: Vec<u64>,
    pub shards: Option<ShardSpec>,
    pub descr: Descr,
    /// Of rank 0. Without one, absent chunks read as zero bytes or empty strings.
    pub fill: Option<Slab>,
    pub order: AxisOrder,
    /// Filters, then the compressor. The data type stands for a variable-length codec.
    pub codecs: Vec<Codec>,
    pub key_encoding: KeyEncoding,
    /// Only in Zarr v3; v2 has them among the attributes. An unnamed axis has an empty name.
    pub dimension_names: Option<Vec<String>>,
    /// The document that this was read from, for the members that have no field here.
    pub(super) source: Option<Document>,
}

impl ArrayMetadata {
    pub fn new(shape: Vec<u64>, chunks: Vec<u64>, descr: Descr) -> ArrayMetadata {
        ArrayMetadata {
            format: ZarrFormat::V2,
            shape,
            chunks,
            shards: None,
            descr,
            fill: None,
            order: AxisOrder::C,
            codecs: Vec::new(),
            key_encoding: KeyEncoding::V2,
            dimension_names: None,
            source: None,
        }
    }

    /// The text of the document that this was read from.
    pub fn to_bytes(&self) -> Option<bytes::Bytes> {
        self.document().map(Document::to_bytes)
    }

    /// The document that this was read from, as it was spelled.
    pub fn document(&self) -> Option<&Document> {
        self.source.as_ref()
    }

    /// The shape of what one key holds: a shard, or else a chunk.
    pub fn object_shape(&self) -> &[u64] {
        self.shards.as_ref().map_or(&self.chunks, |shards| &shards.shape)
    }

    pub fn validate(&self) -> Result<()> {
        self.validate_grid()?;
        self.order.check_rank(self.shape.len())?;
        if let Some(names) = self.dimension_names.as_ref().filter(|it| it.len() != self.shape.len())
        {
            let shape = &self.shape;
            let cause =
                format_args!("the dimension names {names:?} do not fit the shape {shape:?}");
            return Err(Error::invalid(cause));
        }
        let separator = self.key_encoding.separator;
        if !matches!(separator, '.' | '/') {
            let message = format!("the separator must be '.' or '/', not {separator:?}");
            return Err(Error::invalid(message));
        }
        let data_type = &self.descr.data_type;
        match &self.fill {
            Some(fill) if fill.data_type() != data_type => Err(Error::mismatch(format!(
                "the fill value is {}, but the array holds {data_type}",
                fill.data_type()
            ))),
            Some(fill) if fill.len() != 1 => {
                Err(Error::invalid(format!("a fill value is one item, not {}", fill.len())))
            }
            _ => Ok(()),
        }
    }

    fn validate_grid(&self) -> Result<()> {
        let ArrayMetadata { shape, chunks, .. } = self;
        let rank = shape.len();
        if rank > MAX_RANK {
            return Err(Error::too_large(format!("rank {rank} is over the limit of {MAX_RANK}")));
        }
        if chunks.len() != rank {
            let message =
                format!("the shape has rank {rank}, but chunks have rank {}", chunks.len());
            return Err(Error::invalid(message));
        }
        if chunks.contains(&0) {
            let message = format!("chunks must be at least 1 on every axis, not {chunks:?}");
            return Err(Error::invalid(message));
        }
        if shape.iter().any(|&len| len > MAX_LEN) {
            let message = format!("the shape {shape:?} is over the limit of 2^63 - 1 on an axis");
            return Err(Error::too_large(message));
        }
        if let Some(shards) = &self.shards {
            shards.chunk_counts(chunks)?;
        }
        let (what, chunks) =
            self.shards.as_ref().map_or(("chunks", chunks), |it| ("shards", &it.shape));
        let item_size = self.descr.data_type.item_size().unwrap_or(1).max(1) as u64;
        let size = chunks.iter().try_fold(item_size, |size, &len| size.checked_mul(len));
        if size.is_none_or(|size| size > MAX_LEN) {
            let message = format!("{what} of {chunks:?} are too large: their size overflows");
            return Err(Error::too_large(message));
        }
        Ok(())
    }

    /// Whether a chunk of one array is a chunk of the other: all but the shape is the same.
    pub fn same_encoding(&self, other: &ArrayMetadata) -> bool {
        self.chunks == other.chunks
            && self.descr == other.descr
            && self.fill.as_ref().map(Slab::as_bytes) == other.fill.as_ref().map(Slab::as_bytes)
            && self.order == other.order
            && self.codecs == other.codecs
            && self.shards == other.shards
            && self.key_encoding == other.key_encoding
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorKind;

    fn metadata(shape: &[u64], chunks: &[u64]) -> ArrayMetadata {
        ArrayMetadata::new(shape.to_vec(), chunks.to_vec(), Descr::parse("<i4").unwrap())
    }

    #[test]
    fn grids_are_checked() {
        let kind = |shape: &[u64], chunks: &[u64]| {
            metadata(shape, chunks).validate().err().map(|error| error.kind())
        };
        assert_eq!(kind(&[1; 64], &[1; 64]), None);
        assert_eq!(kind(&[1 << 40, 1 << 40, 0], &[1; 3]), None);
        assert_eq!(kind(&[1; 65], &[1; 65]), Some(ErrorKind::TooLarge));
        assert_eq!(kind(&[1 << 63], &[1]), Some(ErrorKind::TooLarge));
        assert_eq!(kind(&[1], &[1 << 61]), Some(ErrorKind::TooLarge));
        assert_eq!(kind(&[1], &[0]), Some(ErrorKind::InvalidInput));
        assert_eq!(kind(&[1], &[1, 1]), Some(ErrorKind::InvalidInput));
    }

    #[test]
    fn the_shape_is_no_part_of_the_encoding() {
        let mut other = metadata(&[7], &[2]);
        assert!(metadata(&[5], &[2]).same_encoding(&other));
        other.fill = Some(Slab::from_vec([1], vec![0_i32]).unwrap());
        assert!(!metadata(&[7], &[2]).same_encoding(&other));
    }
}
