//! Reads through the engine's cache.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures::future::try_join_all;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::job::Read;
use crate::chunks::extent::{Extent, PARALLEL_FETCH_BYTES};
use crate::chunks::shard::ShardVisit;
use crate::chunks::snapshot::ArraySnapshot;
use crate::codec::Chunk;
use crate::engine::{Cached, Engine, Fetched, Permit};
use crate::error::{Error, Result};
use crate::selection::{ChunkTask, Plan};
use crate::store::{ByteRange, ReadAt};

impl ArraySnapshot {
    /// Whether the cache has every chunk of a plan.
    pub(super) fn is_cached(&self, engine: &Engine, plan: &Plan) -> bool {
        let Some(cache) = engine.cache() else { return false };
        (0..plan.len()).map(|number| plan.coords(number)).all(|coords| {
            let (extent, slot) = match self.is_sharded().then(|| self.shards()) {
                Some(Ok(shards)) => (self.locate(&shards.shard(&coords)), shards.slot(&coords)),
                _ => (self.locate(&coords), 0),
            };
            extent.is_some_and(|extent| cache.has(&extent.url(), self.chunk_origin(&coords, slot)))
        })
    }

    /// An edge chunk that was cached before the array grew lacks the rows that were appended.
    fn chunk_origin(&self, coords: &[u64], slot: usize) -> u64 {
        let axes = coords.iter().zip(&self.metadata.chunks).zip(&self.metadata.shape);
        let inside = axes.map(|((at, &chunk), len)| len.saturating_sub(at * chunk).min(chunk));
        self.cache_origin().wrapping_add(slot as u64).wrapping_add(inside.product::<u64>() << 32)
    }
}

impl Read {
    pub(super) async fn read_cached(
        self: &Arc<Self>,
        extent: &Extent,
        task: ChunkTask,
    ) -> Result<()> {
        // The chunk may be evicted while this read still holds it.
        let permit = Arc::new(self.budgets.buffer(self.array.pipeline()?.chunk_bytes()).await);
        let load = |expired| self.load(extent, expired);
        self.read_through_cache(&extent.url(), 0, task, permit, load).await
    }

    /// A shard's chunks are cached one by one, and those that are missing are fetched together.
    pub(super) async fn read_cached_shard(self: &Arc<Self>, object: usize) -> Result<()> {
        let (chunk_bytes, numbers) =
            (self.array.pipeline()?.chunk_bytes(), self.plan.object(object));
        let shard = self.array.shards()?.shard(&self.plan.coords(numbers[0]));
        for batch in
            numbers.chunks((PARALLEL_FETCH_BYTES / chunk_bytes.max(1)).clamp(1, 1024) as usize)
        {
            let permit = Arc::new(self.budgets.buffer(chunk_bytes * batch.len() as u64).await);
            let tasks = batch.iter().map(|&number| self.plan.task(number)).collect();
            let outcome = self.read_cached_batch(&shard, tasks, permit).await;
            outcome.map_err(|error| self.array.error_at(&shard, error))?;
        }
        Ok(())
    }

    async fn read_cached_batch(
        self: &Arc<Self>,
        shard: &[u64],
        tasks: Vec<ChunkTask>,
        permit: Arc<Permit>,
    ) -> Result<()> {
        let (shards, url) = (self.array.shards()?, self.array.extent_at_key(shard).url());
        let (unstarted, missed, decoded) =
            (AtomicUsize::new(tasks.len()), Mutex::new(Vec::new()), OnceCell::new());
        let load = async |slot: usize| {
            missed.lock().push(slot);
            // A write can only outdate an entry that exists, so all are made before the fetch.
            while unstarted.load(Relaxed) > 0 {
                tokio::task::yield_now().await;
            }
            let fetch = || self.decode_chunks(shard, std::mem::take(&mut *missed.lock()));
            let value = match decoded.get_or_try_init(fetch).await?.get(&slot) {
                Some(value) => value.clone(),
                // Another read was to load it, and was cancelled.
                None => self.decode_chunks(shard, vec![slot]).await?.remove(&slot).flatten(),
            };
            Ok(Cached {
                size: value.as_ref().map_or(0, |chunk| chunk.size() as u64),
                value,
                version: None,
            })
        };
        let (load, url, unstarted, permit) = (&load, &url, &unstarted, &permit);
        let read = |task: ChunkTask| async move {
            let slot = shards.slot(&task.coords);
            unstarted.fetch_sub(1, Relaxed);
            self.read_through_cache(url, slot, task, permit.clone(), |_| load(slot)).await
        };
        try_join_all(tasks.into_iter().map(read).collect::<Vec<_>>()).await.map(drop)
    }

    async fn decode_chunks(
        &self,
        shard: &[u64],
        slots: Vec<usize>,
    ) -> Result<HashMap<usize, Option<Arc<Chunk>>>> {
        let array = self.array.clone();
        let decode = move |_, stored: &dyn ReadAt| array.pipeline()?.decode(stored).map(Arc::new);
        let chunks = ShardVisit::collect(&self.array, shard, slots.clone(), decode).await?;
        Ok(slots.into_iter().zip(chunks).collect())
    }

    /// Reads the chunk in one slot of the object at `url`, which `load` fetches on a miss.
    async fn read_through_cache<F: Future<Output = Result<Cached<Chunk>>>>(
        self: &Arc<Self>,
        url: &str,
        slot: usize,
        task: ChunkTask,
        permit: Arc<Permit>,
        load: impl FnOnce(Option<Cached<Chunk>>) -> F,
    ) -> Result<()> {
        let cache = self.engine.cache().ok_or_else(Error::task_lost)?;
        let mut hit = true;
        let load = |expired| {
            hit = false;
            load(expired)
        };
        let cached = cache.get(url, self.array.chunk_origin(&task.coords, slot), load).await?;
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
