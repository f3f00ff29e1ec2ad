//! Reads through the engine's cache.

use std::sync::Arc;

use super::Read;
use crate::codec::Chunk;
use crate::engine::{Cached, Fetched};
use crate::error::Result;
use crate::selection::ChunkSelection;
use crate::store::{ByteRange, Get};

impl Read {
    pub(super) async fn read_cached(
        self: &Arc<Self>,
        key: &str,
        part: ChunkSelection,
    ) -> Result<()> {
        let Some(cache) = self.engine.cache() else { return self.read_remote(key, part).await };
        // The chunk may be evicted while this read still holds it.
        let room = self.budgets.buffer(self.chunks.pipeline()?.chunk_bytes()).await;
        let mut hit = true;
        let load = |expired| {
            hit = false;
            self.load(key, expired)
        };
        let cached =
            cache.get(&self.chunks.client.describe(key), self.chunks.origin(), load).await?;
        self.engine.counters().cache_hits.add(hit.into());
        let Some(chunk) = cached.value else { return self.fill_later(part).await };
        let read = self.clone();
        let copy = self.chunks.compute(move |pipeline| {
            let _room = room;
            pipeline.read_decoded(&chunk, &part, &read.output)
        });
        copy.await
    }

    async fn load(&self, key: &str, expired: Option<Cached<Chunk>>) -> Result<Cached<Chunk>> {
        let (client, limit) = (&self.chunks.client, self.chunks.limit()?);
        let old = expired.filter(|old| old.version.is_some());
        let range = if old.is_some() { ByteRange::Bounded(0..1) } else { ByteRange::All };
        let mut reply = client.get(key, Get { range, ..Get::default() }, limit).await?;
        if let Some(old) = old.filter(|old| old.version == reply.as_ref().and_then(Fetched::pin)) {
            self.engine.counters().cache_hits.add(1);
            return Ok(old);
        }
        if reply.as_ref().is_some_and(|reply| !reply.is_whole()) {
            reply = client.get(key, Get::default(), limit).await?;
        }
        let Some(stored) = reply else { return Ok(Cached { value: None, size: 0, version: None }) };
        // A file's inode and times can repeat, so an old local chunk is simply read again.
        let version = stored.pin().filter(|_| client.store.direct().is_none());
        let chunk = self.chunks.compute(move |pipeline| pipeline.decode(&stored)).await?;
        Ok(Cached { size: chunk.size() as u64, value: Some(Arc::new(chunk)), version })
    }
}
