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
/// The default limit. In C order, a row of chunks that is larger is decoded in several passes.
const MAX_SLAB_BYTES: u64 = 64 << 20;
/// A block's values should lie in runs this long, since whoever stores them pays for each run.
const TARGET_RUN_BYTES: u64 = 64 << 10;
/// Strings may get longer at any point, so a slab aims at no more chunks of them than this.
const TARGET_STRING_CHUNKS: u64 = 16;
/// From this many objects in a block, a listing may spare many requests for absent ones.
const MIN_OBJECTS_TO_LIST: usize = 4096;
/// A listing is given up when it has more than one entry for this many of those objects.
const OBJECTS_PER_LISTED: usize = 8;

/// How a region is cut into slabs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Traversal {
    /// Their values, laid end to end, are the region's.
    COrder,
    /// Boxes of whole chunks.
    Blocks,
}

/// A part of the region, and where it starts in the region's slab.
type Positioned<T> = (Vec<u64>, T);

struct Reader {
    array: Arc<ArraySnapshot>,
    traversal: Traversal,
    max_bytes: Option<u64>,
    bands: Bands,
    /// What the strings so far took, each.
    string_bytes: Option<u64>,
    may_list: bool,
    next: Option<Positioned<Region>>,
    /// The read of `next`, if there was memory to start it early. Dropping it cancels that read.
    ahead: JoinSet<(Result<Slab>, Permit)>,
}

impl ArraySnapshot {
    /// Gives each slab with its position. It has at most `max_bytes`, or else a share of the
    /// engine's memory, unless one chunk has more.
    pub fn read_stream(
        self: Arc<Self>,
        region: Region,
        traversal: Traversal,
        max_bytes: Option<u64>,
    ) -> BoxStream<'static, Positioned<Slab>> {
        let may_list = traversal == Traversal::Blocks && !self.has_listing();
        let (array, bands) = (self, Bands::new(region));
        let (string_bytes, next, ahead) = Default::default();
        let reader =
            Reader { array, traversal, max_bytes, bands, string_bytes, may_list, next, ahead };
        let advance = |mut reader: Reader| async move {
            Ok(reader.advance().await?.map(|slab| (slab, reader)))
        };
        stream::try_unfold(reader, advance).fuse().boxed()
    }

    /// Whether slabs of `max_bytes` in C order would cut the chunks, and so fetch them again.
    pub fn refetches_in_c_order(&self, max_bytes: u64) -> bool {
        let axes = self.metadata.shape.iter().zip(&self.metadata.chunks);
        let mut axes = axes.skip_while(|(len, chunk)| **len.min(chunk) <= 1);
        let rows = axes.next().map_or(1, |(len, chunk)| *len.min(chunk));
        let row_of_chunks = axes.fold(rows, |items, (&len, _)| items.saturating_mul(len));
        !self.is_whole_file()
            && row_of_chunks.saturating_mul(self.item_bytes()) > max_bytes.max(self.chunk_bytes())
    }
}

impl Reader {
    async fn advance(&mut self) -> Result<Option<Positioned<Slab>>> {
        let next = match self.next.take() {
            None => self.next_region()?,
            next => next,
        };
        let Some((position, region)) = next else { return Ok(None) };
        let slab = match self.ahead.join_next().await {
            Some(ended) => ended.map_err(|_| Error::task_lost())?.0?,
            None => {
                self.list_if_sparse(&region).await?;
                // Each slab of an array in F order lies all over its chunk.
                if !self.array.is_flat() && self.bands.position().is_some() {
                    self.array = self.array.spooled().await?;
                }
                self.array.read(&region, None).await?
            }
        };
        if self.has_strings() {
            let mean = slab.as_bytes().len().div_ceil(slab.len().max(1)) as u64;
            self.string_bytes = Some(mean.max(self.string_bytes.unwrap_or(0) / 2));
        }
        self.next = self.next_region()?;
        if let Some((_, next)) = self.next.clone()
            && let Some(permit) =
                self.array.client.engine()?.try_read_ahead(next.len() * self.item_bytes())
        {
            let array = self.array.clone();
            self.ahead
                .spawn(async move { (array.read(&next, None).await, permit) }.in_current_span());
        }
        Ok(Some((position, slab)))
    }

    async fn list_if_sparse(&mut self, region: &Region) -> Result<()> {
        if std::mem::take(&mut self.may_list) {
            let objects = self.array.plan(region)?.objects();
            if objects >= MIN_OBJECTS_TO_LIST
                && let Some(stored) = self.array.few_objects(objects / OBJECTS_PER_LISTED).await?
            {
                self.array = self.array.with_listing(stored);
            }
        }
        Ok(())
    }

    fn has_strings(&self) -> bool {
        self.array.has_variable_items()
    }

    fn item_bytes(&self) -> u64 {
        self.array.item_bytes().max(self.string_bytes.unwrap_or(1))
    }

    fn next_region(&mut self) -> Result<Option<Positioned<Region>>> {
        let Some(position) = self.bands.position().map(<[u64]>::to_vec) else { return Ok(None) };
        let (array, item_bytes) = (&self.array, self.item_bytes());
        let (engine, metadata) = (array.client.engine()?, &array.metadata);
        let is_packed = metadata.descr.data_type.packed_bits().is_some();
        let chunk_items = if is_packed { 0 } else { array.pipeline()?.chunk_items() as u64 };
        let is_flat = array.is_flat() && !self.has_strings();
        let wants_blocks = self.traversal == Traversal::Blocks;

        let max_bytes = self.max_bytes.unwrap_or(MAX_SLAB_BYTES.min(engine.memory() / 8));
        let mut max_items = max_bytes / item_bytes;
        // Decoding needs the memory for a chunk anyway, and a raw one is cut only if it is large.
        let is_small = array.chunk_bytes() <= MAX_SLAB_BYTES;
        let is_raw = metadata.codecs.is_empty() && !self.has_strings();
        if !is_raw || (wants_blocks && is_small && !is_flat) {
            max_items = max_items.max(chunk_items);
        }
        max_items = max_items.min(engine.max_read() / array.item_bytes().max(1));
        // Aiming at half leaves room to go on to the next edge of a chunk.
        let mut target = (TARGET_SLAB_BYTES / item_bytes).min(max_items / 2);
        if self.has_strings() {
            // Nothing is known of their size until the first chunk has been read.
            if self.string_bytes.is_none() {
                max_items = max_items.min(chunk_items);
            }
            target = target.min(max_items).min(chunk_items.saturating_mul(TARGET_STRING_CHUNKS));
        }

        let region = if wants_blocks && !is_flat && !is_packed && chunk_items <= max_items {
            // A shard that is read at once takes the fewest requests.
            let fits = array.object_bytes() <= max_bytes.min(engine.max_read());
            let cells = if fits && !self.has_strings() {
                metadata.object_shape()
            } else {
                &metadata.chunks
            };
            let run = if self.has_strings() { 1 } else { TARGET_RUN_BYTES / item_bytes };
            self.bands.next_block(cells, target, max_items, run)
        } else {
            let edges = if is_flat { &vec![1; metadata.chunks.len()] } else { &metadata.chunks };
            self.bands.next_by_size(edges, target, max_items, if is_packed { 4 } else { 1 })
        };
        Ok(region.map(|region| (position, region)))
    }
}
