//! Reads a region as a stream of slabs, one ahead of its consumer.

use std::sync::Arc;

use futures::{StreamExt, stream};
use tokio::task::JoinSet;
use tracing::Instrument;

use crate::chunks::snapshot::ArraySnapshot;
use crate::engine::Permit;
use crate::error::{Error, Result};
use crate::selection::{Bands, Region};
use crate::slab::Slab;
use crate::store::BoxStream;

/// Large enough to keep all threads busy, and small enough that the first slab comes soon.
const TARGET_SLAB_BYTES: u64 = 16 << 20;
/// A row of chunks that is larger than this is decoded in several passes.
const MAX_SLAB_BYTES: u64 = 64 << 20;

struct Reader {
    array: Arc<ArraySnapshot>,
    bands: Bands,
    next: Option<Region>,
    /// The read of `next`, if there was room to start it early. Dropping it cancels that read.
    ahead: JoinSet<(Result<Slab>, Permit)>,
}

impl ArraySnapshot {
    pub fn read_stream(self: Arc<Self>, region: Region) -> BoxStream<'static, Slab> {
        let reader =
            Reader { array: self, bands: Bands::new(region), next: None, ahead: JoinSet::new() };
        let advance = |mut reader: Reader| async move {
            Ok(reader.advance().await?.map(|slab| (slab, reader)))
        };
        stream::try_unfold(reader, advance).fuse().boxed()
    }
}

impl Reader {
    async fn advance(&mut self) -> Result<Option<Slab>> {
        let band = match self.next.take() {
            None => self.next_band()?,
            next => next,
        };
        let Some(band) = band else { return Ok(None) };
        let slab = match self.ahead.join_next().await {
            Some(ended) => ended.map_err(|_| Error::task_lost())?.0?,
            None => self.array.read(&band, None).await?,
        };
        self.next = self.next_band()?;
        if let Some(next) = self.next.clone()
            && let Some(permit) =
                self.array.client.engine()?.try_read_ahead(next.len() * self.array.item_bytes())
        {
            let array = self.array.clone();
            self.ahead
                .spawn(async move { (array.read(&next, None).await, permit) }.in_current_span());
        }
        Ok(Some(slab))
    }

    fn next_band(&mut self) -> Result<Option<Region>> {
        let (array, item) = (&self.array, self.array.item_bytes().max(1));
        let engine = array.client.engine()?;
        let mut most = MAX_SLAB_BYTES.min(engine.memory() / 8);
        let mut edges = array.metadata.chunks.clone();
        let packed = array.metadata.descr.data_type.packed_bits().is_some();
        let chunk_bytes = if packed { 0 } else { array.pipeline()?.chunk_bytes() };
        if array.is_flat() {
            edges.fill(1);
        } else if !array.metadata.codecs.is_empty() {
            // Decoding needs that much memory anyway.
            most = most.max(chunk_bytes);
        }
        most = most.min(engine.max_read());
        // Aiming at half leaves room to go on to the next edge of a chunk.
        Ok(self.bands.next_by_size(
            &edges,
            TARGET_SLAB_BYTES.min(most / 2) / item,
            most / item,
            if packed { 4 } else { 1 },
        ))
    }
}
