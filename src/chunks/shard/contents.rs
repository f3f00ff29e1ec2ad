//! Lists and fetches the chunks that an object holds, as they are stored.

use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryFutureExt, stream};
use parking_lot::Mutex;

use super::open::copy_of;
use super::visit::{MAX_REPLY_BYTES, ShardVisit};
use crate::chunks::extent::Pin;
use crate::chunks::gather::Gather;
use crate::chunks::grid::{Cells, Coords};
use crate::chunks::snapshot::ArraySnapshot;
use crate::error::{Error, ErrorKind, Result};
use crate::store::{BoxStream, ByteRange, ReadAt};

/// An object as it is stored: its first bytes, and a stream of any others.
pub(crate) struct ObjectBody {
    pub size: u64,
    pub first: Bytes,
    pub rest: BoxStream<'static, Bytes>,
}

impl ObjectBody {
    /// The most of a shard that is held at once.
    pub const RANGE_BYTES: u64 = 16 << 20;
}

impl ArraySnapshot {
    /// One version of an object of any size, never from the cache. `None` is an absent one.
    pub async fn stream_object(&self, coords: &[u64]) -> Result<Option<ObjectBody>> {
        let Some(extent) = self.locate(coords).filter(|_| self.is_sharded()) else {
            let whole = |first: Bytes| ObjectBody {
                size: first.len() as u64,
                first,
                rest: stream::empty().boxed(),
            };
            return Ok(self.fetch_object(coords).await?.map(|object| whole(object.content)));
        };
        let fetch_first = || async {
            let range = ByteRange::Bounded(0..ObjectBody::RANGE_BYTES);
            let first = extent.fetch(range, MAX_REPLY_BYTES).await?;
            if let Some(pin) = first.as_ref().filter(|first| !first.is_whole()).map(Pin::of) {
                pin.check_settled().await?;
            }
            Ok::<_, Error>(first)
        };
        let first = match fetch_first().await {
            Err(error) if error.kind() == ErrorKind::Conflict => fetch_first().await,
            first => first,
        };
        let Some(first) = first.map_err(|error| extent.name_in(error))? else {
            return self.allow_absent(coords).map(|()| None);
        };
        let (extent, size) = (extent.pinned(Pin::of(&first)), first.size);
        let fetch = move |start: u64| {
            let (extent, range) =
                (extent.clone(), start..size.min(start + ObjectBody::RANGE_BYTES));
            async move {
                let joined = extent.join(range, Vec::new()).map_ok(Bytes::from).await;
                joined.map_err(|error| extent.name_in(error))
            }
        };
        let starts = (first.content.len() as u64..size).step_by(ObjectBody::RANGE_BYTES as usize);
        let rest = stream::iter(starts).then(fetch).boxed();
        Ok(Some(ObjectBody { size, first: first.content, rest }))
    }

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

    /// Whether chunks of several objects are best fetched together.
    pub fn gathers(&self) -> bool {
        self.table().is_some() && !self.is_sharded()
    }

    /// These chunks as they are stored. Unless it [gathers](Self::gathers), they are of one object.
    pub async fn fetch_chunks(self: &Arc<Self>, chunks: &[Coords]) -> Result<Vec<Option<Vec<u8>>>> {
        if let Some(table) = self.table().filter(|_| self.gathers()).cloned() {
            let fetched = Arc::new(Mutex::new(vec![None; chunks.len()]));
            let kept = fetched.clone();
            let visitor = Box::new(move |number: usize, stored: Option<&dyn ReadAt>| {
                stored.map(copy_of).transpose().map(|bytes| kept.lock()[number] = bytes)
            });
            let (references, engine) = (table.find(chunks).await?, self.client.engine()?.clone());
            let (array, numbers, chunks) = (self.clone(), 0..chunks.len(), chunks.to_vec());
            let gather = Arc::new(Gather { array, engine, table, chunks, references, visitor });
            gather.run(numbers.collect()).await?;
            return Ok(std::mem::take(&mut *fetched.lock()));
        }
        if let ([chunk], false) = (chunks, self.is_sharded()) {
            return Ok(vec![self.fetch_object(chunk).await?.map(|chunk| chunk.content.into())]);
        }
        self.map_chunks(chunks, |_, stored| copy_of(stored)).await
    }
}
