//! Fetches a chunk whole, or only the ranges that a read needs.

use std::ops::Range;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::{PARALLEL_FETCH_BYTES, RANGE_BYTES, Read};
use crate::codec::{Access, Fragment, Fragments};
use crate::engine::{Fetched, on_tasks};
use crate::error::{Error, ErrorKind, Result};
use crate::selection::ChunkSelection;
use crate::store::{ByteRange, Get, ReadAt, Version};

/// Ranges this close are fetched as one.
const GAP: u64 = 64 << 10;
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

fn ranged(range: Range<u64>, version: Option<&Version>) -> Get {
    Get { range: ByteRange::Bounded(range), version: version.cloned(), for_update: false }
}

/// A later range of a chunk must come from the same version as the first.
fn unchanged(reply: Option<Fetched>, version: &Version) -> Result<Fetched> {
    let reply = reply.filter(|reply| reply.version.as_ref() == Some(version));
    reply.ok_or_else(|| Error::new(ErrorKind::Conflict, "it was replaced while it was being read"))
}

impl Read {
    pub(super) async fn read_remote(
        self: &Arc<Self>,
        key: &str,
        part: ChunkSelection,
    ) -> Result<()> {
        let pipeline = self.chunks.pipeline()?;
        let large = self.in_ranges && pipeline.chunk_bytes() >= PARALLEL_FETCH_BYTES;
        let mut ranged = Ranged::Unfit;
        if self.in_ranges
            && pipeline.chunk_bytes() > GAP
            && let Access::Ranged { head_len, share } = pipeline.access(&part)
        {
            let saved = ((1.0 - share) * pipeline.chunk_bytes() as f64) as u64;
            if large || (head_len == 0 && saved >= GAP) || (share <= 0.5 && saved >= WORTH_A_HEAD) {
                ranged = Box::pin(self.read_ranges(key, &part, head_len)).await?;
            }
        }
        let whole = match ranged {
            Ranged::Done => return Ok(()),
            Ranged::Whole(whole) => whole,
            Ranged::Unfit if large => return Box::pin(self.read_joined(key, part)).await,
            Ranged::Unfit => self.fetch(key, Get::default()).await?,
        };
        let Some(whole) = whole else { return self.fill_later(part).await };
        let read = self.clone();
        self.chunks.compute(move |pipeline| pipeline.read(&whole, &part, &read.output)).await
    }

    async fn fetch(&self, key: &str, request: Get) -> Result<Option<Fetched>> {
        self.chunks.client.get_in_budget(&self.engine, key, request, self.chunks.limit()?).await
    }

    async fn read_ranges(
        self: &Arc<Self>,
        key: &str,
        part: &ChunkSelection,
        mut head_len: u64,
    ) -> Result<Ranged> {
        let pipeline = self.chunks.pipeline()?;
        let mut version = None;
        let mut fragments = loop {
            let cut = if head_len == 0 {
                pipeline.fragments(part, &[], pipeline.chunk_bytes(), GAP, RANGE_BYTES)?
            } else {
                let head = match self.fetch(key, ranged(0..head_len, None)).await? {
                    Some(head) if !head.is_whole() => head,
                    whole => return Ok(Ranged::Whole(whole)),
                };
                let Some(pin) = head.pin() else { return Ok(Ranged::Unfit) };
                version = Some(pin);
                pipeline.fragments(part, &head.content, head.size, GAP, RANGE_BYTES)?
            };
            match cut {
                Fragments::Ready(fragments) => break fragments,
                Fragments::NeedHead(len) if len > head_len => head_len = len,
                _ => return Ok(Ranged::Unfit),
            }
        };
        // With no head, one of the fragments tells the size and the version.
        if version.is_none()
            && let Some(fragment) = fragments.pop()
        {
            let reply = match self.fetch(key, ranged(fragment.bytes.clone(), None)).await? {
                Some(reply) if !reply.is_whole() => reply,
                whole => return Ok(Ranged::Whole(whole)),
            };
            if reply.size != pipeline.chunk_bytes() {
                // What is wrong shows best in the chunk's first bytes.
                let size = reply.size;
                drop(reply);
                let head = self.fetch(key, ranged(0..GAP, None)).await?.map(|head| head.content);
                return pipeline
                    .fragments(part, &head.unwrap_or_default(), size, GAP, RANGE_BYTES)
                    .map(|_| Ranged::Unfit);
            }
            version = reply.pin();
            if version.is_none() && !fragments.is_empty() {
                return Ok(Ranged::Unfit);
            }
            self.decode_fragment(fragment, reply, part.clone()).await?;
        }
        if let Some(version) = version {
            self.read_fragments(key, part, fragments, version).await?;
        }
        Ok(Ranged::Done)
    }

    async fn read_fragments(
        self: &Arc<Self>,
        key: &str,
        part: &ChunkSelection,
        fragments: Vec<Fragment>,
        version: Version,
    ) -> Result<()> {
        let count = fragments.len();
        let shared = Arc::new((self.clone(), key.to_owned(), part.clone(), fragments, version));
        let read_one = move |number: usize| {
            let shared = shared.clone();
            async move {
                let (read, key, part, fragments, version) = &*shared;
                let fragment = fragments[number].clone();
                let reply = read.fetch(key, ranged(fragment.bytes.clone(), Some(version))).await?;
                read.decode_fragment(fragment, unchanged(reply, version)?, part.clone()).await
            }
        };
        on_tasks(count, self.budgets.tasks(RANGE_BYTES), read_one).await
    }

    async fn decode_fragment(
        self: &Arc<Self>,
        fragment: Fragment,
        reply: Fetched,
        part: ChunkSelection,
    ) -> Result<()> {
        let read = self.clone();
        self.chunks
            .compute(move |pipeline| pipeline.read_fragment(&fragment, &reply, &part, &read.output))
            .await
    }

    /// Fetches all of a large chunk as parallel ranges, since stores cap each connection's speed.
    async fn read_joined(self: &Arc<Self>, key: &str, part: ChunkSelection) -> Result<()> {
        let (client, limit) = (&self.chunks.client, self.chunks.limit()?);
        let mut room = self.budgets.buffer(self.chunks.pipeline()?.chunk_bytes()).await;
        let mut first = client.get(key, ranged(0..RANGE_BYTES / 4, None), limit).await?;
        if first
            .as_ref()
            .is_some_and(|first| !first.is_whole() && (first.pin().is_none() || first.size > limit))
        {
            first = client.get(key, Get::default(), limit).await?;
        }
        let Some(first) = first else { return self.fill_later(part).await };
        room.shrink_to(first.size);
        let (Some(version), false) = (first.pin(), first.is_whole()) else {
            return self.decode_split(Arc::new(first), part).await;
        };
        let (version, size) = (&version, first.size);
        let starts = (first.content.len() as u64..size).step_by(RANGE_BYTES as usize);
        let fetch = |start: u64| async move {
            let range = start..size.min(start + RANGE_BYTES);
            let reply = unchanged(
                client.get(key, ranged(range.clone(), Some(version)), limit).await?,
                version,
            )?;
            let lent = reply.lend(range).map(|lent| reply.content.slice_ref(lent));
            lent.ok_or_else(|| {
                Error::new(ErrorKind::Unavailable, "the store sent a range cut short")
            })
        };
        let mut rest =
            stream::iter(starts).map(fetch).buffered(self.budgets.tasks(RANGE_BYTES).min(16));
        let mut joined = Vec::from(first.content);
        while let Some(piece) = rest.try_next().await? {
            joined.try_reserve(piece.len()).map_err(Error::too_large)?;
            joined.extend_from_slice(&piece);
        }
        self.decode_split(Arc::new(joined), part).await
    }
}
