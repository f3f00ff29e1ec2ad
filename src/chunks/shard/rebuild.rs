//! Makes a shard's new content from its old one and some edits, a few chunks at a time.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::edit::{Change, ShardEdit};
use super::open::{OpenShard, append_to};
use super::spool::Spool;
use crate::chunks::snapshot::ArraySnapshot;
use crate::dtype::ByteOrder;
use crate::error::Result;
use crate::slab::Slab;
use crate::store::{ReadAt, blocking};

/// The decoded size of the chunks that one job encodes.
const BATCH_BYTES: u64 = 1 << 20;

/// Where a shard is put together. Its calls block.
pub(super) trait Sink: Send + 'static {
    /// Whether it takes this many more bytes sooner than another thread could.
    fn is_quick_for(&self, _bytes: u64) -> bool {
        false
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()>;

    fn overwrite(&mut self, offset: u64, bytes: &[u8]) -> Result<()>;
}

impl Sink for Spool {
    fn is_quick_for(&self, bytes: u64) -> bool {
        self.size() + bytes <= BATCH_BYTES
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        Spool::append(self, bytes).map(drop)
    }

    fn overwrite(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        Spool::overwrite(self, offset, bytes)
    }
}

pub(super) struct Rebuild {
    pub array: Arc<ArraySnapshot>,
    pub edits: Vec<Arc<ShardEdit>>,
    pub old: Option<OpenShard>,
}

/// Encoded chunks, end to end.
struct Batch {
    bytes: Vec<u8>,
    /// Each chunk's slot and length.
    chunks: Vec<(usize, u64)>,
}

impl Rebuild {
    /// Writes the shard into an empty sink, and says whether it holds any chunk.
    pub async fn write_to<S: Sink>(self, mut sink: S) -> Result<(S, bool)> {
        let (array, this) = (self.array.clone(), Arc::new(self));
        let (engine, layout) = (array.client.engine()?, &array.shards()?.layout);
        let slots: Arc<[usize]> = match this.old {
            Some(_) => (0..layout.len()).collect(),
            None => {
                let changed = this.edits.iter().flat_map(|edit| edit.changes.keys().copied());
                changed.collect::<BTreeSet<_>>().into_iter().collect()
            }
        };
        let per_batch = (BATCH_BYTES / array.chunk_bytes().max(1)).max(1) as usize;
        // Buffers are used again, since fresh pages cost more than filling them does.
        let spares = Arc::new(Mutex::new(Vec::new()));
        let encode = |start: usize| {
            let (this, slots, spare) = (this.clone(), slots.clone(), spares.lock().pop());
            array.compute_shard(move || {
                this.batch(&slots[start..slots.len().min(start + per_batch)], spare)
            })
        };
        let starts = stream::iter((0..slots.len()).step_by(per_batch));
        let mut batches = starts.map(encode).buffered(engine.pool().threads() + 1).boxed();

        let (mut entries, mut size) = (vec![None; layout.len()], 0);
        if layout.index_at_start() {
            size = layout.index_len();
            sink = with(sink, size, move |sink| sink.append(&vec![0; size as usize])).await?;
        }
        while let Some(Batch { mut bytes, chunks }) = batches.try_next().await? {
            for (slot, len) in chunks {
                entries[slot] = Some(size..size + len);
                size += len;
            }
            let (len, spare) = (bytes.len() as u64, spares.clone());
            let append = move |sink: &mut S| {
                sink.append(&bytes)?;
                bytes.clear();
                spare.lock().push(bytes);
                Ok(())
            };
            sink = with(sink, len, append).await?;
        }
        let (has_chunks, array) = (entries.iter().any(Option::is_some), array.clone());
        let write_index = move |sink: &mut S| {
            let layout = &array.shards()?.layout;
            let index = layout.encode_index(&entries)?;
            if layout.index_at_start() { sink.overwrite(0, &index) } else { sink.append(&index) }
        };
        Ok((with(sink, layout.index_len(), write_index).await?, has_chunks))
    }

    fn batch(&self, slots: &[usize], spare: Option<Vec<u8>>) -> Result<Batch> {
        let mut batch = Batch { bytes: spare.unwrap_or_default(), chunks: Vec::new() };
        for &slot in slots {
            let start = batch.bytes.len();
            let changes = self.edits.iter().filter_map(|edit| edit.changes.get(&slot)).flatten();
            let old = self.old.as_ref().map(|shard| (shard, slot));
            let appended = append_chunk(&self.array, old, changes, &mut batch.bytes);
            appended.map_err(|error| self.array.error_in_slot(slot, error))?;
            let len = (batch.bytes.len() - start) as u64;
            batch.chunks.extend((len > 0).then_some((slot, len)));
        }
        Ok(batch)
    }
}

/// Appends what these changes make of the chunk in a slot of `old`, which is nothing if it is
/// absent. With no change it is copied as bytes.
pub(super) fn append_chunk<'a>(
    array: &ArraySnapshot,
    old: Option<(&OpenShard, usize)>,
    changes: impl IntoIterator<Item = &'a Change>,
    bytes: &mut Vec<u8>,
) -> Result<()> {
    let (mut replaced, mut kept, mut assignments) = (None, None, Vec::new());
    for change in changes {
        match change {
            Change::Assign(change) => assignments.push((change.1.clone(), &change.0)),
            Change::AssignSpooled(selection, spooled) => {
                let (data_type, len) = (array.metadata.descr.data_type.clone(), selection.len());
                let values = Slab::from_bytes(data_type, [len], ByteOrder::Little, spooled.load()?);
                assignments.push((values?, &**selection));
            }
            Change::Replace(chunk) => (replaced, assignments) = (Some(chunk), Vec::new()),
            Change::Trim(lengths) => kept = Some(lengths),
        }
    }
    let old = match (replaced, old) {
        (Some(chunk), _) => chunk.as_ref().map(|chunk| chunk.section()),
        (None, Some((shard, slot))) => shard.chunk(slot)?,
        (None, None) => None,
    };
    let mut old = old.as_ref().map(|old| old as &dyn ReadAt);
    old.iter().try_for_each(|old| array.check_stored_len(old.size()))?;
    let corner = kept.zip(old).map(|(kept, old)| array.decode_corner(old, kept)).transpose()?;
    if let Some((values, selection)) = &corner {
        assignments.insert(0, (values.clone(), selection));
        old = None;
    }
    if assignments.is_empty() {
        return old.map_or(Ok(()), |old| append_to(bytes, old));
    }
    let assignments: Vec<_> = assignments.iter().map(|(values, at)| (values, *at)).collect();
    array.pipeline()?.encode_all(&assignments, old, array.skips_fill(), |encoded| {
        bytes.extend_from_slice(encoded.unwrap_or_default());
    })
}

/// Writes `bytes` bytes, on a thread that may wait for the disk unless that is not worth it.
async fn with<S: Sink>(
    mut sink: S,
    bytes: u64,
    write: impl FnOnce(&mut S) -> Result<()> + Send + 'static,
) -> Result<S> {
    let is_quick = sink.is_quick_for(bytes);
    let write = move || write(&mut sink).map(|()| sink);
    if is_quick { write() } else { blocking(write).await }
}
