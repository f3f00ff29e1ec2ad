//! Gets the wanted chunks of a shard to the worker threads, with as few requests as will do.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use tracing::Span;

use super::open::{OpenShard, read_index};
use crate::chunks::batch::{Batch, merge};
use crate::chunks::extent::{Extent, MAX_GAP_BYTES, PARALLEL_FETCH_BYTES, Pin, RANGE_BYTES};
use crate::chunks::snapshot::ArraySnapshot;
use crate::codec::ShardIndex;
use crate::engine::{Cached, Engine, Fetched, on_tasks_until_conflict};
use crate::error::{Error, ErrorKind, Mark, Result};
use crate::store::{ByteRange, ReadAt};

/// After this many races with a writer, the shard is fetched in one request, which cannot lose one.
const MAX_CONFLICTS: usize = 2;
/// The most that is taken in one reply: after those races, or from a host that ignores ranges.
pub(super) const MAX_REPLY_BYTES: u64 = 2 << 30;

/// Gets the number of a wanted chunk, and its stored bytes unless it is absent.
type Visitor = dyn Fn(usize, Option<&dyn ReadAt>) -> Result<()> + Send + Sync;

/// Shows each wanted chunk of one shard to a visitor, once, on a worker thread.
pub(in crate::chunks) struct ShardVisit {
    array: Arc<ArraySnapshot>,
    engine: Engine,
    extent: Extent,
    /// A listing says that there is no such shard.
    is_absent: bool,
    slots: Vec<usize>,
    is_visited: Vec<AtomicBool>,
    visitor: Box<Visitor>,
    /// Most of the shard's chunks are wanted.
    wants_most: bool,
    /// The caller has accounted for the bytes, so the visit must not wait for a permit for them.
    has_buffer: bool,
}

/// A shard's index, and the version that it describes.
struct PinnedIndex {
    index: Arc<ShardIndex>,
    pin: Pin,
}

impl ShardVisit {
    pub fn new(
        array: &Arc<ArraySnapshot>,
        engine: &Engine,
        shard: &[u64],
        slots: Vec<usize>,
        visitor: impl Fn(usize, Option<&dyn ReadAt>) -> Result<()> + Send + Sync + 'static,
    ) -> ShardVisit {
        let extent = array.locate(shard);
        ShardVisit {
            array: array.clone(),
            engine: engine.clone(),
            is_absent: extent.is_none(),
            extent: extent.unwrap_or_else(|| array.extent_at_key(shard)),
            is_visited: slots.iter().map(|_| AtomicBool::new(false)).collect(),
            slots,
            visitor: Box::new(visitor),
            wants_most: false,
            has_buffer: false,
        }
    }

    pub fn wanting_most(self) -> ShardVisit {
        ShardVisit { wants_most: true, ..self }
    }

    /// The index of a shard as it is now, unless the shard is absent.
    pub async fn index(
        array: &Arc<ArraySnapshot>,
        shard: &[u64],
    ) -> Result<Option<Arc<ShardIndex>>> {
        let engine = array.client.engine()?;
        let this = Arc::new(ShardVisit::new(array, engine, shard, Vec::new(), |_, _| Ok(())));
        let outcome = if this.is_local() {
            let this = this.clone();
            engine.compute(move || Ok(this.open()?.map(|shard| shard.index().clone()))).await
        } else {
            this.load_index(0, &mut None).await.map(|loaded| {
                let index = loaded.value.as_ref().map(|found| found.index.clone());
                engine.indexes().replace(&this.extent.url(), array.origin(), loaded);
                index
            })
        };
        outcome.map_err(|error| this.extent.name_in(error))
    }

    /// Gives what `make` makes of each chunk, in the order of the slots.
    pub async fn collect<T: Send + 'static>(
        array: &Arc<ArraySnapshot>,
        shard: &[u64],
        slots: Vec<usize>,
        make: impl Fn(usize, &dyn ReadAt) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Vec<Option<T>>> {
        let made = Arc::new(Mutex::new(Vec::from_iter(slots.iter().map(|_| None))));
        let kept = made.clone();
        let keep = move |number: usize, stored: Option<&dyn ReadAt>| {
            stored
                .map(|stored| make(number, stored))
                .transpose()
                .map(|value| kept.lock()[number] = value)
        };
        let visit = ShardVisit::new(array, array.client.engine()?, shard, slots, keep);
        ShardVisit { has_buffer: true, ..visit }.run().await?;
        Ok(std::mem::take(&mut *made.lock()))
    }

    pub async fn run(self) -> Result<()> {
        let this = Arc::new(self);
        let outcome = match this.is_local() {
            true => this.run_local().await,
            false => this.run_remote().await,
        };
        outcome.map_err(|error| this.extent.name_in(error))
    }

    /// Does all of a local shard on this thread.
    pub fn run_here(&self) -> Result<()> {
        let visit_all = |shard: Option<OpenShard>| {
            (0..self.slots.len()).try_for_each(|number| self.visit_in(shard.as_ref(), number))
        };
        self.open().and_then(visit_all).map_err(|error| self.extent.name_in(error))
    }

    /// Whether it takes no request.
    fn is_local(&self) -> bool {
        self.is_absent || self.extent.is_local()
    }

    fn open(&self) -> Result<Option<OpenShard>> {
        if self.is_absent {
            return Ok(None);
        }
        let layout = &self.array.shards()?.layout;
        self.extent.open(&self.engine)?.map(|file| OpenShard::read(layout, file)).transpose()
    }

    /// All chunks come through one descriptor, and so from one version.
    async fn run_local(self: &Arc<Self>) -> Result<()> {
        let (this, span) = (self.clone(), Span::current());
        if !self.array.is_worth_sharing(self.slots.len()) {
            return self.engine.compute(move || span.in_scope(|| this.run_here())).await;
        }
        let _permit = self.array.client.budgets()?.open_file().await;
        let shard = self.engine.compute(move || span.in_scope(|| this.open())).await?;
        self.visit_all(shard, self.unvisited()).await
    }

    async fn run_remote(self: &Arc<Self>) -> Result<()> {
        let (mut conflicts, mut may_be_kept) = (0, !self.wants_most);
        loop {
            let mut is_fresh = false;
            let Err(error) = self.attempt(conflicts, may_be_kept, &mut is_fresh).await else {
                return Ok(());
            };
            self.engine.indexes().forget(&self.extent.url());
            let is_conflict = error.kind() == ErrorKind::Conflict;
            if !is_conflict || conflicts == MAX_CONFLICTS {
                return Err(error);
            }
            (conflicts, may_be_kept) = (conflicts + usize::from(is_fresh), false);
        }
    }

    async fn attempt(
        self: &Arc<Self>,
        conflicts: usize,
        may_be_kept: bool,
        is_fresh: &mut bool,
    ) -> Result<()> {
        let (indexes, url) = (self.engine.indexes(), self.extent.url());
        let mut first = None;
        let mut found = None;
        if may_be_kept {
            let load = async {
                *is_fresh = true;
                self.load_index(conflicts, &mut first).await
            };
            found = indexes.get(&url, self.array.origin(), |_| load).await?.value;
        }
        if !*is_fresh && !found.as_ref().is_some_and(|kept| self.can_rely_on(kept)) {
            *is_fresh = true;
            let loaded = self.load_index(conflicts, &mut first).await?;
            found = loaded.value.clone();
            indexes.replace(&url, self.array.origin(), loaded);
        }
        let Some(found) = found else { return self.visit_all(None, self.unvisited()).await };

        let (mut absent, mut at_hand, mut distant) = (Vec::new(), Vec::new(), Vec::new());
        for number in self.unvisited() {
            match self.range_of(&found.index, number)? {
                None => absent.push(number),
                Some(range)
                    if first.as_ref().is_some_and(|it| it.lend(range.clone()).is_some()) =>
                {
                    at_hand.push(number)
                }
                Some(range) => distant.push(Batch { range, numbers: vec![number] }),
            }
        }
        let first = first.filter(|_| !at_hand.is_empty());
        let first = first.map(|reply| OpenShard::new(Arc::new(reply), found.index.clone()));
        // Neither is cut short by the other's conflict, or the next attempt could overtake it.
        let (near, far) = tokio::join!(self.visit_all(first, at_hand), self.fetch(&found, distant));
        near.and(far)?;
        // A range that came at the index's version shows that the index is still true.
        self.visit_all(None, absent).await
    }

    /// Whether an index from an earlier moment will be checked by a request at its version.
    fn can_rely_on(&self, kept: &PinnedIndex) -> bool {
        let ranges = || (0..self.slots.len()).map(|number| self.range_of(&kept.index, number));
        kept.pin.is_exact()
            && ranges().all(|range| range.is_ok())
            && ranges().any(|range| matches!(range, Ok(Some(_))))
    }

    /// Fetches the index, and leaves the reply in `reply`, since it may hold chunks too.
    async fn load_index(
        &self,
        conflicts: usize,
        reply: &mut Option<Fetched>,
    ) -> Result<Cached<PinnedIndex>> {
        let layout = &self.array.shards()?.layout;
        let len = layout.index_len() + if self.wants_most { PARALLEL_FETCH_BYTES } else { 0 };
        let range = match layout.index_at_start() {
            _ if conflicts == MAX_CONFLICTS => ByteRange::All,
            true => ByteRange::Bounded(0..len),
            false => ByteRange::Suffix(len),
        };
        *reply = self.fetch_range(&self.extent, range).await?;
        let Some(reply) = reply else { return Ok(Cached::not_kept(None)) };
        let index = Arc::new(read_index(layout, &*reply)?);
        let (size, pin) = (index.size() as u64, Pin::of(reply));
        let is_exact = pin.is_exact();
        let loaded = Cached::not_kept(Some(Arc::new(PinnedIndex { index, pin })));
        Ok(if is_exact { Cached { size, ..loaded } } else { loaded })
    }

    async fn fetch_range(&self, extent: &Extent, range: ByteRange) -> Result<Option<Fetched>> {
        let reply = match self.has_buffer {
            true => extent.fetch(range, MAX_REPLY_BYTES).await,
            false => extent.fetch_in_budget(&self.engine, range, MAX_REPLY_BYTES).await,
        };
        reply.map_err(|error| match error.is(Mark::Oversized) {
            true => Error::too_large(format_args!("the shard is over {MAX_REPLY_BYTES} bytes"))
                .advise(
                    "a shard so large can be read only in ranges, from a host that serves them and \
                 while it is not rewritten again and again",
                ),
            false => error,
        })
    }

    fn range_of(&self, index: &ShardIndex, number: usize) -> Result<Option<Range<u64>>> {
        let range = index.get(self.slots[number])?;
        range.iter().try_for_each(|range| self.array.check_stored_len(range.end - range.start))?;
        Ok(range)
    }

    /// Fetches chunks in merged and parallel ranges.
    async fn fetch(self: &Arc<Self>, found: &PinnedIndex, mut batches: Vec<Batch>) -> Result<()> {
        if !batches.is_empty() {
            found.pin.check_settled().await?;
        }
        merge(&mut batches, MAX_GAP_BYTES);
        let (count, extent) = (batches.len(), self.extent.pinned(found.pin.clone()));
        let shared = Arc::new((self.clone(), extent, found.index.clone(), batches));
        let fetch = move |number: usize| {
            let shared = shared.clone();
            async move {
                let (this, extent, index, batches) = &*shared;
                this.fetch_batch(extent, index, &batches[number]).await
            }
        };
        on_tasks_until_conflict(count, self.array.client.budgets()?.tasks(RANGE_BYTES), fetch).await
    }

    async fn fetch_batch(
        self: &Arc<Self>,
        extent: &Extent,
        index: &Arc<ShardIndex>,
        Batch { range, numbers }: &Batch,
    ) -> Result<()> {
        let len = range.end - range.start;
        let reply = if len >= PARALLEL_FETCH_BYTES && !self.has_buffer {
            let permit = self.array.client.budgets()?.buffer(len).await;
            let joined = extent.join(range.clone(), Vec::new()).await?;
            Fetched::of_range(joined.into(), range.start, range.end, Some(permit))
        } else {
            let reply = self.fetch_range(extent, ByteRange::Bounded(range.clone())).await?;
            reply.ok_or_else(Error::task_lost)?
        };
        self.visit_all(Some(OpenShard::new(Arc::new(reply), index.clone())), numbers.clone()).await
    }

    fn unvisited(&self) -> Vec<usize> {
        (0..self.slots.len()).filter(|&number| !self.is_visited[number].load(Relaxed)).collect()
    }

    async fn visit_all(
        self: &Arc<Self>,
        shard: Option<OpenShard>,
        numbers: Vec<usize>,
    ) -> Result<()> {
        let (this, count) = (self.clone(), numbers.len());
        let visit = move |at: usize| this.visit_in(shard.as_ref(), numbers[at]);
        self.array.for_chunks(&self.engine, count, visit).await
    }

    fn visit_in(&self, shard: Option<&OpenShard>, number: usize) -> Result<()> {
        let slot = self.slots[number];
        let chunk = shard.map(|shard| shard.chunk(slot)).transpose()?.flatten();
        let visit = || {
            chunk.iter().try_for_each(|chunk| self.array.check_stored_len(chunk.size()))?;
            (self.visitor)(number, chunk.as_ref().map(|chunk| chunk as _))
        };
        visit().map_err(|error| self.array.error_in_slot(slot, error))?;
        self.is_visited[number].store(true, Relaxed);
        Ok(())
    }
}
