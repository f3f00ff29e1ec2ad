//! What a write may store, and how much care it must take.

use crate::chunks::grid::Cells;
use crate::chunks::shard::{Change, Coverage, ShardEdit};
use crate::chunks::snapshot::ArraySnapshot;
use crate::error::{Error, ErrorKind, Result};
use crate::remedy;
use crate::selection::ChunkTask;
use crate::slab::Slab;

impl ArraySnapshot {
    /// Refuses values that this array cannot take.
    pub fn check_values(&self, values: &Slab) -> Result<()> {
        self.client.check_writable(&self.folder)?;
        self.pipeline()?.check_writable().map_err(|error| error.at(self.url()))?;
        let (given, stored) = (values.data_type(), &self.metadata.descr.data_type);
        if given != stored {
            let problem = format!("cannot write {given} values to an array of {stored}");
            return Err(Error::mismatch(problem)
                .advise(format_args!("convert them with {}", remedy::CAST))
                .at(self.url()));
        }
        Ok(())
    }

    /// How much of an object this many different items are.
    pub(super) fn coverage(&self, object: &[u64], items: u64) -> Coverage {
        if items == self.metadata.object_shape().iter().product::<u64>() {
            Coverage::Whole
        } else if items == Cells::at(object).items(&self.metadata).count() {
            Coverage::ToEdge
        } else {
            Coverage::Part
        }
    }

    /// The edit that gives values to these chunks, which are those of one shard.
    pub(super) fn shard_edit(&self, tasks: Vec<ChunkTask>, values: &Slab) -> Result<ShardEdit> {
        let shards = self.shards()?;
        let shard = shards.shard(&tasks[0].coords);
        let coverage =
            self.coverage(&shard, tasks.iter().map(|task| task.selection.distinct() as u64).sum());
        let mut edit = ShardEdit::new(shard, coverage);
        for ChunkTask { coords, selection, .. } in tasks {
            edit.push(shards.slot(&coords), Change::Assign(Box::new((selection, values.clone()))));
        }
        Ok(edit)
    }

    pub(in crate::chunks) fn skips_fill(&self) -> bool {
        self.client.policy.skip_fill_chunks && self.metadata.fill.is_some()
    }

    /// Leaves out an object that would hold only the fill value, and says whether it could. With
    /// other writers about, a delete could undo their writes, so only one that is absent stays so.
    pub(in crate::chunks) async fn leave_out(&self, key: &str) -> Result<bool> {
        let client = &self.client;
        if client.policy.single_writer {
            return client.delete(key).await.map(|()| true);
        }
        if client.policy.forbidden_as_absent {
            return Ok(false);
        }
        match client.exists(key).await {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(false),
            exists => exists.map(|exists| !exists),
        }
    }
}
