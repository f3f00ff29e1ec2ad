//! Reads of single files that take the stored bytes as they are.

use std::sync::Arc;

use crate::chunks::extent::Extent;
use crate::chunks::snapshot::ArraySnapshot;
use crate::dtype::{ByteOrder, DataType, Descr};
use crate::error::{Error, Result};
use crate::metadata::{ArrayMetadata, Order};
use crate::selection::Region;
use crate::slab::Slab;
use crate::store::ByteRange;

impl ArraySnapshot {
    /// Whether the array is one uncompressed chunk in C order.
    pub fn is_flat(&self) -> bool {
        let ArrayMetadata { shape, chunks, codecs, order, .. } = &self.metadata;
        shape == chunks && codecs.is_empty() && (*order == Order::C || shape.len() < 2)
    }

    /// A slab that points into a mapped file, if the region is one run in it.
    pub(super) async fn borrow(&self, region: &Region) -> Result<Option<Slab>> {
        let ArrayMetadata { shape, descr, .. } = &self.metadata;
        let little = || *descr == Descr::new(descr.data_type.clone(), ByteOrder::Little);
        let is_mapped = |extent: &Extent| extent.file().is_some_and(|file| file.is_mapped());
        let extent = (self.is_whole_file() && self.is_flat() && little())
            .then(|| self.locate(&vec![0; shape.len()]));
        let Some(extent) = extent.flatten().filter(is_mapped) else { return Ok(None) };
        let (Some(run), Some(size)) = (region.run(shape), descr.data_type.item_size()) else {
            return Ok(None);
        };
        let range = ByteRange::Bounded(run.start * size as u64..run.end * size as u64);
        let reply = extent.fetch(range, u64::MAX).await?;
        let slab = |bytes| {
            Slab::from_bytes(descr.data_type.clone(), region.shape(), ByteOrder::Little, bytes)
        };
        reply.map(|reply| slab(reply.content)).transpose()
    }

    /// Reads values of fewer than 8 bits, through a view of the array as bytes.
    pub(super) async fn read_packed(self: &Arc<Self>, region: &Region, bits: u64) -> Result<Slab> {
        let data_type = self.metadata.descr.data_type.clone();
        if region.len() == 0 {
            return Slab::from_bytes(data_type, region.shape(), ByteOrder::Little, Vec::new());
        }
        if !(self.is_whole_file() && self.is_flat()) {
            return Err(Error::unsupported(format_args!(
                "the type {data_type} is read only from safetensors files"
            )));
        }
        let (shape, in_bytes) = region.packed(&self.metadata.shape, bits)?;
        let as_bytes = ArrayMetadata::new(
            shape.clone(),
            shape,
            Descr::new(DataType::UInt8, ByteOrder::Little),
        );
        let view = Arc::new(self.viewed_as(as_bytes));
        let bytes = view.read_items(&in_bytes, None).await?.into_bytes();
        Slab::from_bytes(data_type, region.shape(), ByteOrder::Little, bytes)
    }
}
