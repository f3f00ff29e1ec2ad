//! Gathers a shard's chunks over many calls, so that it is stored once whatever its size.

use std::sync::Arc;

use parking_lot::Mutex;

use super::edit::{Change, Coverage, ShardEdit, Spooled};
use super::rebuild::append_chunk;
use super::spool::{MAX_BYTES_IN_MEMORY, Spool};
use crate::chunks::grid::Coords;
use crate::chunks::snapshot::ArraySnapshot;
use crate::engine::on_threads;
use crate::error::Result;
use crate::selection::{ChunkTask, Region};
use crate::slab::Slab;

/// Changes to one shard that are set aside, and not yet stored.
pub(crate) struct PendingShard {
    array: Arc<ArraySnapshot>,
    spool: Arc<Spool>,
    pub(in crate::chunks) edit: ShardEdit,
}

impl PendingShard {
    /// What it holds in memory at most.
    pub const MAX_BYTES: u64 = MAX_BYTES_IN_MEMORY;
    /// What a write into a shard needs to keep track of one chunk.
    pub const BYTES_PER_CHUNK: u64 = 512;

    /// A shard that will hold only what it is given, whatever is stored now.
    pub fn replacing(array: &Arc<ArraySnapshot>, coords: Coords) -> PendingShard {
        PendingShard::new(array, Arc::default(), ShardEdit::new(coords, Coverage::Whole))
    }

    pub(in crate::chunks) fn new(
        array: &Arc<ArraySnapshot>,
        spool: Arc<Spool>,
        edit: ShardEdit,
    ) -> PendingShard {
        PendingShard { array: array.clone(), spool, edit }
    }

    /// Takes these chunks of the shard, which are sorted, from the values of a region around them.
    pub async fn write(&mut self, region: &Region, values: Slab, chunks: &[Coords]) -> Result<()> {
        let plan = self.array.plan(region)?;
        let tasks = (0..plan.len()).map(|number| plan.task(number));
        let is_wanted =
            |task: &ChunkTask| chunks.binary_search_by(|at| at[..].cmp(&task.coords)).is_ok();
        self.assign(tasks.filter(is_wanted).collect(), values, true).await
    }

    /// Takes chunks as they are to be stored, by their coordinates in the array's grid of chunks.
    pub async fn put_encoded(&mut self, chunks: Vec<(Coords, Vec<u8>)>) -> Result<()> {
        let spool = self.spool.clone();
        let set_aside = move || {
            let spooled =
                |(coords, bytes): (Coords, Vec<u8>)| Ok((coords, Spooled::new(&spool, &bytes)?));
            chunks.into_iter().map(spooled).collect::<Result<Vec<_>>>()
        };
        for (coords, chunk) in self.array.client.engine()?.compute(set_aside).await? {
            self.edit.push(self.array.shards()?.slot(&coords), Change::Replace(Some(chunk)));
        }
        Ok(())
    }

    /// Encodes the chunks that have all their items by now. That takes assignments which
    /// `are_disjoint`, or else a single one.
    pub(in crate::chunks) async fn assign(
        &mut self,
        tasks: Vec<ChunkTask>,
        values: Slab,
        are_disjoint: bool,
    ) -> Result<()> {
        let (array, spool, count) = (self.array.clone(), self.spool.clone(), tasks.len());
        let changes = Arc::new(Mutex::new(std::mem::take(&mut self.edit.changes)));
        let shared = changes.clone();
        let set_aside = move |number: usize| {
            let ChunkTask { coords, selection, .. } = &tasks[number];
            let (slot, mut bytes) = (array.shards()?.slot(coords), Vec::new());
            let mut own = shared.lock().remove(&slot).unwrap_or_default();
            let earlier = own.iter().filter(|_| are_disjoint).map(|change| match change {
                Change::AssignSpooled(selection, _) => selection.distinct(),
                _ => 0,
            });
            if earlier.sum::<usize>() + selection.distinct() == array.pipeline()?.chunk_items() {
                own.push(Change::Assign(Box::new((selection.clone(), values.clone()))));
                append_chunk(&array, None, &own, &mut bytes)?;
                let chunk = (!bytes.is_empty()).then(|| Spooled::new(&spool, &bytes));
                own = vec![Change::Replace(chunk.transpose()?)];
            } else {
                selection.for_each_run(&array.metadata.chunks, &mut |_, places| {
                    bytes.extend_from_slice(values.bytes_of(places));
                });
                own.push(Change::AssignSpooled(
                    selection.compacted().into(),
                    Spooled::new(&spool, &bytes)?,
                ));
            }
            shared.lock().insert(slot, own);
            Ok(())
        };
        on_threads(self.array.client.engine()?.pool(), count, set_aside).await?;
        self.edit.changes = std::mem::take(&mut changes.lock());
        Ok(())
    }

    pub async fn commit(self) -> Result<()> {
        self.array.edit_shard(self.edit).await
    }
}
