//! Writes a region band by band, and stores each shard once, when its last values have come.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use crate::chunks::grid::{Cells, Coords};
use crate::chunks::shard::{Coverage, PendingShard, ShardEdit, Spool};
use crate::chunks::snapshot::ArraySnapshot;
use crate::error::Result;
use crate::selection::{ChunkTask, Region};
use crate::slab::Slab;
use crate::store::ReadAt;

/// Past this many changes or bytes, unfinished shards are stored, and later rewritten.
const MAX_CHANGES: usize = 100_000;
const MAX_SPOOLED_BYTES: u64 = 1 << 30;

pub(crate) struct BandWriter {
    array: Arc<ArraySnapshot>,
    region: Region,
    spool: Arc<Spool>,
    /// Each with the number of items that it has got since it was last stored.
    pending: BTreeMap<Coords, (PendingShard, u64)>,
    /// At least as many as wait for the rest of their chunks.
    changes: usize,
}

impl BandWriter {
    pub fn new(array: Arc<ArraySnapshot>, region: Region) -> BandWriter {
        let (spool, pending, changes) = Default::default();
        BandWriter { array, region, spool, pending, changes }
    }

    /// Takes checked values for a part of the region that no earlier band had.
    pub async fn write(&mut self, band: &Region, values: Slab) -> Result<()> {
        let array = self.array.clone();
        if !array.is_sharded() {
            return array.write(band, values).await;
        }
        let shards = array.shards()?;
        let (plan, mut complete) = (array.plan(band)?, Vec::new());
        for object in 0..plan.objects() {
            let tasks: Vec<ChunkTask> = plan.tasks_of(object).collect();
            let coords = shards.shard(&tasks[0].coords);
            let items = tasks.iter().map(|task| task.selection.distinct() as u64).sum::<u64>();
            let expected = self.region.count_in(Cells::at(&coords).items(&array.metadata).ranges());
            let (mut shard, earlier) = match self.pending.remove(&coords) {
                None if expected == Some(items) => {
                    complete.push(array.shard_edit(tasks, &values)?);
                    continue;
                }
                None => {
                    let edit = ShardEdit::new(coords.clone(), Coverage::Part);
                    (PendingShard::new(&array, self.spool.clone(), edit), 0)
                }
                Some(pending) => pending,
            };
            self.changes += tasks.len();
            shard.assign(tasks, values.clone(), expected.is_some()).await?;
            let items = earlier + items;
            // Lists and points may repeat an item, so their count proves nothing.
            if expected.is_some() {
                shard.edit.coverage = array.coverage(&coords, items);
            }
            match expected == Some(items) {
                true => complete.push(shard.edit),
                false => _ = self.pending.insert(coords, (shard, items)),
            }
        }
        self.store(complete).await?;
        if self.changes > 2 * MAX_CHANGES {
            let chunks = self.pending.values().flat_map(|(shard, _)| shard.edit.changes.values());
            self.changes = chunks.map(Vec::len).filter(|&changes| changes > 1).sum();
            if self.changes > MAX_CHANGES {
                return self.flush().await;
            }
        }
        // Large shards cost more to rewrite than to keep, and some stores cannot swap them.
        let can_rewrite = array.object_bytes() <= array.client.engine()?.memory() / 4;
        if self.pending.is_empty() || (can_rewrite && self.spool.size() > MAX_SPOOLED_BYTES) {
            self.flush().await?;
        }
        Ok(())
    }

    /// Stores the shards that are unfinished.
    pub async fn flush(&mut self) -> Result<()> {
        (self.spool, self.changes) = Default::default();
        let pending = std::mem::take(&mut self.pending);
        self.store(pending.into_values().map(|(shard, _)| shard.edit).collect()).await
    }

    async fn store(&self, edits: Vec<ShardEdit>) -> Result<()> {
        let width = self.array.client.budgets()?.tasks(self.array.object_bytes());
        let stores = stream::iter(edits).map(|edit| self.array.edit_shard(edit));
        stores.buffer_unordered(width).boxed().try_collect().await
    }
}
