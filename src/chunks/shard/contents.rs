//! Lists and fetches the chunks that an object holds, as they are stored.

use std::sync::Arc;

use super::open::copy_of;
use super::visit::ShardVisit;
use crate::chunks::grid::{Cells, Coords};
use crate::chunks::snapshot::ArraySnapshot;
use crate::error::Result;
use crate::store::ReadAt;

impl ArraySnapshot {
    /// The stored chunks of a shard that lie within the shape, with their sizes, in C order. It
    /// checks every entry of the index. `None` is an absent shard.
    pub async fn chunks_in_shard(
        self: &Arc<Self>,
        shard: &[u64],
    ) -> Result<Option<Vec<(Coords, u64)>>> {
        let Some(index) = ShardVisit::index(self, shard).await? else { return Ok(None) };
        let (shards, grid) = (self.shards()?, Cells::of_chunks(&self.metadata));
        let mut chunks = Vec::new();
        for slot in 0..shards.layout.len() {
            if let Some(range) = index.get(slot).map_err(|error| self.error_at(shard, error))? {
                chunks.push((shards.chunk(shard, slot), range.end - range.start));
            }
        }
        chunks.retain(|(coords, _)| grid.contains(coords));
        chunks.sort_unstable();
        Ok(Some(chunks))
    }

    /// What `make` makes of each of these chunks of one shard, on worker threads. It gets the
    /// chunk's position among them. `None` is an absent chunk.
    pub async fn map_chunks<T: Send + 'static>(
        self: &Arc<Self>,
        chunks: &[Coords],
        make: impl Fn(usize, &dyn ReadAt) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Vec<Option<T>>> {
        let shards = self.shards()?;
        let Some(first) = chunks.first() else { return Ok(Vec::new()) };
        let slots = chunks.iter().map(|coords| shards.slot(coords)).collect();
        ShardVisit::collect(self, &shards.shard(first), slots, make).await
    }

    /// These chunks of one shard, as they are stored.
    pub async fn fetch_chunks(self: &Arc<Self>, chunks: &[Coords]) -> Result<Vec<Option<Vec<u8>>>> {
        self.map_chunks(chunks, |_, stored| copy_of(stored)).await
    }
}
