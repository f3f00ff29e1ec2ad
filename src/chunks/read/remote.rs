//! Fetches a chunk whole, or only the ranges that a read needs.

use std::ops::Range;
use std::sync::Arc;

use super::job::Read;
use crate::chunks::extent::{Extent, MAX_GAP_BYTES, PARALLEL_FETCH_BYTES, RANGE_BYTES};
use crate::codec::{Access, Claim, Fragment, Fragments};
use crate::engine::{Fetched, on_tasks_until_conflict};
use crate::error::{Error, ErrorKind, Result};
use crate::selection::ChunkTask;
use crate::store::{ByteRange, ReadAt};

/// The decoded bytes that must be saved to pay for the round trip that fetches a head.
const WORTH_A_HEAD: u64 = 1 << 20;

/// How far the ranges of a chunk got.
enum Ranged {
    Done,
    /// The first reply was the whole chunk, or said that it is absent.
    Whole(Option<Fetched>),
    /// The chunk cannot be decoded in parts, or the store cannot pin its version.
    Unfit,
}

impl Read {
    pub(super) async fn read_remote(
        self: &Arc<Self>,
        extent: &Extent,
        task: ChunkTask,
    ) -> Result<()> {
        let (mut ranged, _alone) = (Ranged::Unfit, extent.lock_if_sequential().await);
        if self.array.pipeline()?.chunk_bytes() > MAX_GAP_BYTES {
            ranged = match Box::pin(self.read_in_ranges(extent, task.clone())).await {
                // It changed between two of its ranges. One request cannot lose that race.
                Err(error) if error.kind() == ErrorKind::Conflict && !extent.is_pinned() => {
                    Ranged::Unfit
                }
                outcome => outcome?,
            };
        }
        let whole = match ranged {
            Ranged::Done => return Ok(()),
            Ranged::Whole(whole) => whole,
            Ranged::Unfit => {
                extent.fetch_in_budget(&self.engine, ByteRange::All, self.array.limit()?).await?
            }
        };
        let claim = self.claim(task)?;
        let Some(whole) = whole else { return self.fill_later(claim).await };
        self.array.compute(move |pipeline| pipeline.read(&whole, &claim)).await
    }

    /// Uses ranges where they save bytes, or where the chunk is too large for one connection.
    async fn read_in_ranges(self: &Arc<Self>, extent: &Extent, task: ChunkTask) -> Result<Ranged> {
        let pipeline = self.array.pipeline()?;
        let is_large = pipeline.chunk_bytes() >= PARALLEL_FETCH_BYTES;
        let mut ranged = Ranged::Unfit;
        if let Access::Ranged { head_len, share } = pipeline.access(&task.selection) {
            // To fetch a head would start it over.
            let head_len = if extent.is_sequential() { 0 } else { head_len };
            let saved = ((1.0 - share) * pipeline.chunk_bytes() as f64) as u64;
            if is_large
                || (head_len == 0 && saved >= MAX_GAP_BYTES)
                || (share <= 0.5 && saved >= WORTH_A_HEAD)
            {
                ranged = self.read_fragments(extent, self.claim(task.clone())?, head_len).await?;
            }
        }
        match ranged {
            Ranged::Unfit if is_large => self.read_joined(extent, task).await,
            ranged => Ok(ranged),
        }
    }

    async fn fetch_range(&self, extent: &Extent, range: Range<u64>) -> Result<Option<Fetched>> {
        extent.fetch_in_budget(&self.engine, ByteRange::Bounded(range), self.array.limit()?).await
    }

    async fn read_fragments(
        self: &Arc<Self>,
        extent: &Extent,
        claim: Claim,
        mut head_len: u64,
    ) -> Result<Ranged> {
        let (pipeline, claim) = (self.array.pipeline()?, Arc::new(claim));
        let split = |head: &[u8], size| {
            pipeline.fragments(claim.selection(), head, size, MAX_GAP_BYTES, RANGE_BYTES)
        };
        let mut extent = extent.clone();
        let mut fragments = loop {
            let outcome = if head_len == 0 {
                split(&[], pipeline.chunk_bytes())?
            } else {
                let head = match self.fetch_range(&extent, 0..head_len).await? {
                    Some(head) if !head.is_whole() => head,
                    whole => return Ok(Ranged::Whole(whole)),
                };
                let Some(pinned) = extent.pinned_exactly(&head) else { return Ok(Ranged::Unfit) };
                extent = pinned;
                split(&head.content, head.size)?
            };
            match outcome {
                Fragments::Ready(fragments) => break fragments,
                Fragments::NeedHead(len) if len > head_len => head_len = len,
                _ => return Ok(Ranged::Unfit),
            }
        };
        // With no head, one of the fragments tells the size and the version.
        if let Some(fragment) = fragments.pop_if(|_| !extent.is_pinned()) {
            let reply = match self.fetch_range(&extent, fragment.bytes.clone()).await? {
                Some(reply) if !reply.is_whole() => reply,
                whole => return Ok(Ranged::Whole(whole)),
            };
            if reply.size != pipeline.chunk_bytes() {
                // What is wrong shows best in the chunk's first bytes.
                let size = reply.size;
                drop(reply);
                let head = self.fetch_range(&extent, 0..MAX_GAP_BYTES).await?;
                let head = head.map(|head| head.content).unwrap_or_default();
                return split(&head, size).map(|_| Ranged::Unfit);
            }
            match extent.pinned_exactly(&reply) {
                Some(pinned) => extent = pinned,
                None if fragments.is_empty() => {}
                None => return Ok(Ranged::Unfit),
            }
            self.decode_fragment(fragment, reply, claim.clone()).await?;
        }
        let width = if extent.is_sequential() { 1 } else { self.budgets.tasks(RANGE_BYTES) };
        let (count, shared) = (fragments.len(), Arc::new((self.clone(), extent, fragments)));
        let read_one = move |number: usize| {
            let (shared, claim) = (shared.clone(), claim.clone());
            async move {
                let (read, extent, fragments) = &*shared;
                let fragment = fragments[number].clone();
                let reply = read.fetch_range(extent, fragment.bytes.clone()).await?;
                read.decode_fragment(fragment, reply.ok_or_else(Error::task_lost)?, claim).await
            }
        };
        on_tasks_until_conflict(count, width, read_one).await?;
        Ok(Ranged::Done)
    }

    async fn decode_fragment(
        &self,
        fragment: Fragment,
        reply: Fetched,
        claim: Arc<Claim>,
    ) -> Result<()> {
        self.array.compute(move |pipeline| pipeline.read_fragment(&fragment, &reply, &claim)).await
    }

    /// Fetches all of a large chunk as parallel ranges.
    async fn read_joined(&self, extent: &Extent, task: ChunkTask) -> Result<Ranged> {
        let limit = self.array.limit()?;
        let mut permit = self.budgets.buffer(self.array.pipeline()?.chunk_bytes()).await;
        let first = extent.fetch(ByteRange::Bounded(0..RANGE_BYTES / 4), limit).await?;
        let Some(first) = first else { return Ok(Ranged::Whole(None)) };
        permit.shrink_to(first.size);
        let stored: Arc<dyn ReadAt> = match extent.pinned_exactly(&first) {
            _ if first.is_whole() => Arc::new(first),
            Some(pinned) if first.size <= limit => {
                let rest = first.content.len() as u64..first.size;
                Arc::new(pinned.join(rest, first.content.into()).await?)
            }
            _ => return Ok(Ranged::Unfit),
        };
        self.decode_split(stored, self.claim(task)?).await.map(|()| Ranged::Done)
    }
}
