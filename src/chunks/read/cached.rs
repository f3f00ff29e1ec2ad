//! Reads through the engine's cache.

use std::sync::Arc;

use super::job::Read;
use crate::chunks::extent::Extent;
use crate::codec::Chunk;
use crate::engine::{Cached, Fetched};
use crate::error::{Error, Result};
use crate::selection::ChunkTask;
use crate::store::ByteRange;

impl Read {
    pub(super) async fn read_cached(
        self: &Arc<Self>,
        extent: &Extent,
        task: ChunkTask,
    ) -> Result<()> {
        let cache = self.engine.cache().ok_or_else(Error::task_lost)?;
        // The chunk may be evicted while this read still holds it.
        let permit = self.budgets.buffer(self.array.pipeline()?.chunk_bytes()).await;
        let mut hit = true;
        let load = |expired| {
            hit = false;
            self.load(extent, expired)
        };
        let cached = cache.get(&extent.url(), self.array.origin(), load).await?;
        self.engine.counters().cache_hits.add(hit.into());
        let claim = self.claim(task)?;
        let Some(chunk) = cached.value else { return self.fill_later(claim).await };
        let copy = self.array.compute(move |pipeline| {
            let _permit = permit;
            pipeline.read_decoded(&chunk, &claim)
        });
        copy.await
    }

    async fn load(&self, extent: &Extent, expired: Option<Cached<Chunk>>) -> Result<Cached<Chunk>> {
        let limit = self.array.limit()?;
        let old = expired.filter(|old| old.version.is_some());
        let range = if old.is_some() { ByteRange::Bounded(0..1) } else { ByteRange::All };
        let mut reply = extent.fetch(range, limit).await?;
        if let Some(old) = old.filter(|old| old.version == reply.as_ref().and_then(Fetched::pin)) {
            self.engine.counters().cache_hits.add(1);
            return Ok(old);
        }
        if reply.as_ref().is_some_and(|reply| !reply.is_whole()) {
            reply = extent.fetch(ByteRange::All, limit).await?;
        }
        let Some(stored) = reply else { return Ok(Cached { value: None, size: 0, version: None }) };
        // A file's inode and times can repeat, so an old local chunk is simply read again.
        let version = stored.pin().filter(|_| !extent.is_local());
        let chunk = self.array.compute(move |pipeline| pipeline.decode(&stored)).await?;
        Ok(Cached { size: chunk.size() as u64, value: Some(Arc::new(chunk)), version })
    }
}
